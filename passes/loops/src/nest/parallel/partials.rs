//! Gives each piece of a loop its own copy of the variables that outlive an iteration.
//!
//! The copies wait in scratch arrays, and one thread merges them in the order of the pieces. So the
//! first of two equal extrema still wins, and a `@fast` sum never depends on timing.

use stripmine_analysis::recurrence::{Kind, Selection};
use stripmine_analysis::values::Iteration;
use stripmine_analysis::{Affine, Term};
use stripmine_ir::loops::{Block, Expr, For, Kernel, Stmt, VarId, build, edit};
use stripmine_ir::{BinOp, CmpOp, Span};

use super::Nest;
use crate::nest::{jam, scratch};

/// How the value that a piece leaves in a variable joins what the pieces before it left.
#[derive(Clone, Copy)]
enum Merge {
    Fold(BinOp),
    /// Every iteration overwrites it.
    Last,
    /// It is kept if `key` of the piece compares in this way with the best one so far.
    Best {
        key: VarId,
        order: CmpOp,
    },
}

/// A key comes after the variables that are kept with it.
pub struct Partials(Vec<(VarId, Merge)>);

impl Partials {
    /// Fails with a variable of which an iteration needs the value that those before it left.
    pub fn of(kernel: &Kernel, nest: &Nest) -> Result<Partials, VarId> {
        let mut iteration = Iteration::of(kernel, nest.stmt);
        let (carried, mut merges) = (nest.carried(), Vec::new());
        // A piece that finds nothing still has the key with which it started, which must not win.
        let selections = carried.iter().filter_map(|&key| iteration.selection(key));
        for Selection { key, extremum, payload, .. } in selections {
            if !extremum.wins_ties && !extremum.wins_unordered {
                let order = if extremum.op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
                let vars = payload.into_iter().map(|(var, _)| var).chain([key]);
                merges.extend(vars.map(|var| (var, Merge::Best { key, order })));
            }
        }
        for var in carried {
            if merges.iter().all(|merge| merge.0 != var) {
                let recurrence = iteration.recurrence(var);
                let is_last = recurrence.kind == Kind::Free && !recurrence.is_observed;
                let merge = recurrence.as_reduction().map(Merge::Fold);
                merges.push((var, merge.or(is_last.then_some(Merge::Last)).ok_or(var)?));
            }
        }
        Ok(Partials(merges))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes `piece` work on copies, whose arrays it declares in `block`. Gives the loop that merges
    /// them. There are at `most` so many iterations of the loop over the pieces, whose `header` it is.
    pub fn separate(
        &self,
        kernel: &mut Kernel,
        block: &mut Block,
        piece: &mut Block,
        header: &For,
        most: i64,
    ) -> Option<Stmt> {
        self.0.first()?;
        let before = Expr::binary(BinOp::Sub, kernel.read(header.var), header.start.clone());
        let number = Affine::term(Term::new(Expr::binary(BinOp::Div, before, header.step.clone())));
        let (mut starts, mut partials) = (Block::new(), Vec::new());
        for &(var, merge) in &self.0 {
            let (value, name) = (kernel.read(var), kernel.vars[var].name.clone());
            let start = match merge {
                // An extremum of floats has no identity, and may as well see its start again.
                Merge::Fold(BinOp::Min | BinOp::Max) | Merge::Last | Merge::Best { .. } => {
                    value.clone()
                }
                Merge::Fold(op) => Expr::constant(op.identity(value.ty).expect("it folds")),
            };
            let own = build::declare(kernel, &mut starts, &name, true, start);
            edit::rename(kernel, piece, var, own);
            let slot = scratch::for_variable(kernel, block, var, &[(number.clone(), most)]);
            piece.push(scratch::store(slot.clone(), kernel.read(own)));
            partials.push((var, Expr::load(slot, value.ty)));
        }
        piece.splice(0..0, starts);

        let partial =
            |var| partials.iter().find(|it| it.0 == var).expect("it is carried").1.clone();
        let merged = |&(var, merge): &(VarId, Merge)| {
            let value = match merge {
                Merge::Fold(op) => Expr::binary(op, kernel.read(var), partial(var)),
                Merge::Last => partial(var),
                Merge::Best { key, order } => {
                    let wins = Expr::compare(order, partial(key), kernel.read(key));
                    Expr::select(wins, partial(var), kernel.read(var))
                }
            };
            build::assign(var, value, Span::default())
        };
        let merges = build::with_body(header, self.0.iter().map(merged).collect());
        let merges = edit::renamed(kernel, For { hints: jam::scalar(), ..merges });
        Some(build::for_stmt(merges, Span::default()))
    }

    /// The end of a remark.
    pub fn describe(&self, kernel: &Kernel) -> String {
        let names: Vec<String> =
            self.0.iter().map(|it| format!("`{}`", kernel.vars[it.0].name)).collect();
        match names.is_empty() {
            true => String::new(),
            false => format!("; each piece has its own {}, merged in order", names.join(" and ")),
        }
    }
}
