//! The statements, loops, conditions and references of a block, as flat tables.

use std::cell::OnceCell;
use std::ops::Range;

use petgraph::graph::NodeIndex;
use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId};
use stripmine_ir::{Arena, Span, define_id};

use super::counters::Counters;
use super::subscript::Subscript;
use crate::facts::jumps;
use crate::{Affine, Effects, Facts};

define_id!(LoopId);
define_id!(
    /// References are numbered in the order in which one pass over the region evaluates them.
    ReferenceId
);
define_id!(ScopeId);

pub struct Region<'a> {
    pub kernel: &'a Kernel,
    /// At any depth, in source order. A loop or an `if` stands for its header.
    pub statements: Vec<Statement<'a>>,
    pub loops: Arena<LoopId, Loop<'a>>,
    /// All but those to loop variables and sizes.
    pub references: Arena<ReferenceId, Reference<'a>>,
    pub(super) scopes: Arena<ScopeId, Scope<'a>>,
    pub effects: Effects,
    /// What holds at the start, and also the range and value of each variable declared inside.
    pub(super) facts: Facts,
    /// The number of loops around each declaration. Those loops get a fresh object each time.
    pub(super) declared_at: FxHashMap<Object, usize>,
    /// The loop of each loop variable.
    pub(super) loop_of: FxHashMap<VarId, LoopId>,
    /// Whether it has a jump that the scopes do not account for. Only witnesses ask.
    pub(super) has_far_jump: OnceCell<bool>,
    identical: Option<(ArrayId, ArrayId)>,
    /// During the collection, if they are followed.
    counters: Option<Counters>,
}

#[derive(Clone, Debug)]
pub struct Statement<'a> {
    pub stmt: &'a Stmt,
    /// The loop, `if` or block that it is in, unless it is at the top of the region.
    pub parent: Option<NodeIndex>,
    /// Which of the parent's [`Stmt::blocks`] it is in.
    pub block: usize,
    /// Its position in that block.
    pub index: usize,
    /// The innermost loop that runs it. The condition of a `while` is inside its own loop.
    pub innermost: Option<LoopId>,
    references: Range<u32>,
}

#[derive(Clone, Debug)]
pub struct Loop<'a> {
    pub stmt: &'a Stmt,
    pub header: NodeIndex,
    /// The numbers of its header and of the statements in its body.
    pub(super) statements: Range<usize>,
    /// The loops of the region from the outermost down to this one.
    pub nest: Vec<LoopId>,
    /// Those of the header and the body.
    pub effects: Effects,
    /// The first value of a `for`, and the one that it may reach but not pass.
    pub(super) bounds: Option<[Affine; 2]>,
}

#[derive(Clone, Debug)]
pub struct Reference<'a> {
    pub accessed: Accessed<'a>,
    pub write: bool,
    pub span: Span,
    pub statement: NodeIndex,
    pub(super) scope: ScopeId,
    pub(super) subscripts: Vec<Subscript>,
}

#[derive(Clone, Copy, Debug)]
pub enum Accessed<'a> {
    Var(VarId),
    Place(&'a Place),
    /// Every element, by the declaration of a local array.
    Whole(ArrayId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Object {
    Var(VarId),
    Array(ArrayId),
}

/// One of the things that decide whether a reference is evaluated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scope<'a> {
    pub parent: Option<ScopeId>,
    pub control: Control<'a>,
    /// The number of loops around the references in it.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Control<'a> {
    Entry,
    Loop(LoopId),
    /// The condition came out this way.
    Condition(&'a Expr, bool),
    /// Control came out of the end of this `if`, past the jumps in the `if`s inside it.
    Passed(&'a Stmt),
}

impl<'a> Region<'a> {
    /// `facts` are those at the start of `block`, which need not be a part of the kernel's body.
    pub fn new(kernel: &'a Kernel, facts: &Facts, block: &'a [Stmt]) -> Region<'a> {
        Region::collect(kernel, facts, block, false)
    }

    pub(super) fn collect(
        kernel: &'a Kernel,
        facts: &Facts,
        block: &'a [Stmt],
        follow_counters: bool,
    ) -> Region<'a> {
        let mut region = Region {
            kernel,
            statements: Vec::new(),
            loops: Arena::default(),
            references: Arena::default(),
            scopes: Arena::default(),
            effects: Effects::of(kernel, block),
            facts: facts.clone(),
            declared_at: FxHashMap::default(),
            loop_of: FxHashMap::default(),
            has_far_jump: OnceCell::new(),
            identical: None,
            counters: follow_counters.then(Counters::default),
        };
        let scope = region.scopes.push(Scope { parent: None, control: Control::Entry, depth: 0 });
        let start = region.facts.mark();
        region.add_block(block, Cursor { parent: None, block: 0, innermost: None, scope });
        region.facts.rewind(start);
        region
    }

    /// Takes two arrays to be one, so that a write to either is a write to both.
    pub(super) fn identifying(mut self, identical: Option<(ArrayId, ArrayId)>) -> Region<'a> {
        self.identical = identical;
        let all = self.loops.values_mut().map(|own| &mut own.effects).chain([&mut self.effects]);
        for written in all.map(|effects| &mut effects.arrays_written) {
            if let Some((a, b)) =
                identical.filter(|(a, b)| written.contains(a) || written.contains(b))
            {
                written.extend([a, b]);
            }
        }
        self
    }

    /// What `reference` accesses, with one name for identical arrays.
    pub(super) fn object(&self, reference: ReferenceId) -> Object {
        match (self.references[reference].accessed.object(), self.identical) {
            (Object::Array(array), Some((a, b))) if array == b => Object::Array(a),
            (object, _) => object,
        }
    }

    pub fn statement(&self, node: NodeIndex) -> &Statement<'a> {
        &self.statements[node.index()]
    }

    /// The statement and those that it is in, from the inside out.
    pub fn ancestors(&self, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
        std::iter::successors(Some(node), |&node| self.statement(node).parent)
    }

    /// The position, directly inside `parent` or else at the top of the region, of the statement
    /// that is or holds `node`.
    pub fn position_in(&self, parent: Option<NodeIndex>, node: NodeIndex) -> Option<usize> {
        let mut outwards = self.ancestors(node).map(|node| self.statement(node));
        outwards.find(|statement| statement.parent == parent).map(|statement| statement.index)
    }

    /// Outermost first.
    pub fn loops_around(&self, reference: ReferenceId) -> &[LoopId] {
        self.nest(self.references[reference].statement)
    }

    /// The loops that run a statement, outermost first.
    pub fn nest(&self, node: NodeIndex) -> &[LoopId] {
        self.statement(node).innermost.map_or(&[], |innermost| &self.loops[innermost].nest)
    }

    /// The scope and those around it, from the inside out.
    pub(super) fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent)
    }

    /// Whether one evaluation of a condition cannot lead to both.
    pub(super) fn are_exclusive(&self, mut a: ScopeId, mut b: ScopeId) -> bool {
        while a != b {
            let (first, second) = (&self.scopes[a], &self.scopes[b]);
            if first.parent == second.parent {
                return match (first.control, second.control) {
                    (Control::Condition(x, p), Control::Condition(y, q)) => {
                        std::ptr::eq(x, y) && p != q
                    }
                    _ => false,
                };
            }
            // A scope is made after its parent.
            let later = if a > b { &mut a } else { &mut b };
            *later = self.scopes[*later].parent.expect("only the first scope has no parent");
        }
        false
    }

    fn add_block(&mut self, block: &'a [Stmt], mut at: Cursor) {
        for (index, stmt) in block.iter().enumerate() {
            self.add_stmt(stmt, index, at);
            self.counters.iter_mut().for_each(|counters| counters.pass(&self.facts, stmt));
            self.facts.pass(self.kernel, stmt);
            let StmtKind::If { condition, then, otherwise } = &stmt.kind else { continue };
            if jumps(then) || jumps(otherwise) {
                at.scope = self.add_scope(at.scope, Control::Condition(condition, !jumps(then)));
            }
            if then.iter().chain(otherwise).any(branches_away) {
                at.scope = self.add_scope(at.scope, Control::Passed(stmt));
            }
        }
    }

    fn add_stmt(&mut self, stmt: &'a Stmt, index: usize, mut at: Cursor) {
        let node = NodeIndex::new(self.statements.len());
        if matches!(stmt.kind, StmtKind::While(_)) {
            at = self.add_loop(stmt, node, at);
            self.counters
                .iter_mut()
                .for_each(|counters| counters.forget(std::slice::from_ref(stmt)));
        }
        let first = self.references.len() as u32;
        stmt.for_each_expr(|expr| self.add_reads(expr, node, at.scope));
        self.add_write(stmt, node, at.scope);
        let Cursor { parent, block, innermost, .. } = at;
        let references = first..self.references.len() as u32;
        self.statements.push(Statement { stmt, parent, block, index, innermost, references });

        for (block, inner) in stmt.blocks().enumerate() {
            let mut inside = Cursor { parent: Some(node), block, ..at };
            let condition = match &stmt.kind {
                StmtKind::If { condition, .. } => Some(condition),
                StmtKind::While(while_loop) => Some(&while_loop.condition),
                _ => None,
            };
            if let Some(condition) = condition {
                inside.scope = self.add_scope(at.scope, Control::Condition(condition, block == 0));
            } else if stmt.is_loop() {
                inside = self.add_loop(stmt, node, inside);
            }
            let mark = self.facts.enter(stmt, block);
            if let (Some(counters), Some(for_loop), Some(id)) =
                (&mut self.counters, stmt.as_for(), inside.innermost)
            {
                counters.enter(&self.facts, for_loop, &self.loops[id].effects);
            }
            self.add_block(inner, inside);
            self.counters.iter_mut().for_each(|counters| counters.forget(inner));
            self.facts.rewind(mark);
            if let Some(id) = inside.innermost.filter(|_| stmt.is_loop()) {
                self.loops[id].statements.end = self.statements.len();
            }
        }
    }

    fn add_loop(&mut self, stmt: &'a Stmt, header: NodeIndex, at: Cursor) -> Cursor {
        let id = LoopId(self.loops.len() as u32);
        let mut nest = at.innermost.map_or(Vec::new(), |outer| self.loops[outer].nest.clone());
        nest.push(id);
        let bounds = stmt.as_for().map(|for_loop| self.facts.loop_bounds(for_loop));
        let effects = Effects::of_stmt(self.kernel, stmt);
        let statements = header.index()..header.index();
        self.loops.push(Loop { stmt, header, statements, nest, effects, bounds });
        self.loop_of.extend(stmt.declared_var().map(|var| (var, id)));
        Cursor { innermost: Some(id), scope: self.add_scope(at.scope, Control::Loop(id)), ..at }
    }

    fn add_scope(&mut self, parent: ScopeId, control: Control<'a>) -> ScopeId {
        let depth = self.scopes[parent].depth + usize::from(matches!(control, Control::Loop(_)));
        self.scopes.push(Scope { parent: Some(parent), control, depth })
    }

    fn add_reads(&mut self, expr: &'a Expr, node: NodeIndex, scope: ScopeId) {
        if let ExprKind::Select(parts) = &expr.kind {
            self.add_reads(&parts[0], node, scope);
            for (arm, holds) in [(&parts[1], true), (&parts[2], false)] {
                let inside = self.add_scope(scope, Control::Condition(&parts[0], holds));
                let mark = self.facts.assume(&parts[0], holds);
                self.add_reads(arm, node, inside);
                self.facts.rewind(mark);
            }
            return;
        }
        expr.for_each_operand(|operand| self.add_reads(operand, node, scope));
        let accessed = match &expr.kind {
            ExprKind::Load(place) => Accessed::Place(place),
            ExprKind::Var(var) if !self.is_index(*var) => Accessed::Var(*var),
            _ => return,
        };
        self.add_reference(accessed, false, expr.span, node, scope);
    }

    fn add_write(&mut self, stmt: &'a Stmt, node: NodeIndex, scope: ScopeId) {
        let accessed = match &stmt.kind {
            StmtKind::Let(var, _) | StmtKind::Assign(var, _) => Accessed::Var(*var),
            StmtKind::Store(place, _) => Accessed::Place(place),
            StmtKind::Alloc { array, .. } => {
                let shape = &self.kernel.arrays[*array].shape;
                shape.iter().for_each(|extent| self.add_reads(extent, node, scope));
                Accessed::Whole(*array)
            }
            _ => return,
        };
        if matches!(stmt.kind, StmtKind::Let(..) | StmtKind::Alloc { .. }) {
            self.declared_at.insert(accessed.object(), self.scopes[scope].depth);
        }
        self.add_reference(accessed, true, stmt.span, node, scope);
    }

    fn add_reference(
        &mut self,
        accessed: Accessed<'a>,
        write: bool,
        span: Span,
        statement: NodeIndex,
        scope: ScopeId,
    ) {
        let place = accessed.place();
        let indices = place.into_iter().flat_map(Place::indices);
        let subscripts = indices.map(|index| {
            let counted = self.counters.as_ref().map(|counters| counters.substitute(index));
            Subscript::new(self.kernel, &self.facts, counted.as_ref().unwrap_or(index))
        });
        let (span, subscripts) = (place.map_or(span, |place| place.span), subscripts.collect());
        self.references.push(Reference { accessed, write, span, statement, scope, subscripts });
    }

    /// Whether `var` is a size, or the variable of a loop that is open in the facts.
    pub(super) fn is_index(&self, var: VarId) -> bool {
        self.facts.loops().iter().any(|open| open.var == var) || self.kernel.sizes.contains(&var)
    }
}

/// Whether `stmt` is an `if` with a jump in it, other than in a loop or a block.
pub(super) fn branches_away(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::If { .. })
        && stmt.blocks().any(|block| jumps(block) || block.iter().any(branches_away))
}

/// Where the collection has got to.
#[derive(Clone, Copy)]
struct Cursor {
    parent: Option<NodeIndex>,
    block: usize,
    innermost: Option<LoopId>,
    scope: ScopeId,
}

impl Statement<'_> {
    /// Its reads, and then its write.
    pub fn references(&self) -> impl Iterator<Item = ReferenceId> + use<> {
        self.references.clone().map(ReferenceId)
    }
}

impl<'a> Loop<'a> {
    pub fn as_for(&self) -> Option<&'a For> {
        self.stmt.as_for()
    }

    pub fn var(&self) -> Option<VarId> {
        self.stmt.declared_var()
    }

    /// The step, if it is a constant. A `while` counts its iterations.
    pub(super) fn step(&self) -> Option<i64> {
        self.as_for().map_or(Some(1), |for_loop| for_loop.step.as_int())
    }

    /// 1 if it counts up, and -1 if it counts down.
    pub(super) fn sign(&self) -> i64 {
        self.step().map_or(1, i64::signum)
    }
}

impl<'a> Accessed<'a> {
    pub fn place(self) -> Option<&'a Place> {
        if let Accessed::Place(place) = self { Some(place) } else { None }
    }

    pub fn array(self) -> Option<ArrayId> {
        if let Object::Array(array) = self.object() { Some(array) } else { None }
    }

    /// The name of the variable or array.
    pub fn name(self, kernel: &Kernel) -> &str {
        match self.object() {
            Object::Var(var) => &kernel.vars[var].name,
            Object::Array(array) => &kernel.arrays[array].name,
        }
    }

    pub(super) fn object(self) -> Object {
        match self {
            Accessed::Var(var) => Object::Var(var),
            Accessed::Place(place) => Object::Array(place.array),
            Accessed::Whole(array) => Object::Array(array),
        }
    }
}
