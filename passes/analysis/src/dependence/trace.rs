//! Witnesses from runs of the kernel at small sizes, for loops that the integer sets cannot describe.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::interpret::{self, Argument, Event, Iteration, Location, Observer};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Param, Place, StmtKind, VarId, walk};
use stripmine_ir::{Element, Scalar, Value};

use super::region::{ReferenceId, Region};
use super::{Dependence, Witness};

/// The values that are tried for all the inputs at once, after those that the sets suggest.
const TRIAL_VALUES: [i64; 6] = [2, 3, 4, 8, 16, 64];
/// The statements of one run, and its bytes of arguments.
const MOST_STEPS: usize = 4000;
const MOST_BYTES: usize = 1 << 20;
/// The earlier accesses to an element that each access is paired with.
const MOST_PAIRS: usize = 32;

/// The two references, and the level.
type Key = (ReferenceId, ReferenceId, usize);
type Inputs = Vec<(VarId, i64)>;

/// The runs so far, by their inputs and the value of every element.
#[derive(Default)]
pub(super) struct Traces(FxHashMap<(Inputs, i64), FxHashMap<Key, Witness>>);

impl Traces {
    /// The first instance of `dependence` in a run with the `suggested` inputs, or in another small one.
    pub fn witness(
        &mut self,
        region: &Region,
        dependence: &Dependence,
        suggested: &Inputs,
    ) -> Option<Witness> {
        let kernel = region.kernel;
        let integers =
            || kernel.scalar_inputs().filter(|&input| kernel.vars[input].ty.is_integer());
        let given = |input| suggested.iter().find(|it| it.0 == input).map_or(1, |it| it.1);
        let trials = TRIAL_VALUES.iter().flat_map(|&value| {
            // The sizes may have to exceed what the parameters reach, and the first size the others.
            let large = value * value;
            [[value; 3], [large, large, value], [value, value, 1], [4 * value, value, value]].map(
                |values| {
                    let rank = |input| {
                        kernel
                            .sizes
                            .iter()
                            .position(|&size| size == input)
                            .map_or(2, |at| at.min(1))
                    };
                    integers().map(|input| (input, values[rank(input)])).collect::<Inputs>()
                },
            )
        });
        let first: Inputs = integers().map(|input| (input, given(input))).collect();
        let mut runs = [first].into_iter().chain(trials).flat_map(|it| [(it.clone(), 0), (it, 1)]);
        runs.find_map(|run| {
            let seen =
                self.0.entry(run).or_insert_with_key(|(inputs, fill)| trace(region, inputs, *fill));
            seen.get(&(dependence.from, dependence.to, dependence.level)).cloned()
        })
    }
}

fn trace(region: &Region, inputs: &Inputs, fill: i64) -> FxHashMap<Key, Witness> {
    let kernel = region.kernel;
    let value = |&(var, value): &(VarId, i64)| {
        (var, kernel.vars[var].fixed.unwrap_or(Value::integer(kernel.vars[var].ty, value.into())))
    };
    let known: Vec<(VarId, Value)> = inputs.iter().map(value).collect();
    let places =
        region.references.iter().filter_map(|(id, it)| Some((address(it.accessed.place()?), id)));
    let mut tracer = Tracer {
        needs_data: may_branch_on_data(kernel),
        inputs: known.iter().map(|&(var, value)| (var, value.as_i64())).collect(),
        references: places.collect(),
        values: FxHashMap::default(),
        touches: FxHashMap::default(),
        seen: FxHashMap::default(),
        steps: 0,
    };
    if let Some((arguments, mut memory)) =
        call(kernel, &known, fill).filter(|_| !kernel.is_driver())
        && let Some(Err(_)) = interpret::run_observed(kernel, &arguments, &mut memory, &mut tracer)
    {
        return FxHashMap::default();
    }
    tracer.seen
}

/// Whether the elements or the floats of a call may decide which iterations run, or what they touch.
fn may_branch_on_data(kernel: &Kernel) -> bool {
    let is_data = |part: &Expr| part.ty.is_float() || matches!(part.kind, ExprKind::Load(_));
    walk::any_stmt(&kernel.body, &|stmt| match &stmt.kind {
        StmtKind::Let(_, value) | StmtKind::Assign(_, value) if value.ty.is_float() => false,
        StmtKind::Store(..) | StmtKind::Return(_) => false,
        _ => walk::any_own_expr(stmt, is_data),
    })
}

/// The arguments and the memory of a call whose floats and elements are all `fill`.
fn call(kernel: &Kernel, known: &[(VarId, Value)], fill: i64) -> Option<(Vec<Argument>, Vec<u8>)> {
    let filler = |ty: Scalar| match ty.is_float() {
        true => Value::float(ty, fill as f64),
        false => Value::from_bits(ty, fill as u64),
    };
    let (mut arguments, mut memory) = (Vec::new(), Vec::new());
    for input in kernel.inputs() {
        arguments.push(match input {
            Param::Scalar(var) => {
                let given =
                    known.iter().find(|it| it.0 == var).map(|it| it.1).or(kernel.vars[var].fixed);
                Argument::Scalar(given.unwrap_or_else(|| filler(kernel.vars[var].ty)))
            }
            Param::Array(array) => {
                // With strides that are not known to fit, two subscripts might reach one element.
                kernel.arrays[array].strides.is_none().then_some(())?;
                let bytes = kernel.footprint(&Place::new(array, [], kernel.span)).bytes;
                let bytes =
                    usize::try_from(interpret::evaluate(kernel, &bytes, known)?.ok()?.as_i64())
                        .ok()?;
                let start = memory.len();
                memory.resize(Some(start + bytes).filter(|&end| end <= MOST_BYTES)?, 0);
                if let Element::Scalar(ty) = kernel.arrays[array].element {
                    memory[start..]
                        .chunks_exact_mut(ty.bytes() as usize)
                        .for_each(|it| filler(ty).write(it));
                }
                Argument::Array(start)
            }
        });
    }
    Some((arguments, memory))
}

/// The interpreter hands out the very nodes of the kernel, so their addresses tell them apart.
fn address<T>(node: &T) -> usize {
    std::ptr::from_ref(node).addr()
}

struct Tracer {
    needs_data: bool,
    inputs: Inputs,
    references: FxHashMap<usize, ReferenceId>,
    /// The last value of each expression, which is how the subscripts of an access are known.
    values: FxHashMap<usize, Value>,
    touches: FxHashMap<Location, Vec<(ReferenceId, Vec<Iteration>)>>,
    seen: FxHashMap<Key, Witness>,
    steps: usize,
}

impl Observer for Tracer {
    fn may_continue(&mut self) -> bool {
        self.steps += 1;
        self.steps <= MOST_STEPS
    }

    fn evaluated(&mut self, expr: &Expr, value: Value) {
        self.values.insert(address(expr), value);
    }

    fn access(&mut self, event: &Event) {
        let Some((place, &to)) =
            event.place.and_then(|it| Some((it, self.references.get(&address(it))?)))
        else {
            return;
        };
        let touches = self.touches.entry(event.location).or_default();
        for (from, earlier) in touches.iter().rev().take(MOST_PAIRS) {
            let mut common =
                earlier.iter().zip(event.iterations).take_while(|(a, b)| a.label == b.label);
            let level = common.position(|(a, b)| a.count != b.count).map_or(0, |depth| depth + 1);
            let values = |iterations: &[Iteration]| iterations.iter().map(|it| it.value).collect();
            self.seen.entry((*from, to, level)).or_insert_with(|| Witness {
                inputs: self.inputs.clone(),
                from: values(earlier),
                to: values(event.iterations),
                element: place
                    .indices()
                    .filter_map(|it| Some(self.values.get(&address(it))?.as_i64()))
                    .collect(),
                needs_data: self.needs_data,
                is_traced: true,
            });
        }
        touches.push((to, event.iterations.to_vec()));
    }
}
