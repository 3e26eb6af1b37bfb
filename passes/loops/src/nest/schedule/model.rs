//! A nest as a list of statements, each with the loops around it.
//!
//! Whatever is not a loop between affine bounds, such as an `if` or a loop in steps of two, is a
//! part of a statement and moves as a whole. So no nest is refused for what it holds.

use std::slice::from_ref;

use stripmine_analysis::{Effects, Facts, Term, access};
use stripmine_ir::loops::{Block, Kernel, Stmt, StmtKind, VarId, walk};

use crate::nest::band::{Axis, Band};
use crate::rewriter::Rewriter;

/// A nest with more statements is left as it is.
const MAX_STATEMENTS: usize = 24;

/// A `let` of at most this weight is computed again by each statement that reads it.
const MAX_REPEATED_WEIGHT: usize = 16;

/// How finely a body is taken apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    /// Not inside an innermost loop, and not while a variable is live.
    Sweeps,
    /// Wherever it can be, down to the bodies at `depth`. A variable that is then shared is expanded.
    Statements { depth: usize },
}

#[derive(Clone)]
pub struct Model<'a> {
    pub block: &'a [Stmt],
    /// In the order of the source.
    pub statements: Vec<Statement<'a>>,
    /// The variables that several statements use, each with the number of loops around its `let`.
    pub shared: Vec<(VarId, usize)>,
}

#[derive(Clone)]
pub struct Statement<'a> {
    /// Outermost first. Their ranges are its iteration domain.
    pub axes: Vec<Axis>,
    /// The `let`s that it computes again, and then a copy of what is its `own`.
    pub body: Block,
    pub own: Vec<&'a Stmt>,
    pub effects: Effects,
}

impl<'a> Model<'a> {
    pub fn of(rewriter: &Rewriter, block: &'a [Stmt], grain: Grain) -> Option<Model<'a>> {
        let effects = Effects::of(rewriter.kernel, block);
        (!effects.exits()).then_some(())?;
        let model = Model { block, statements: Vec::new(), shared: Vec::new() };
        let (facts, axes, repeated) = (rewriter.facts.clone(), Vec::new(), Vec::new());
        let mut builder = Builder { rewriter, grain, effects, facts, axes, repeated, model };
        builder.add_block(block);
        Some(builder.model).filter(|it| (1..=MAX_STATEMENTS).contains(&it.statements.len()))
    }

    /// That of the `band` of `stmt`, with a new statement at each of the `cuts` in its body.
    pub fn of_band(kernel: &Kernel, stmt: &'a Stmt, band: &Band, cuts: &[usize]) -> Option<Self> {
        let block = from_ref(stmt);
        let inner =
            band.axes.iter().try_fold(block, |it, _| Some(&it.last()?.as_for()?.body[..]))?;
        let sunk = band.body.len() - inner.len();
        let statement = |limits: &[usize]| {
            let body = band.body[limits[0]..limits[1]].to_vec();
            let own = &inner[limits[0].saturating_sub(sunk)..limits[1].saturating_sub(sunk)];
            let (own, effects) = (own.iter().collect(), Effects::of(kernel, &body));
            Statement { axes: band.axes.clone(), body, own, effects }
        };
        let statements =
            [&[0], cuts, &[band.body.len()]].concat().windows(2).map(statement).collect();
        Some(Model { block, statements, shared: Vec::new() })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.statements.len()).collect()
    }

    /// The first of `group` with the most loops. The others line up with it.
    pub fn lead(&self, group: &[usize]) -> usize {
        let deepest = group.iter().rev().max_by_key(|&&at| self.statements[at].axes.len());
        *deepest.expect("a group is not empty")
    }

    pub fn has_loop(&self, var: VarId) -> bool {
        self.statements.iter().any(|statement| statement.is_inside(var))
    }
}

impl Statement<'_> {
    pub fn is_inside(&self, var: VarId) -> bool {
        self.axes.iter().any(|axis| axis.var == var)
    }

    pub fn uses(&self, var: VarId) -> bool {
        self.effects.vars_read.contains(&var) || self.effects.changes_var(var)
    }
}

struct Builder<'a, 'r, 'k, 'o> {
    rewriter: &'r Rewriter<'k, 'o>,
    grain: Grain,
    /// Those of the whole nest.
    effects: Effects,
    facts: Facts,
    axes: Vec<Axis>,
    /// The `let`s in scope that belong to no one statement.
    repeated: Vec<&'a Stmt>,
    model: Model<'a>,
}

impl<'a> Builder<'a, '_, '_, '_> {
    fn add_block(&mut self, block: &'a [Stmt]) {
        let outer = self.repeated.len();
        let mut items: Vec<(&Stmt, Option<Axis>)> = Vec::new();
        // A `let` behind a check may be in bounds only because of it, and so must stay behind it.
        let first_check =
            block.iter().position(|it| walk::any_stmt(from_ref(it), &access::may_stop));
        for (at, stmt) in block.iter().enumerate() {
            match first_check.is_none_or(|check| at < check) && self.is_repeatable(stmt) {
                true => self.repeated.push(stmt),
                false => items.push((stmt, self.axis(stmt))),
            }
            if matches!(stmt.kind, StmtKind::Let(..)) {
                self.facts.pass(self.rewriter.kernel, stmt);
            }
        }
        let stmts: Vec<&Stmt> = items.iter().map(|item| item.0).collect();
        let effects: Vec<Effects> =
            stmts.iter().map(|stmt| Effects::of_stmt(self.rewriter.kernel, stmt)).collect();
        // For each `let`, the last item that needs it.
        let last_use = |at: usize| match stmts[at].kind {
            StmtKind::Let(var, _) => effects
                .iter()
                .rposition(|it| it.vars_read.contains(&var) || it.changes_var(var))
                .unwrap_or(at),
            _ => at,
        };
        // A `let` crosses if a loop comes before its last use, or is that use.
        let crosses = |&at: &usize| items[at..=last_use(at)].iter().any(|item| item.1.is_some());
        let crossing: Vec<usize> =
            (0..items.len()).filter(|&at| items[at].1.is_none()).filter(crosses).collect();
        let is_whole = match self.grain {
            Grain::Sweeps => !crossing.is_empty(),
            Grain::Statements { depth } => self.axes.len() == depth,
        };
        if is_whole || (items.len() > 1 && first_check.is_some()) {
            self.add_statement(&stmts);
            return self.repeated.truncate(outer);
        }
        let shared = crossing.iter().filter_map(|&at| stmts[at].declared_var());
        self.model.shared.extend(shared.map(|var| (var, self.axes.len())));

        let cuts = self.grain != Grain::Sweeps || items.iter().any(|item| item.1.is_some());
        // The statement at hand starts at `first`, and needs its `let`s up to `reach`.
        let (mut first, mut reach) = (0, 0);
        for (at, (stmt, axis)) in items.iter().enumerate() {
            if let Some((axis, for_loop)) = axis.as_ref().zip(stmt.as_for()) {
                let mark = self.facts.enter_loop(for_loop);
                self.axes.push(axis.clone());
                self.add_block(&for_loop.body);
                self.axes.pop();
                self.facts.rewind(mark);
                first = at + 1;
                continue;
            }
            reach = reach.max(if crossing.contains(&at) { at } else { last_use(at) });
            let ends_run = items.get(at + 1).is_none_or(|next| next.1.is_some());
            if ends_run || (cuts && reach == at) {
                self.add_statement(&stmts[first..=at]);
                first = at + 1;
            }
        }
        self.repeated.truncate(outer);
    }

    fn add_statement(&mut self, own: &[&'a Stmt]) {
        let kernel = &*self.rewriter.kernel;
        let mut body: Block = own.iter().map(|&it| it.clone()).collect();
        let effects = Effects::of(kernel, &body);
        let mut needed = effects.vars_read.clone();
        for &stmt in self.repeated.iter().rev() {
            if stmt.declared_var().is_some_and(|var| needed.contains(&var)) {
                needed.extend(Effects::of_stmt(kernel, stmt).vars_read);
                body.insert(0, stmt.clone());
            }
        }
        let (axes, own) = (self.axes.clone(), own.to_vec());
        self.model.statements.push(Statement { axes, body, own, effects });
    }

    /// Whether this is a cheap `let` whose value depends on nothing but the iteration.
    fn is_repeatable(&self, stmt: &Stmt) -> bool {
        let StmtKind::Let(var, value) = &stmt.kind else { return false };
        let read = Effects::of_stmt(self.rewriter.kernel, stmt);
        let is_known = |var: &VarId| {
            !self.effects.changes_var(*var)
                || self.axes.iter().any(|axis| axis.var == *var)
                || self.repeated.iter().any(|it| it.declared_var() == Some(*var))
        };
        !self.rewriter.kernel.vars[*var].mutable
            && !value.can_fail()
            && access::weight(value) <= MAX_REPEATED_WEIGHT
            && read.arrays_read.is_disjoint(&self.effects.arrays_written)
            && read.vars_read.iter().all(is_known)
    }

    /// The header of a loop whose bounds are affine in the loops around it and in fixed values.
    fn axis(&self, stmt: &Stmt) -> Option<Axis> {
        let axis = Axis::of(&self.facts, stmt, &self.axes)?;
        let is_known = |term: &Term| {
            self.effects.is_invariant_term(term)
                || self.axes.iter().any(|outer| *term == Term::Var(outer.var))
        };
        let is_affine = axis.range.forms().all(|form| form.terms().all(|(term, _)| is_known(term)));
        let exits = Effects::of(self.rewriter.kernel, &stmt.as_for()?.body).exits();
        (is_affine && !exits).then_some(axis)
    }
}
