//! Which variables hold values that will be used, and the removal of assignments to the others.
//!
//! A dead value is dropped even if computing it could fail. In C that failure would be undefined.

use rustc_hash::FxHashMap;
use stripmine_ir::Id;
use stripmine_ir::loops::{Block, Expr, Kernel, Label, Stmt, StmtKind, VarId};

/// Each round follows values once more around each loop. After this many, every assignment counts
/// as a use of its operands, which settles quickly.
const MOST_EXACT_ROUNDS: usize = 8;

/// A set of the variables that existed when it was made. It takes all later ones to be members.
#[derive(Clone, Default, PartialEq)]
pub struct Live {
    words: Vec<u64>,
    count: usize,
}

impl Live {
    pub fn contains(&self, var: VarId) -> bool {
        var.index() >= self.count || self.words[var.index() / 64] >> (var.index() % 64) & 1 == 1
    }

    fn set(&mut self, var: VarId, member: bool) {
        if var.index() < self.count {
            let (word, bit) = (&mut self.words[var.index() / 64], var.index() % 64);
            *word = *word & !(1 << bit) | u64::from(member) << bit;
        }
    }

    pub fn add_all(&mut self, other: &Live) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    fn add_reads(&mut self, expr: &Expr) {
        expr.walk(&mut |part| part.as_var().into_iter().for_each(|var| self.set(var, true)));
    }
}

pub struct Liveness {
    pub nothing: Live,
    pub at_entry: Live,
    /// Where `break` leads.
    pub after: FxHashMap<Label, Live>,
    /// Where `continue` leads.
    pub heads: FxHashMap<Label, Live>,
    is_exact: bool,
    has_grown: bool,
}

impl Liveness {
    pub fn solve(kernel: &Kernel, body: &[Stmt]) -> Liveness {
        let nothing =
            Live { words: vec![0; kernel.vars.len().div_ceil(64)], count: kernel.vars.len() };
        let (at_entry, after, heads) = Default::default();
        let mut this =
            Liveness { nothing, at_entry, after, heads, is_exact: true, has_grown: true };
        for round in 0.. {
            (this.is_exact, this.has_grown) = (round < MOST_EXACT_ROUNDS, false);
            let mut live = this.nothing.clone();
            this.through(kernel, body, &mut live);
            this.at_entry = live;
            if !this.has_grown {
                break;
            }
        }
        this
    }

    /// Turns what is live after `block` into what is live before it.
    pub fn through(&mut self, kernel: &Kernel, block: &[Stmt], live: &mut Live) {
        for stmt in block.iter().rev() {
            self.after.extend(stmt.label().map(|label| (label, live.clone())));
            match &stmt.kind {
                StmtKind::Assign(var, _) if self.is_exact && !live.contains(*var) => continue,
                StmtKind::Assign(var, _) => live.set(*var, false),
                StmtKind::Alloc { array, .. } => {
                    kernel.arrays[*array].shape.iter().for_each(|extent| live.add_reads(extent))
                }
                StmtKind::If { then, otherwise, .. } => {
                    let mut other = live.clone();
                    self.through(kernel, then, live);
                    self.through(kernel, otherwise, &mut other);
                    live.add_all(&other);
                }
                StmtKind::For(repeat) => self.around(kernel, repeat.label, &repeat.body, live),
                StmtKind::While(repeat) => {
                    live.add_reads(&repeat.condition);
                    self.around(kernel, repeat.label, &repeat.body, live);
                }
                StmtKind::Block(_, body) => self.through(kernel, body, live),
                StmtKind::Break(label) => live.clone_from(&self.after[label]),
                StmtKind::Continue(label) => live.clone_from(&self.heads[label]),
                StmtKind::Return(_) => live.clone_from(&self.nothing),
                StmtKind::Let(..)
                | StmtKind::Store(..)
                | StmtKind::Require(_)
                | StmtKind::Call(..) => {}
            }
            stmt.for_each_expr(|expr| live.add_reads(expr));
        }
    }

    fn around(&mut self, kernel: &Kernel, label: Label, body: &[Stmt], live: &mut Live) {
        let head = self.heads.entry(label).or_insert_with(|| live.clone());
        head.add_all(live);
        let before = head.clone();
        live.clone_from(&before);
        self.through(kernel, body, live);
        live.add_all(&before);
        self.has_grown |= *live != before;
        self.heads.insert(label, live.clone());
    }

    /// What is live at the end of the blocks of `stmt`, if `after` is live after it.
    pub fn inside(&self, stmt: &Stmt, after: &Live) -> Live {
        stmt.label().filter(|_| stmt.is_loop()).map_or(after, |label| &self.heads[&label]).clone()
    }
}

pub fn remove_dead_code(kernel: &Kernel, body: &mut Block) {
    let mut liveness = Liveness::solve(kernel, body);
    let nothing = liveness.nothing.clone();
    sweep(kernel, &mut liveness, body, nothing);
}

fn sweep(kernel: &Kernel, liveness: &mut Liveness, block: &mut Block, mut live: Live) {
    for mut stmt in std::mem::take(block).into_iter().rev() {
        if stmt.blocks().next().is_some() {
            let inside = liveness.inside(&stmt, &live);
            stmt.blocks_mut().for_each(|inner| sweep(kernel, liveness, inner, inside.clone()));
        }
        let is_dead = match &stmt.kind {
            StmtKind::Assign(var, value) => !live.contains(*var) || value.as_var() == Some(*var),
            StmtKind::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
            _ => false,
        };
        if !is_dead {
            liveness.through(kernel, std::slice::from_ref(&stmt), &mut live);
            block.push(stmt);
        }
    }
    block.reverse();
}
