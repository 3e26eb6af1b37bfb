//! Versions a nest by the length of its innermost loops, which is known only at run time.
//!
//! A long sum or search wants the lanes for itself. A short one cannot fill them, and leaves the work
//! around it scalar. So a second copy of the nest has its lanes on the outer loop:
//!
//! ```text
//! if d > 8 { for i in 0..n {           for e in 0..d /* in lanes */ { … } … } }
//! else     { for i in 0..n /* in lanes */ { for e in 0..d           { … } … } }
//! ```

use stripmine_analysis::access::is_proven;
use stripmine_analysis::{Effects, Facts};
use stripmine_ir::loops::walk::{any_stmt, has_loops, is_jump, size, walk_places};
use stripmine_ir::loops::{
    Array, Block, Expr, ExprKind, For, Kernel, Label, Place, Stmt, StmtKind, Storage, Vectorize,
    build, edit, walk_exprs_mut, walk_stmts,
};
use stripmine_ir::{CmpOp, Element};

/// The lengths up to which a loop may count as short.
pub(crate) const LIMITS: [u32; 3] = [32, 16, 8];
/// With fewer operations outside the inner loop, a nest of two loops has too little to gain.
const LEAST_OWN_WORK: usize = 24;

/// The innermost loops of a nest whose length is not a constant. They all have the same bounds.
pub(crate) struct ShortLoops {
    start: i64,
    end: Expr,
}

impl ShortLoops {
    /// Finds them in the loop `stmt`, if they only read and if it could gain much from their being short.
    pub fn of(kernel: &Kernel, facts: &Facts, stmt: &Stmt) -> Option<ShortLoops> {
        let (outer, inner) = (stmt.as_for()?, unknown_loops(stmt));
        let (start, end) = (inner.first()?.start.as_int()?, &inner[0].end);
        let is_alike = |it: &&For| {
            (it.start.as_int(), &it.end, it.step.as_int()) == (Some(start), end, Some(1))
                && !it.inclusive
                && it.hints.vectorize == Vectorize::Auto
                && !stores(&it.body)
        };
        let is_known_before = Effects::of_stmt(kernel, stmt).is_invariant(end)
            && !end.can_fail()
            && !end.reads_memory();
        let may_be_short = (0..1 << 32).contains(&start)
            && facts.range(end).least <= i128::from(start) + i128::from(LIMITS[2] / 2);
        let own_work = size(&outer.body) - inner.iter().map(|it| size(&it.body)).sum::<usize>();
        let has_middle_loop = |it: &Stmt| it.is_loop() && it.blocks().any(|body| has_loops(body));
        let may_gain = own_work >= LEAST_OWN_WORK
            || any_stmt(&outer.body, &has_middle_loop)
            || inner.iter().any(|it| any_stmt(&it.body, &is_jump));
        (inner.iter().all(is_alike) && is_known_before && may_be_short && may_gain)
            .then(|| ShortLoops { start, end: end.clone() })
    }

    /// The test that they have more than `limit` iterations.
    pub fn exceed(&self, limit: u32) -> Expr {
        Expr::compare(CmpOp::Gt, self.end.clone(), Expr::int(self.start + i64::from(limit)))
    }

    /// A copy of the nest `stmt` for when they are short. A row that a loop between reads again and again
    /// is first copied to an array of the iteration's own, in which the lanes lie side by side.
    pub fn copy_of(&self, kernel: &mut Kernel, facts: &Facts, stmt: &Stmt) -> Stmt {
        let mut outer =
            edit::renamed(kernel, For::clone(stmt.as_for().expect("it is a `for` loop")));
        let mut facts = facts.clone();
        facts.enter_loop(&outer);
        for mut middle in std::mem::take(&mut outer.body) {
            if middle.is_loop() && !stores(std::slice::from_ref(&middle)) {
                self.pack_rows(kernel, &mut facts, &mut middle, &mut outer.body);
            }
            outer.body.push(middle);
        }
        build::for_stmt(outer, stmt.span)
    }

    fn pack_rows(
        &self,
        kernel: &mut Kernel,
        facts: &mut Facts,
        middle: &mut Stmt,
        before: &mut Block,
    ) {
        let (effects, lane) =
            (Effects::of_stmt(kernel, middle), facts.loops().last().map(|it| it.var));
        let inner: Vec<For> = unknown_loops(middle).into_iter().cloned().collect();
        for inner in inner {
            let mark = facts.enter_loop(&inner);
            let reads = |place: &Place, var| place.indices().any(|index| index.reads_var(var));
            let is_fixed = |index: &Expr| {
                let at_first = edit::substituted(index, inner.var, &inner.start);
                effects.is_invariant(&at_first) && !index.reads_memory() && !index.can_fail()
            };
            let mut rows: Vec<Place> = Vec::new();
            walk_places(&inner.body, &mut |place, _| {
                let is_row = reads(place, inner.var) && lane.is_some_and(|lane| reads(place, lane));
                let is_new = is_row && !rows.contains(place) && place.indices().all(is_fixed);
                rows.extend((is_new && is_proven(kernel, facts, place)).then(|| place.clone()));
            });
            facts.rewind(mark);
            rows.into_iter().for_each(|row| self.pack_row(kernel, &inner, row, middle, before));
        }
    }

    fn pack_row(
        &self,
        kernel: &mut Kernel,
        inner: &For,
        row: Place,
        middle: &mut Stmt,
        before: &mut Block,
    ) {
        let (span, mut load) = (row.span, None);
        let name = format!("{}_row", kernel.arrays[row.array].name);
        let Element::Scalar(ty) = kernel.layout(&row).element else { return };
        let shape = vec![Expr::int(LIMITS[0].into())];
        let array = kernel.arrays.push(Array::dense(
            name,
            Element::Scalar(ty),
            shape,
            Storage::Local,
            span,
        ));
        let packed = Place::new(
            array,
            [build::plus(kernel.read(inner.var), -self.start)],
            Default::default(),
        );
        walk_exprs_mut(std::slice::from_mut(middle), &mut |expr| {
            if matches!(&expr.kind, ExprKind::Load(place) if **place == row) {
                load = Some(std::mem::replace(expr, Expr::load(packed.clone(), ty)));
            }
        });
        let copy = Stmt::new(StmtKind::Store(packed, load.expect("it was found there")), span);
        let filling = edit::renamed(kernel, build::with_body(inner, vec![copy]));
        before.push(Stmt::new(StmtKind::Alloc { array, zeroed: false }, span));
        before.push(build::for_stmt(filling, Default::default()));
    }
}

/// The labels of the loops inside `stmt` that are taken to be short.
pub(crate) fn labels(stmt: &Stmt) -> Vec<Label> {
    unknown_loops(stmt).into_iter().map(|it| it.label).collect()
}

fn unknown_loops(stmt: &Stmt) -> Vec<&For> {
    let mut found = Vec::new();
    for block in stmt.blocks() {
        walk_stmts(block, &mut |inner| {
            found.extend(
                inner.as_for().filter(|it| !has_loops(&it.body) && it.end.as_const().is_none()),
            )
        });
    }
    found
}

fn stores(block: &[Stmt]) -> bool {
    any_stmt(block, &|stmt| {
        matches!(stmt.kind, StmtKind::Store(..) | StmtKind::Alloc { .. } | StmtKind::Call(..))
    })
}
