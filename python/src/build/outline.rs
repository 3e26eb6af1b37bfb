//! Parts the loops of a function from what needs the host.
//!
//! The passes know only arrays whose extents are fixed and that end with their block. A function
//! may also return an array, rebind one in a loop, or grow a list. What does so stays in a *driver*,
//! which is compiled as it is. Each run of other statements that holds a loop becomes a *region*: a
//! kernel of its own, whose parameters are the arrays and the variables that it uses.
//!
//! ```text
//! let n = len(x) - 1;                      kernel region(n: i64, x: f64[m], y: mut restrict f64[n]) {
//! let y = view of allocate(8 * n);             for i in 0..n { y[i] = x[i + 1] - x[i]; }
//! call region(n, x, y);                    }
//! ```

use std::collections::BTreeSet;
use std::slice::from_ref;

use stripmine::Access;
use stripmine_ir::loops::{
    Array, ArrayId, Block, Expr, ExprKind, Kernel, Label, Param, Place, Requirement, Stmt,
    StmtKind, Storage, VarId, build, walk, walk_exprs, walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Element, FaultKind, Scalar, Span, Value};
use stripmine_passes::analysis::Effects;

use super::stmt::padded;
use super::{Draft, precedes};
use crate::run::host::{self, Function};

pub struct Region {
    pub kernel: Kernel,
    /// The number of the driver's loops around it.
    pub depth: usize,
    /// What the driver passes for its parameters and sizes.
    pub inputs: Vec<Expr>,
}

/// Leaves the driver in `draft`, if the function needs one, and gives the regions.
pub fn outline(draft: &mut Draft) -> Vec<Region> {
    if !draft.needs_host(&draft.kernel.body) {
        return Vec::new();
    }
    let mut body = std::mem::take(&mut draft.kernel.body);
    let is_viewed = draft.addresses.keys().copied().collect();
    let mut outliner = Outliner { draft, is_viewed, regions: Vec::new() };
    outliner.block(&mut body, 0);
    let regions = outliner.regions;
    draft.kernel.body = body;
    regions
}

struct Outliner<'a> {
    draft: &'a mut Draft,
    /// The arrays that a view may lead to.
    is_viewed: BTreeSet<ArrayId>,
    regions: Vec<Region>,
}

impl Outliner<'_> {
    fn block(&mut self, block: &mut Block, depth: usize) {
        let runs = self.runs(block);
        let old = std::mem::take(block);
        let mut at = 0;
        while at < old.len() {
            let run = runs.iter().find(|run| run.start == at);
            let end = run.map_or(at + 1, |run| run.end);
            match run {
                Some(_) => self.region(&old[at..end], &old[end..], depth, block),
                None => self.stmt(old[at].clone(), depth, block),
            }
            self.free_dead_arrays(&old[..end], at, &old[end..], block);
            at = end;
        }
    }

    fn stmt(&mut self, mut stmt: Stmt, depth: usize, block: &mut Block) {
        let (span, inner_depth) = (stmt.span, depth + usize::from(stmt.is_loop()));
        if let StmtKind::Alloc { array, zeroed } = stmt.kind
            && self.draft.kernel.arrays[array].storage == Storage::Local
            && self.draft.addresses.contains_key(&array)
        {
            self.allocate(array, zeroed, block);
        }
        let mut owners = walk::outer_assigned_vars(from_ref(&stmt));
        owners.retain(|var| self.draft.owners.contains(var));
        stmt.blocks_mut().for_each(|inner| self.block(inner, inner_depth));
        if stmt.is_loop() && walk::any_stmt(from_ref(&stmt), &host::allocates) {
            // An iteration can pass memory on to the next only in a variable that the loop carries.
            let mark = self.call(host::mark, [], span, block);
            let mut first = Block::new();
            for owner in owners {
                self.call(host::keep, [self.draft.kernel.read(owner)], span, &mut first);
            }
            self.call(host::release, [mark], span, &mut first);
            stmt.blocks_mut().for_each(|body| _ = body.splice(..0, first.drain(..)));
        }
        block.push(stmt);
    }

    /// The statements that become regions. A local array that one of those shares with other
    /// statements gets its memory from the host.
    fn runs(&mut self, block: &[Stmt]) -> Vec<std::ops::Range<usize>> {
        'again: loop {
            let (mut runs, mut start) = (Vec::new(), 0);
            for segment in block.split(|stmt| self.stays_in_driver(stmt)) {
                let rest = &block[start + segment.len()..];
                let has_loops = |stmt: &Stmt| walk::has_loops(from_ref(stmt));
                let locals: Vec<ArrayId> = segment.iter().filter_map(declared_array).collect();
                let outliving = mentioned(rest);
                if let Some(&array) = locals.iter().find(|it| outliving.contains(it)) {
                    self.draft.address(array);
                    continue 'again;
                }
                let belongs = |stmt: &Stmt| {
                    let arrays = mentioned(from_ref(stmt));
                    has_loops(stmt) || locals.iter().any(|it| arrays.contains(it))
                };
                if segment.iter().any(has_loops)
                    && let Some(first) = segment.iter().position(belongs)
                    && let Some(last) = segment.iter().rposition(belongs)
                {
                    runs.push(start + first..start + last + 1);
                }
                start += segment.len() + 1;
            }
            return runs;
        }
    }

    /// A region is compiled when it first runs, so a choice between versions gives each its own.
    fn stays_in_driver(&self, stmt: &Stmt) -> bool {
        let is_fallback = |stmt: &Stmt| stmt.hints().is_some_and(|hints| hints.is_fallback);
        match &stmt.kind {
            StmtKind::Return(_) => true,
            StmtKind::If { otherwise, .. } if otherwise.iter().any(is_fallback) => true,
            _ => self.draft.needs_host(from_ref(stmt)),
        }
    }

    /// Makes a local array a view of new memory from the host.
    fn allocate(&mut self, id: ArrayId, zeroed: bool, block: &mut Block) {
        let Array { name, element, shape, span, .. } = self.draft.kernel.arrays[id].clone();
        let address = self.draft.addresses[&id];
        block.extend(self.draft.kernel.extent_checks(id));
        // A folded product of constants would have wrapped before `exact` could tell.
        let item = Expr::int(element.size() as i64);
        let bytes = shape.into_iter().rfold(item, |all, it| Expr::binary(BinOp::Mul, it, all));
        let fits = Expr::exact(Expr::compare(CmpOp::Ge, bytes.clone(), Expr::int(0)));
        block.push(require(fits, FaultKind::Allocation, &name, Expr::int(-1), span));
        let args = [bytes.clone(), Expr::int(zeroed.into())];
        let operands = host::operands(host::allocate, self.draft.context(), args);
        block.push(Stmt::new(StmtKind::Call(address, operands), span));
        let exists = Expr::compare(CmpOp::Ne, self.draft.kernel.read(address), Expr::int(0));
        block.push(require(exists, FaultKind::Allocation, &name, bytes, span));
        self.draft.kernel.arrays[id].storage = Storage::View { address };
    }

    /// Frees the arrays of `done` that no view leads to, and that only `done[from..]` still used.
    fn free_dead_arrays(&mut self, done: &[Stmt], from: usize, rest: &[Stmt], block: &mut Block) {
        let (used, live) = (&done[from..], mentioned(rest));
        for array in mentioned(used).difference(&live) {
            if let Some(&address) = self.draft.addresses.get(array)
                && !self.is_viewed.contains(array)
                && done.iter().any(|stmt| declared_array(stmt) == Some(*array))
            {
                self.call(host::free, [self.draft.kernel.read(address)], used[0].span, block);
            }
        }
    }

    fn call<const N: usize>(
        &mut self,
        function: Function,
        args: [Expr; N],
        span: Span,
        block: &mut Block,
    ) -> Expr {
        let operands = host::operands(function, self.draft.context(), padded(args));
        let result = self.draft.kernel.new_var("answer", Scalar::I64, false, span);
        block.push(Stmt::new(StmtKind::Call(result, operands), span));
        self.draft.kernel.read(result)
    }

    /// Makes `run` a region, and adds its call to `block`.
    fn region(&mut self, run: &[Stmt], rest: &[Stmt], depth: usize, block: &mut Block) {
        let span = run[0].span;
        let interface = Interface::of(&self.draft.kernel, run, rest);
        let kernel = self.kernel_of(run, &interface);
        let (inputs, results) = (kernel.inputs().count(), kernel.results.clone());
        let slots = inputs + results.len() + host::FAULT_SLOTS;
        let address = self.call(host::frame, [Expr::int(slots as i64)], span, block);
        let storage = Storage::View { address: address.as_var().expect("a call gives a variable") };
        let shape = vec![Expr::int(slots as i64)];
        let frame = Array::dense("frame", Element::Scalar(Scalar::U64), shape, storage, span);
        let frame = self.draft.kernel.arrays.push(frame);
        block.push(Stmt::new(StmtKind::Alloc { array: frame, zeroed: false }, span));
        let slot = |index: usize| Place::new(frame, [Expr::int(index as i64)], span);

        let mut values: Vec<Expr> =
            interface.arrays.iter().map(|&it| self.draft.address(it)).collect();
        let vars = interface.scalars.iter().chain(&interface.sizes);
        values.extend(vars.map(|&var| self.draft.kernel.read(var)));
        for (index, value) in values.iter().cloned().enumerate() {
            block.push(Stmt::new(StmtKind::Store(slot(index), to_word(value)), span));
        }
        let status =
            self.call(host::run_region, [Expr::int(self.regions.len() as i64)], span, block);
        self.regions.push(Region { kernel, depth, inputs: values });
        let succeeded = Expr::compare(CmpOp::Eq, status, Expr::int(0));
        block.push(require(succeeded, FaultKind::ShapeMismatch, "", Expr::int(0), span));

        let result = |at: usize| from_word(Expr::load(slot(inputs + at), Scalar::U64), results[at]);
        for (at, &var) in interface.live_outs.iter().enumerate() {
            let is_new = run.iter().any(|stmt| stmt.declared_var() == Some(var));
            let kind = if is_new { StmtKind::Let } else { StmtKind::Assign };
            block.push(Stmt::new(kind(var, result(at)), span));
        }
        for (number, &(label, continues)) in (1..).zip(&interface.exits) {
            let taken = Expr::compare(CmpOp::Eq, result(results.len() - 1), Expr::int(number));
            let jump = if continues { StmtKind::Continue } else { StmtKind::Break };
            block.push(build::if_then(taken, vec![Stmt::new(jump(label), span)], span));
        }
    }

    fn kernel_of(&self, run: &[Stmt], interface: &Interface) -> Kernel {
        let Interface { arrays, scalars, sizes, live_outs, exits } = interface;
        let (mut kernel, span) = (self.draft.kernel.clone(), run[0].span);
        if !self.regions.is_empty() {
            kernel.name = format!("{}_{}", kernel.name, self.regions.len() + 1);
        }
        kernel.params = arrays.iter().copied().map(Param::Array).collect();
        kernel.sizes.clone_from(sizes);
        let written = Effects::of(&kernel, run).arrays_written;
        let is_allocated = |array: &ArrayId| {
            self.draft.addresses.contains_key(array) && !self.draft.kernel.arrays[*array].is_param()
        };
        let is_view =
            |array: &ArrayId| !is_allocated(array) && !self.draft.kernel.arrays[*array].is_param();
        for id in arrays {
            let access = if written.contains(id) { Access::Mut } else { Access::Read };
            let is_alone = !self.is_viewed.contains(id)
                || !arrays.iter().any(|other| is_view(other) && precedes(*id, *other));
            kernel.arrays[*id].storage =
                Storage::Param { access, restrict: is_allocated(id) && is_alone };
        }
        for &var in scalars {
            let own = kernel.vars[var].clone();
            let input =
                if own.mutable { kernel.new_var(&own.name, own.ty, false, own.span) } else { var };
            kernel.params.push(Param::Scalar(input));
            if own.mutable {
                kernel.body.push(Stmt::new(StmtKind::Let(var, kernel.read(input)), span));
            }
        }

        kernel.results = live_outs.iter().map(|&var| kernel.vars[var].ty).collect();
        kernel.results.extend((!exits.is_empty()).then_some(Scalar::I64));
        // A variable that the run declares after a jump is of no use where that leads.
        let leave = |kernel: &Kernel, number: usize, unreached: &[Stmt]| {
            let value =
                |&var: &VarId| match unreached.iter().any(|it| it.declared_var() == Some(var)) {
                    true => Expr::constant(Value::zero(kernel.vars[var].ty)),
                    false => kernel.read(var),
                };
            let number = (!exits.is_empty()).then(|| Expr::int(number as i64));
            StmtKind::Return(live_outs.iter().map(value).chain(number).collect())
        };
        for (at, stmt) in run.iter().enumerate() {
            let mut stmt = [stmt.clone()];
            walk_stmts_mut(&mut stmt, &mut |inner| {
                if let Some(exit) = exits.iter().position(|&exit| jump_of(inner) == Some(exit)) {
                    inner.kind = leave(&kernel, exit + 1, &run[at..]);
                }
            });
            kernel.body.extend(stmt);
        }
        if !kernel.results.is_empty() {
            kernel.body.push(Stmt::new(leave(&kernel, 0, &[]), span));
        }
        kernel
    }
}

/// What a run of statements shares with the code around it.
struct Interface {
    arrays: Vec<ArrayId>,
    scalars: Vec<VarId>,
    /// The variables that are an extent of those arrays.
    sizes: Vec<VarId>,
    live_outs: Vec<VarId>,
    /// The labels outside that it jumps to, each with whether it does so by `continue`.
    exits: Vec<(Label, bool)>,
}

impl Interface {
    fn of(kernel: &Kernel, run: &[Stmt], rest: &[Stmt]) -> Interface {
        let effects = Effects::of(kernel, run);
        let is_outer = |&array: &ArrayId| {
            !walk::allocates(run, array)
                && !matches!(kernel.arrays[array].storage, Storage::Constant(_))
        };
        let arrays: Vec<ArrayId> = mentioned(run).into_iter().filter(is_outer).collect();
        let mut inputs = &(&effects.vars_read | &effects.vars_assigned) - &effects.vars_declared;
        let mut sizes = BTreeSet::new();
        for array in arrays.iter().map(|&array| &kernel.arrays[array]) {
            array.geometry().for_each(|it| it.walk(&mut |part| inputs.extend(part.as_var())));
            sizes.extend(array.shape.iter().filter_map(Expr::as_var));
        }
        let mut live_outs = &effects.vars_assigned - &effects.vars_declared;
        let needed = used_vars(kernel, rest);
        live_outs
            .extend(run.iter().filter_map(Stmt::declared_var).filter(|it| needed.contains(it)));
        let breaks = effects.breaks.iter().map(|&label| (label, false));
        Interface {
            arrays,
            scalars: inputs.difference(&sizes).copied().collect(),
            sizes: sizes.into_iter().collect(),
            live_outs: live_outs.into_iter().collect(),
            exits: breaks.chain(effects.continues.iter().map(|&label| (label, true))).collect(),
        }
    }
}

fn jump_of(stmt: &Stmt) -> Option<(Label, bool)> {
    match stmt.kind {
        StmtKind::Break(label) => Some((label, false)),
        StmtKind::Continue(label) => Some((label, true)),
        _ => None,
    }
}

fn declared_array(stmt: &Stmt) -> Option<ArrayId> {
    if let StmtKind::Alloc { array, .. } = stmt.kind { Some(array) } else { None }
}

/// The arrays that `block` declares, reads, writes or tests.
fn mentioned(block: &[Stmt]) -> BTreeSet<ArrayId> {
    let mut arrays = BTreeSet::new();
    walk::walk_places(block, &mut |place, _| _ = arrays.insert(place.array));
    walk_stmts(block, &mut |stmt| arrays.extend(declared_array(stmt)));
    walk_exprs(block, &mut |expr| {
        if let ExprKind::Relation(_, places) = &expr.kind {
            arrays.extend(places.iter().map(|place| place.array));
        }
    });
    arrays
}

/// Those that `block` reads or assigns, also by declaring an array.
fn used_vars(kernel: &Kernel, block: &[Stmt]) -> BTreeSet<VarId> {
    let Effects { mut vars_read, vars_assigned, .. } = Effects::of(kernel, block);
    for array in mentioned(block).into_iter().map(|array| &kernel.arrays[array]) {
        array.geometry().for_each(|it| it.walk(&mut |part| vars_read.extend(part.as_var())));
        if let Storage::View { address } = array.storage {
            vars_read.insert(address);
        }
    }
    &vars_read | &vars_assigned
}

fn require(condition: Expr, kind: FaultKind, subject: &str, value: Expr, span: Span) -> Stmt {
    let (subject, values) = (subject.to_owned(), [value, Expr::int(0)]);
    Stmt::new(StmtKind::Require(Box::new(Requirement { condition, kind, subject, values })), span)
}

/// A slot of a frame has its value in the low bytes.
fn to_word(value: Expr) -> Expr {
    let (ty, span) = (value.ty, value.span);
    match ty.is_float() {
        true => {
            Expr::new(ExprKind::Bitcast(Box::new(value)), ty.unsigned(), span).cast(Scalar::U64)
        }
        false => value.cast(Scalar::U64),
    }
}

fn from_word(word: Expr, ty: Scalar) -> Expr {
    let span = word.span;
    match ty {
        Scalar::Bool => {
            let low = Expr::binary(BinOp::And, word, Expr::constant(0xffu64));
            Expr::compare(CmpOp::Ne, low, Expr::constant(0u64))
        }
        _ if ty.is_float() => {
            Expr::new(ExprKind::Bitcast(Box::new(word.cast(ty.unsigned()))), ty, span)
        }
        _ => word.cast(ty),
    }
}
