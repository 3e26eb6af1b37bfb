//! Carries the elements that the last few iterations stored in variables.
//!
//! ```text
//! for i in 2..n {                 let mut one = a[1];
//!     a[i] += a[i - 2];           let mut two = a[0];
//! }                               for i in 2..n {
//!                                     let now = a[i] + two;
//!                                     a[i] = now;
//!                                     two = one;
//!                                     one = now;
//!                                 }
//! ```
//!
//! The stores stay, so every other load still finds what it should. Where an iteration may skip
//! its store, `now` starts as the element that is already there.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Effects, Facts, access};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, Vectorize, edit, print, walk,
    walk_exprs, walk_exprs_mut,
};
use stripmine_ir::{Span, Value};

use crate::rewriter::Rewriter;

/// The most variables for one array.
const MAX_DISTANCE: i64 = 8;

/// The most references that are compared in pairs.
const MAX_REFERENCES: usize = 128;

/// A dependence of this many bytes leaves room for a vector, which is faster.
const VECTOR_BYTES: i64 = 32;

/// So does one of exactly this many, in a rising loop, where the vectorizer carries it in a register.
const NARROW_VECTOR_BYTES: i64 = 16;

/// And so does one of exactly this many elements, however narrow, as between pixels.
const NARROW_VECTOR_LANES: i64 = 4;

pub fn promote(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|each| !walk::has_loops(&each.body))?;
    (access::revisits_an_array(&original.body)
        && !walk::any_stmt(&original.body, &access::may_stop))
    .then_some(())?;
    let range = Counted::of(&rewriter.facts, original)?;
    let effects = Effects::of_stmt(rewriter.kernel, stmt);
    let references = walk::references(&original.body);
    (references.len() <= MAX_REFERENCES).then_some(())?;
    let mut stored: Vec<&Place> = Vec::new();
    for &(place, _) in references.iter().filter(|(_, stores)| *stores) {
        stored.extend((!stored.contains(&place)).then_some(place));
    }

    let (mut block, mut for_loop) = (Vec::new(), original.clone());
    for &store in &stored {
        let is_alone = stored.iter().all(|&other| other == store || walk::are_apart(other, store));
        let is_fixed = |index: &Expr| {
            let rest = edit::substituted(index, original.var, &Expr::int(0));
            effects.is_invariant(&rest) && rewriter.facts.is_stable(&rest) && !rest.can_fail()
        };
        let is_proven = references
            .iter()
            .all(|(place, stores)| !stores || *place != store || place.is_in_bounds());
        if !(is_alone && is_proven && store.indices().all(is_fixed)) {
            continue;
        }
        let bytes = rewriter.kernel.layout(store).element.size() as i64;
        let (reach, spares_vectors) = match original.hints.vectorize {
            Vectorize::Always { .. } => (1, false),
            _ if rewriter.is_eager() || !rewriter.may_vectorize(original) => (MAX_DISTANCE, false),
            _ => ((MAX_DISTANCE - 1).min((VECTOR_BYTES - 1) / bytes), range.step == 1),
        };
        let mut loads: Vec<(&Place, i64)> = (references.iter())
            .filter(|(place, stores)| !stores && place.is_in_bounds())
            .filter_map(|&(place, _)| {
                Some((place, distance(&rewriter.facts, store, place, original.var, range.step)?))
            })
            .filter(|(_, distance)| (1..=reach).contains(distance))
            .collect();
        let Some(nearest) = loads.iter().map(|(_, distance)| *distance).min() else { continue };
        if spares_vectors
            && (nearest * bytes == NARROW_VECTOR_BYTES || nearest == NARROW_VECTOR_LANES)
        {
            continue;
        }
        // Both ends of the window exist in the first iteration, so all of it does.
        let mut exists = |place| match tests_its_index(original) {
            true => access::certain_access(&original.body, place).is_some_and(Place::is_in_bounds),
            false => always_exists(rewriter, original, place),
        };
        let is_always_stored = walk::always_stores(&original.body, store);
        if !(is_always_stored || !tests_its_index(original) && exists(store)) {
            continue;
        }
        let certain = loads.iter().filter(|(place, _)| exists(place));
        let Some(&(furthest, length)) = certain.max_by_key(|(_, distance)| *distance) else {
            continue;
        };
        loads.retain(|(_, distance)| *distance <= length);
        rewriter.assume_unwritten(store.array, &effects);
        let text = format!(
            "`{}` was stored {length} {} earlier, and comes from a variable",
            rewriter.quote(furthest),
            if length == 1 { "iteration" } else { "iterations" }
        );
        rewriter.remark(stmt.span, "promote", text);
        carry(rewriter, &mut block, &mut for_loop, &range, store, &loads, stmt.span);
    }
    block.first()?;
    block.push(build::for_stmt(for_loop, stmt.span));
    Some(vec![build::if_then(range.runs(), block, stmt.span)])
}

/// Whether `place` is in bounds in every iteration, even in one that does not get to it.
fn always_exists(rewriter: &mut Rewriter, for_loop: &For, place: &Place) -> bool {
    access::certain_access(&for_loop.body, place).is_some_and(Place::is_in_bounds)
        || rewriter.within(for_loop, |it| access::is_proven(it.kernel, &it.facts, place))
}

/// Whether the body tests its own variable. Then a conditional reference may never meet the store,
/// as in `if i % 2 == 0 { a[i] = a[i - 1]; }`, and a variable would tie the iterations together.
fn tests_its_index(for_loop: &For) -> bool {
    let mut found = false;
    walk_exprs(&for_loop.body, &mut |expr| {
        found |= matches!(expr.kind, ExprKind::Compare(..))
            && expr.reads_var(for_loop.var)
            && !expr.reads_memory();
    });
    found
}

/// How many iterations earlier `store` wrote what `load` reads.
fn distance(facts: &Facts, store: &Place, load: &Place, var: VarId, step: i64) -> Option<i64> {
    ((store.array, &store.fields) == (load.array, &load.fields)).then_some(())?;
    let mut distance = None;
    for (stored, loaded) in store.indices().zip(load.indices()) {
        (!loaded.reads_memory() && !loaded.can_fail()).then_some(())?;
        let stored = facts.affine(stored);
        let stride = i32::try_from(stored.split(var)?.0.checked_mul(step)?).ok()?;
        let gap = (stored - &facts.affine(loaded)).as_constant()?;
        let trips = gap.checked_div(stride.into()).unwrap_or(0);
        (trips * i64::from(stride) == gap
            && (stride == 0 || *distance.get_or_insert(trips) == trips))
            .then_some(())?;
    }
    distance
}

fn carry(
    rewriter: &mut Rewriter,
    before: &mut Block,
    for_loop: &mut For,
    range: &Counted,
    store: &Place,
    loads: &[(&Place, i64)],
    origin: Span,
) {
    let kernel = &mut *rewriter.kernel;
    // Each variable is named for the reference that it stands for, which is how it is explained.
    let name_at = |kernel: &Kernel, distance: i64| {
        if let Some((load, _)) = loads.iter().find(|(_, own)| *own == distance) {
            return rewriter.context.written.quote(kernel, load);
        }
        let (mut place, then) =
            (store.clone(), plus(kernel.read(for_loop.var), -distance * range.step));
        for index in place.indices_mut().filter(|index| index.reads_var(for_loop.var)) {
            *index =
                rewriter.facts.affine(&edit::substituted(index, for_loop.var, &then)).to_expr();
        }
        print::place(kernel, &place)
    };
    let ty = kernel.layout(store).element.as_scalar().expect("a place is a scalar");
    let mut body = Vec::new();
    let may_stay = !walk::always_stores(&for_loop.body, store);
    let initial = match may_stay {
        true => Expr::load(store.clone(), ty),
        false => Expr::constant(Value::zero(ty)).at(store.span),
    };
    let name = name_at(kernel, 0);
    let mut window = vec![build::declare(kernel, &mut body, &name, true, initial)];
    for distance in 1..=loads.iter().map(|(_, distance)| *distance).max().unwrap_or(0) {
        let then = plus(range.first.clone(), -distance * range.step);
        let mut earlier = store.clone();
        earlier.span =
            loads.iter().find(|(_, own)| *own >= distance).map_or(origin, |(load, _)| load.span);
        earlier
            .indices_mut()
            .for_each(|index| *index = edit::substituted(index, for_loop.var, &then));
        let name = name_at(kernel, distance);
        window.push(build::declare(kernel, before, &name, true, Expr::load(earlier, ty)));
    }
    window.iter().for_each(|&var| kernel.vars[var].element_of = Some(store.array));
    walk_exprs_mut(&mut for_loop.body, &mut |expr| {
        if let ExprKind::Load(place) = &expr.kind
            && let Some(&(_, distance)) = loads.iter().find(|(load, _)| **load == **place)
        {
            *expr = kernel.read(window[distance as usize]).at(expr.span);
        }
    });
    body.extend(through_variable(
        std::mem::take(&mut for_loop.body),
        store,
        &kernel.read(window[0]),
        may_stay,
    ));
    for pair in window.windows(2).rev() {
        body.push(build::assign(pair[1], kernel.read(pair[0]), origin));
    }
    for_loop.body = body;
}

/// Makes each store to `place` set `now` too, and the loads that follow one read that.
fn through_variable(block: Block, place: &Place, now: &Expr, mut is_set: bool) -> Block {
    let mut result = Vec::new();
    for mut stmt in block {
        stmt.for_each_expr_mut(|expr| {
            expr.walk_mut(&mut |part| {
                if is_set && matches!(&part.kind, ExprKind::Load(own) if **own == *place) {
                    *part = now.clone().at(part.span);
                }
            })
        });
        for inner in stmt.blocks_mut() {
            *inner = through_variable(std::mem::take(inner), place, now, is_set);
        }
        if let StmtKind::Store(own, value) = &mut stmt.kind
            && own == place
        {
            let var = now.as_var().expect("it reads the variable");
            result.push(build::assign(var, std::mem::replace(value, now.clone()), stmt.span));
        }
        is_set |= walk::always_stores(std::slice::from_ref(&stmt), place);
        result.push(stmt);
    }
    result
}
