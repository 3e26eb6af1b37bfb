//! The ways out of a kernel other than its end: a call that never returns, and from a part of a function
//! also `return` and `goto`.
//!
//! A kernel that has any gives one more result: 0 if it ran to its end, and else the number of the exit,
//! from 1. If the function returns a number there, that is the last result.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{Expr, StmtKind, VarId};
use stripmine_ir::{Scalar, Span};

use super::rows::has_effect;
use super::{Exit, Translator};
use crate::c::nests::Departure;
use crate::c::tidy::Role;
use crate::c::tree::{self, Node, Stmt};
use crate::c::types::Type;
use crate::c::{Result, build};

#[derive(Default)]
pub struct Exits {
    /// In the order of their numbers.
    pub departures: Vec<Departure>,
    pub number: Option<VarId>,
    pub value: Option<VarId>,
    own_labels: FxHashSet<String>,
}

impl Exits {
    pub fn results(&self) -> impl Iterator<Item = VarId> + use<> {
        self.number.into_iter().chain(self.value)
    }

    /// Takes note of the labels that are part of the kernel.
    pub fn note_labels(&mut self, stmts: &[Stmt]) {
        for stmt in stmts {
            Node::Stmt(stmt).any(&mut |node| {
                if let Node::Stmt(Stmt { kind: tree::StmtKind::Label(name), .. }) = node {
                    self.own_labels.insert(name.clone());
                }
                false
            });
        }
    }
}

impl Translator<'_> {
    pub(super) fn exit(&mut self, departure: Departure, span: Span) {
        let number = (self.exits.number)
            .unwrap_or_else(|| self.new_result("exit", Scalar::I32, Role::Copy, span));
        self.exits.number = Some(number);
        self.exits.departures.push(departure);
        let own = Expr::constant(self.exits.departures.len() as i32);
        self.emit(StmtKind::Assign(number, own), span);
        self.emit(self.return_zeros(), span);
    }

    /// Ends the kernel where its function has no value to give.
    pub(super) fn return_zeros(&self) -> StmtKind {
        StmtKind::Return(self.kernel.results.iter().map(|&ty| build::zero(ty)).collect())
    }

    pub(super) fn return_from_region(
        &mut self,
        value: Option<&tree::Expr>,
        span: Span,
    ) -> Result<()> {
        let departure = match value.map(|value| (value, &value.ty)) {
            None => Departure::Return,
            Some((value, Type::Void)) => {
                self.full(|this| this.effect(value))?;
                Departure::Return
            }
            Some((value, &Type::Scalar(ty))) => {
                let value = self.full_scalar(value)?;
                let var = (self.exits.value)
                    .unwrap_or_else(|| self.new_result("returned", ty, Role::Copy, span));
                self.exits.value = Some(var);
                self.emit(StmtKind::Assign(var, value), span);
                Departure::ReturnValue
            }
            Some((value, ty)) if Node::Expr(value).any(&mut has_effect) => {
                return self.refuse(span, format!("it returns {}", self.unit.describe(ty)));
            }
            Some(_) => Departure::Unknown,
        };
        self.exit(departure, span);
        Ok(())
    }

    /// A `goto` whose label does not end a block around it.
    pub(super) fn jump_away(&mut self, label: &str, span: Span) -> Result<()> {
        if !matches!(self.frame.exit, Exit::Region) || self.exits.own_labels.contains(label) {
            return self.refuse(span, "it has a `goto` that goes backwards or inwards");
        }
        self.exit(Departure::Goto(label.to_owned()), span);
        Ok(())
    }
}
