//! Decides whether a nest is replaced, and compiles its kernel if so.

use stripmine_frontend::c::nests::{Departure, Nest, Output};
use stripmine_ir::loops::{ArrayId, Expr, Kernel};
use stripmine_ir::target::Arch;
use stripmine_ir::vector::{Callee, Convention, Module, Op};
use stripmine_passes::embedded::{Gain, LEAST_GAIN, Rival};
use stripmine_passes::{AccessMode, LoopReport, Lowered, Optimized, Options, lower_fast, optimize};

use super::compiler::Compiler;
use super::extents::{self, Rows};
use super::threshold::Loops;
use super::{call, quotients, radicands};

/// [`LEAST_GAIN`] for code that reaches memory lane by lane, whose price is least certain.
const LEAST_GAIN_BY_LANES: f32 = 3.0;

pub struct Replacement {
    pub nest: Nest,
    pub arch: Arch,
    pub rows: Vec<Rows>,
    /// The conditions, in C, under which the kernel is called.
    pub tests: Vec<String>,
    /// One for each target of the compiler.
    pub modules: Vec<Module>,
    /// What the report says of it.
    pub reason: String,
}

impl Replacement {
    /// Fails with the reason for leaving the nest to the compiler.
    pub fn new(mut nest: Nest, compiler: &Compiler) -> Result<Replacement, String> {
        let outputs = &nest.interface.outputs;
        let has_exits = outputs.iter().any(|it| matches!(it, Output::Exit(_)));
        let starts_again =
            |it: &Output| matches!(it, Output::Exit(all) if all.contains(&Departure::Unknown));
        if outputs.iter().any(starts_again) && stores(&nest.kernel) {
            return Err(
                "it stores, and may then leave by a way that only the loop itself can take"
                    .to_owned(),
            );
        }
        if nest.is_remainder && !compiler.is_eager {
            return Err("it only finishes what a loop with longer steps has left".to_owned());
        }
        // gcc does not vectorize a square root that has to set `errno`.
        let sets_errno = outputs.iter().any(|it| matches!(it, Output::DomainError));
        let rival = Rival {
            vector_bits: if sets_errno { 0 } else { compiler.rival.vector_bits },
            ..compiler.rival
        };

        let options: Vec<Options> = compiler.targets.iter().cloned().map(Options::new).collect();
        quotients::hoist(&mut nest);
        radicands::drop_needless_tests(&mut nest.kernel);
        let (rows, form) = extents::find(&mut nest, &options[0])?;
        let loops = Loops::new(&form);
        if !compiler.is_eager {
            loops.check_size()?;
        }
        let optimized = |kernel: &Kernel, options: &Options| {
            optimize(kernel, options).map_err(|errors| errors[0].message.clone())
        };
        let first = optimized(&nest.kernel, &options[0])?;
        let gain = first.gain_over(rival);
        let lowered = lower(first, (!compiler.is_eager).then_some(rival))?;
        let gain = match gain {
            _ if compiler.is_eager => None,
            Some(Gain::Wavefront) => gain,
            Some(_) if most_lanes(&lowered.loops) * 64 < options[0].target.vector_bits => {
                return Err("its lanes would not fill a vector".to_owned());
            }
            // The loops inside it can gain as much, wherever the rows lie.
            Some(Gain::Lanes(_) | Gain::Width(_)) if !nest.interface.matrices.is_empty() => {
                return Err("it has an array of pointers, and would keep its order".to_owned());
            }
            // Such a loop is seldom long, and the code around it is often hot.
            Some(Gain::Width(_)) if has_exits => {
                return Err("it leaves early, and has little to gain".to_owned());
            }
            Some(Gain::Lanes(gain) | Gain::Width(gain)) if gain < least_gain(&lowered.loops) => {
                return Err(format!("a kernel would be only about {gain:.1} times as fast"));
            }
            Some(gain) => Some(gain),
            None => return Err(why_no_gain(&lowered.loops)),
        };
        let tests = loops.tests(&nest.interface, gain, &lowered.loops)?;
        let reason = describe(gain, &lowered.loops);
        let arch = options[0].target.arch;
        let mut replacement =
            Replacement { arch, rows, tests, modules: vec![lowered.module], reason, nest };
        call::check(&replacement)?;
        for options in &options[1..] {
            let wider = optimized(&replacement.nest.kernel, options)?;
            replacement.modules.push(lower(wider, (!compiler.is_eager).then_some(rival))?.module);
        }
        Ok(replacement)
    }
}

/// Fails if the code might run out of memory after a store, when the loop could not start again.
fn lower(mut optimized: Optimized, rival: Option<Rival>) -> Result<Lowered, String> {
    rival.into_iter().for_each(|rival| optimized.decline_small_sizes(rival));
    let late = optimized.allocate_before_storing();
    let lowered = lower_fast(&optimized, Convention::C);
    let mut operations = lowered.module.functions.values().flat_map(|it| it.insts.values());
    let zeroes_on_heap = operations.any(|it| matches!(it.op, Op::Call(Callee::Calloc, _)));
    let varies = |extent: &Expr| extent.as_const().is_none();
    let may_be_on_heap = |&&array: &&ArrayId| {
        zeroes_on_heap || optimized.fast.arrays[array].shape.iter().any(varies)
    };
    match late.iter().find(may_be_on_heap) {
        Some(&array) => {
            Err(format!("it would take `{}` from the heap", optimized.fast.arrays[array].name))
        }
        None => Ok(lowered),
    }
}

/// Whether a call may leave a trace in the caller's memory.
pub fn stores(kernel: &Kernel) -> bool {
    kernel.array_params().any(|array| kernel.arrays[array].is_writable())
}

fn most_lanes(loops: &[LoopReport]) -> u32 {
    loops.iter().filter_map(|it| Some(it.vector.as_ref()?.lanes)).max().unwrap_or(0)
}

fn least_gain(loops: &[LoopReport]) -> f32 {
    use AccessMode::{Gather, Scatter, Strided};
    let mut accesses = loops.iter().flat_map(|it| &it.accesses);
    match accesses.any(|it| matches!(it.mode, Gather | Scatter | Strided)) {
        true => LEAST_GAIN_BY_LANES,
        false => LEAST_GAIN,
    }
}

fn why_no_gain(loops: &[LoopReport]) -> String {
    let deepest = loops.iter().max_by_key(|it| it.depth).and_then(|it| it.reason.clone());
    match deepest.filter(|_| loops.iter().all(|it| it.vector.is_none())) {
        Some(reason) => format!("it would stay scalar: {reason}"),
        None => "the compiler vectorizes it as well".to_owned(),
    }
}

fn describe(gain: Option<Gain>, loops: &[LoopReport]) -> String {
    let lanes = most_lanes(loops);
    match gain {
        None => "`STRIPMINE_EAGER` is set".to_owned(),
        Some(Gain::Schedule) => format!("{lanes} lanes, in another order"),
        Some(Gain::Wavefront) => "several rows at once, as a wavefront".to_owned(),
        Some(Gain::Lanes(_)) => format!("{lanes} lanes, where the compiler would have none"),
        Some(Gain::Width(_)) => {
            format!("{lanes} lanes, more to an instruction than the compiler's")
        }
    }
}
