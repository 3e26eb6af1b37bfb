//! Fuses array expressions: computes the elements of a temporary where they are read.
//!
//! ```text
//! let mut t: f64[n];
//! for i in 0..n { t[i] = x[i] * 2; }
//! for k in 0..n { let v = t[k]; y[k] = v + 1; }    →    for k in 0..n { let v = x[k] * 2; y[k] = v + 1; }
//! ```
//!
//! A temporary stays if that would repeat much work, or if what it reads is written meanwhile. The
//! first round takes those whose elements are read about once. The second takes those that are
//! broadcast: each moves to the outermost loop that decides its element, as a row's sum does.

use std::slice::from_ref;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{
    ArrayId, Block, Expr, ExprKind, Place, Relation, Stmt, StmtKind, Storage, VarId, build, edit,
    fold, walk, walk_exprs, walk_exprs_mut, walk_stmts,
};
use stripmine_passes::analysis::{Effects, access};

use super::{Draft, in_place, precedes};

/// The scalar instructions that may be repeated for each element to save a store and a load.
const MOST_REPEATED_WEIGHT: usize = 16;
/// Longer subscripts get a name, so that substituting them keeps expressions shallow.
const MAX_SUBSTITUTED_NODES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Fused,
    /// The array has a temporary only in a call in which it overlaps the one that is assigned.
    FusedUnlessOverlapping,
    /// It is returned, written, or reached through another view.
    Needed,
    /// Its elements are read several times, and are too costly to compute again.
    Reused,
    /// What it is computed from changes before it has been read.
    Overwritten,
}

pub(super) fn run(draft: &mut Draft, body: &mut Block) -> Vec<(ArrayId, Fate)> {
    let mut fuser = Fuser { draft, fates: FxHashMap::default() };
    fuser.block(body);
    fuser.fates.into_iter().collect()
}

struct Fuser<'a> {
    draft: &'a mut Draft,
    fates: FxHashMap<ArrayId, Fate>,
}

/// The nest that fills a temporary.
struct Producer {
    array: ArrayId,
    counters: Vec<VarId>,
    /// One iteration. It ends with a store to each field of the element.
    body: Block,
}

/// The value of each field of an element, by its path.
type Fields = Vec<(Vec<usize>, Expr)>;

/// How the rest of its block reads a temporary.
#[derive(Default)]
struct Uses {
    /// Loads of one element in one block count once.
    count: usize,
    /// All loads, which is less than all mentions if it is written or used in another way.
    loads: usize,
    /// Whether an element may be read by many iterations.
    is_repeated: bool,
    is_in_written_loop: bool,
    is_certain: bool,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block) {
        block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| self.block(inner));
        // Fusing one temporary may bring together the loads of an earlier one.
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut at = 0;
            while at < block.len() {
                let fused = self.fuse(block, at, false);
                (changed, at) = (changed || fused, at + usize::from(!fused));
            }
        }
        (0..block.len()).rev().for_each(|at| _ = self.fuse(block, at, true));
    }

    /// Removes the temporary that `block[at]` declares, if it is one and that is possible.
    fn fuse(&mut self, block: &mut Block, at: usize, takes_broadcasts: bool) -> bool {
        let StmtKind::Alloc { array, .. } = block[at].kind else { return false };
        let Some(&may_fail) = self.draft.temporaries.get(&array) else {
            self.fates.extend((!self.is_view(array)).then_some((array, Fate::Needed)));
            return false;
        };
        let fate = self.try_to_fuse(block, at, array, may_fail, takes_broadcasts);
        self.fates.insert(array, fate);
        matches!(fate, Fate::Fused | Fate::FusedUnlessOverlapping)
    }

    fn try_to_fuse(
        &mut self,
        block: &mut Block,
        at: usize,
        array: ArrayId,
        may_fail: bool,
        takes_broadcasts: bool,
    ) -> Fate {
        let Some(producer) = self.producer(array, &block[at..]) else { return Fate::Needed };
        let rest = &block[at + 2..];
        let end = rest.iter().rposition(|stmt| mentions(from_ref(stmt), array) > 0);
        let users = &rest[..end.map_or(0, |last| last + 1)];
        let mut uses = self.uses(array, users);
        if uses.loads != mentions(users, array) || may_fail && !uses.is_certain {
            return Fate::Needed;
        }
        let is_cheap = !walk::has_loops(&producer.body)
            && uses.count.saturating_sub(1) * access::block_weight(&producer.body)
                <= MOST_REPEATED_WEIGHT;
        let is_broadcast = takes_broadcasts && !uses.is_in_written_loop;
        if uses.count > 1 && !is_cheap || uses.is_repeated && !is_broadcast {
            return Fate::Reused;
        }
        let mut fused = users.to_vec();
        if uses.is_repeated && !producer.only_moves() {
            hoist_loads(&mut fused, array);
            uses = self.uses(array, &fused);
            if uses.is_repeated {
                return Fate::Reused;
            }
        }

        let Some(doubts) = self.hazards(&producer, users) else { return Fate::Overwritten };
        self.inline(&producer, &mut fused);
        if let Some(last) = fused.last_mut().filter(|it| self.is_assignment(it))
            && writes(from_ref(last)).iter().any(|it| reads(&producer.body).contains(it))
            && in_place::order(last).is_none()
        {
            return Fate::Overwritten;
        }
        let replaced = at..at + 2 + users.len();
        let Some(apart) = build::conjunction(doubts) else {
            block.splice(replaced, fused);
            return Fate::Fused;
        };
        let plain = [&block[at..at + 2], &block[replaced.end - 1..replaced.end]].concat();
        let fast = fused.split_off(fused.len() - 1);
        fused.push(build::versioned(&mut self.draft.kernel, apart, fast, &plain));
        block.splice(replaced, fused);
        Fate::FusedUnlessOverlapping
    }

    /// That of the temporary which `block` starts by declaring.
    fn producer(&self, array: ArrayId, block: &[Stmt]) -> Option<Producer> {
        let (mut counters, mut body) = (Vec::new(), block.get(1..2)?);
        for _ in &self.draft.kernel.arrays[array].shape {
            let [Stmt { kind: StmtKind::For(each), .. }] = body else { return None };
            counters.push(each.var);
            body = &each.body;
        }
        let is_own = |written: &ArrayId| *written == array || walk::allocates(body, *written);
        (!self.draft.needs_host(&block[..2]) && writes(body).iter().all(is_own)).then(|| Producer {
            array,
            counters,
            body: body.to_vec(),
        })
    }

    fn uses(&self, array: ArrayId, block: &[Stmt]) -> Uses {
        let mut uses = Uses::default();
        self.find_uses(array, block, &mut Vec::new(), &mut uses);
        uses
    }

    fn find_uses<'s>(
        &self,
        array: ArrayId,
        block: &'s [Stmt],
        around: &mut Vec<&'s Stmt>,
        uses: &mut Uses,
    ) {
        let mut seen: Vec<&Place> = Vec::new();
        for stmt in block {
            if let Some((_, place)) = load_of(stmt, array) {
                uses.loads += 1;
                uses.count += usize::from(!seen.iter().any(|it| it.indices().eq(place.indices())));
                uses.is_repeated |= !moves_with_every_loop(place, around);
                uses.is_in_written_loop |= around
                    .iter()
                    .any(|it| it.is_loop() && self.draft.written_loops.contains(&it.span));
                uses.is_certain |= around.iter().all(|it| {
                    it.as_for().is_some() && !self.draft.written_loops.contains(&it.span)
                });
                seen.push(place);
            }
            around.push(stmt);
            stmt.blocks().for_each(|inner| self.find_uses(array, inner, around, uses));
            around.pop();
        }
    }

    fn is_assignment(&self, stmt: &Stmt) -> bool {
        stmt.label().is_some_and(|label| self.draft.assignments.contains(&label))
    }

    /// What must be tested at run time for the `users` to leave alone all that the producer reads,
    /// or `None` if they do not. An assignment that ends them may write an array that it reads.
    fn hazards(&mut self, producer: &Producer, users: &[Stmt]) -> Option<Vec<Expr>> {
        let read_vars = Effects::of(&self.draft.kernel, &producer.body).vars_read;
        walk::assigned_vars(users).iter().all(|var| !read_vars.contains(var)).then_some(())?;
        let calls = walk::any_stmt(users, &|stmt| matches!(stmt.kind, StmtKind::Call(..)));
        let assigns = users.last().is_some_and(|last| self.is_assignment(last));
        let (before, assignment) = users.split_at(users.len() - usize::from(assigns));
        let mut doubts = Vec::new();
        for source in reads(&producer.body) {
            // A call may move the memory of a list.
            (!calls || !self.is_view(source)).then_some(())?;
            for target in writes(before) {
                (self.may_overlap(source, target) == Some(false)).then_some(())?;
            }
            for target in writes(assignment) {
                match self.may_overlap(source, target) {
                    _ if source == target => (!self.draft.overlaps_itself).then_some(())?,
                    Some(overlaps) => (!overlaps).then_some(())?,
                    None => doubts.push([source, target]),
                }
            }
        }
        let is_only_user = mentions(before, producer.array) == 0;
        (doubts.is_empty() || is_only_user && !self.draft.needs_host(assignment)).then_some(())?;
        let test = |pair: [ArrayId; 2]| {
            let [a, b] =
                pair.map(|array| Place::new(array, [], self.draft.kernel.arrays[array].span));
            Expr::relation(Relation::Disjoint, a, b)
        };
        Some(doubts.into_iter().map(test).collect())
    }

    fn is_view(&self, array: ArrayId) -> bool {
        matches!(self.draft.kernel.arrays[array].storage, Storage::View { .. })
    }

    /// `None` if only the run can tell.
    fn may_overlap(&mut self, a: ArrayId, b: ArrayId) -> Option<bool> {
        let may_lead_to = |view: ArrayId, array: ArrayId| {
            let has_address = self.draft.addresses.contains_key(&array) && precedes(array, view);
            self.is_view(view) && (self.draft.kernel.arrays[array].may_be_shared() || has_address)
        };
        if a != b && (may_lead_to(a, b) || may_lead_to(b, a)) {
            return None;
        }
        let Draft { kernel, words, guards, .. } = self.draft;
        let are_params = kernel.arrays[a].is_param() && kernel.arrays[b].is_param();
        Some(a == b || are_params && !guards.are_disjoint(kernel, words, [a, b]))
    }

    fn inline(&mut self, producer: &Producer, block: &mut Block) {
        // The elements that this block has computed.
        let mut known: Vec<(Place, Fields)> = Vec::new();
        for mut stmt in std::mem::take(block) {
            stmt.blocks_mut().for_each(|inner| self.inline(producer, inner));
            if let Some((var, place)) = load_of(&stmt, producer.array) {
                let at = known.iter().position(|it| it.0.indices().eq(place.indices()));
                let at = at.unwrap_or_else(|| {
                    known.push((place.clone(), self.compute(producer, place, block)));
                    known.len() - 1
                });
                let field = known[at].1.iter().find(|field| field.0 == place.fields);
                stmt.kind = StmtKind::Let(var, field.expect("each field is stored").1.clone());
            }
            block.push(stmt);
        }
    }

    /// Adds one iteration of the producer to `block`, and gives the value of each field.
    fn compute(&mut self, producer: &Producer, element: &Place, block: &mut Block) -> Fields {
        let kernel = &mut self.draft.kernel;
        let mut body = kernel.duplicate(&producer.body);
        for (&counter, index) in producer.counters.iter().zip(element.indices()) {
            let is_short = walk::expr_size(index) <= MAX_SUBSTITUTED_NODES;
            let index = if is_short {
                index.clone()
            } else {
                let var = build::declare(kernel, block, "index", false, index.clone());
                kernel.read(var)
            };
            edit::substitute(&mut body, counter, &index);
        }
        walk_exprs_mut(&mut body, &mut |expr| _ = fold(expr).map(|simpler| *expr = simpler));
        let mut fields = Vec::new();
        for stmt in body {
            match stmt.kind {
                StmtKind::Store(place, value) if place.array == producer.array => {
                    let var = build::declare(kernel, block, "element", false, value);
                    fields.push((place.fields, kernel.read(var)));
                }
                _ => block.push(stmt),
            }
        }
        fields
    }
}

impl Producer {
    /// Whether an element costs no more than a load would: it is a constant, a counter or a copy.
    fn only_moves(&self) -> bool {
        let (mut loads, mut computes) = (0, walk::has_loops(&self.body));
        walk_exprs(&self.body, &mut |expr| match &expr.kind {
            ExprKind::Const(_) | ExprKind::Var(_) | ExprKind::Cast(_) => {}
            ExprKind::Load(place) => {
                loads += usize::from(place.fields.last().is_none_or(|&it| it == 0))
            }
            _ => computes |= expr.ty.is_float() || access::weight(expr) > MOST_REPEATED_WEIGHT / 2,
        });
        loads <= 1 && !computes
    }
}

/// The variable and the place of `let v = array[…];`.
fn load_of(stmt: &Stmt, array: ArrayId) -> Option<(VarId, &Place)> {
    let StmtKind::Let(var, Expr { kind: ExprKind::Load(place), .. }) = &stmt.kind else {
        return None;
    };
    (place.array == array).then_some((*var, place))
}

fn mentions(block: &[Stmt], array: ArrayId) -> usize {
    let references = walk::references(block).into_iter();
    references.filter(|(place, _)| place.array == array).count()
        + usize::from(walk::is_related(block, array))
}

fn reads(block: &[Stmt]) -> Vec<ArrayId> {
    arrays(block, false)
}

fn writes(block: &[Stmt]) -> Vec<ArrayId> {
    arrays(block, true)
}

fn arrays(block: &[Stmt], stored: bool) -> Vec<ArrayId> {
    let mut arrays = Vec::new();
    walk::walk_places(block, &mut |place, stores| {
        if stores == stored && !arrays.contains(&place.array) {
            arrays.push(place.array);
        }
    });
    arrays
}

/// Whether each of the loops `around` a load has a subscript to itself.
fn moves_with_every_loop(place: &Place, around: &[&Stmt]) -> bool {
    let counters: Option<Vec<VarId>> = around
        .iter()
        .filter(|it| it.is_loop())
        .map(|it| it.as_for().map(|each| each.var))
        .collect();
    let is_own = |index: &Expr, counter: VarId, all: &[VarId]| {
        index.reads_var(counter) && all.iter().all(|&it| it == counter || !index.reads_var(it))
    };
    counters.is_some_and(|all| {
        all.iter().all(|&it| place.indices().any(|index| is_own(index, it, &all)))
    })
}

/// Moves each load of `array` out of the loops that do not change its element.
fn hoist_loads(block: &mut Block, array: ArrayId) {
    edit::rewrite(block, &mut |mut stmt, block| {
        let mut declared = Vec::new();
        walk_stmts(from_ref(&stmt), &mut |inner| declared.extend(inner.declared_var()));
        if let StmtKind::For(each) = &mut stmt.kind {
            let is_fixed = |index: &Expr| walk::reads_only(index, |var| !declared.contains(&var));
            let is_invariant = |inner: &mut Stmt| {
                load_of(inner, array).is_some_and(|(_, place)| place.indices().all(is_fixed))
            };
            block.extend(each.body.extract_if(.., is_invariant));
        }
        block.push(stmt);
    });
}
