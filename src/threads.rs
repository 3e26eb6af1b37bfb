//! Runs one call on several threads.
#![expect(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use smallvec::SmallVec;
use stripmine_ir::loops::{self, MAX_EXTENT};
use stripmine_ir::vector::Convention;
use stripmine_ir::{Fault, FaultSite};
use stripmine_jit::Code;
use stripmine_passes::Options;

use crate::plan::Plan;
use crate::{Diagnostics, Error};

/// A long range is cut at multiples of this, so that no vector or register tile is cut.
const GRAIN: u64 = 48;

/// The ranges for each thread, in a phase whose iterations differ in length.
const UNEVEN_RANGES: u64 = 8;

/// The two slots at the end of a frame, for the values of a fault.
const FAULT_SLOTS: usize = 2;

/// More threads than this are never started, whatever was asked for.
const MAX_THREADS: usize = 1024;

type Frame = SmallVec<[u64; 24]>;

/// The code of a [`Division`](stripmine_passes::Division), and the threads that run it.
pub(crate) struct Team {
    survey: Code,
    part: Code,
    faults: Vec<FaultSite>,
    is_uneven: Vec<bool>,
    threads: usize,
    /// All but the calling thread, started by the first call that is large enough.
    helpers: OnceLock<Option<Helpers>>,
}

/// A pool, and the process that has its threads. A child that was forked from it has none.
struct Helpers {
    pool: ThreadPool,
    process: u32,
}

impl Team {
    /// Gives `None` if the plan is for one thread.
    pub fn new(plan: &mut Plan) -> Result<Option<Team>, Error> {
        let Some(division) = &plan.optimized.division else { return Ok(None) };
        let start = std::time::Instant::now();
        let compile = |kernel: &loops::Kernel, options: &Options| -> Result<_, Error> {
            let optimized = stripmine_passes::optimize(kernel, options)
                .map_err(|errors| Diagnostics::new(&plan.source, errors))?;
            let module = stripmine_passes::lower(&optimized, Convention::Frame).module;
            let code = Code::new(&module, &plan.target);
            Ok((code.map_err(|error| Error::Codegen(error.to_string()))?, module.faults))
        };
        let alone = Options { threads: 1, keep_snapshots: false, ..division.options.clone() };
        let (part, faults) = compile(&division.part, &alone)?;
        let (survey, _) =
            compile(&division.survey, &Options { passes: Some(Vec::new()), ..alone })?;
        let (is_uneven, threads) =
            (division.is_uneven.clone(), division.options.threads.min(MAX_THREADS));
        plan.compile_time += start.elapsed();
        Ok(Some(Team { survey, part, faults, is_uneven, threads, helpers: OnceLock::new() }))
    }

    /// Runs the call, or does nothing and gives `None` if it is one for a single thread.
    ///
    /// # Safety
    ///
    /// `inputs` are the parameters and sizes of a frame that is valid for the kernel.
    pub unsafe fn run(&self, inputs: &[u64]) -> Option<Result<(), Fault>> {
        let phases = self.is_uneven.len();
        let mut frame = Frame::from_slice(inputs);
        frame.resize(inputs.len() + phases + FAULT_SLOTS, 0);
        // SAFETY: the survey takes the same inputs, and the frame has room for its results.
        let status = unsafe { self.survey.call(frame.as_mut_ptr()) };
        let counts = &frame[inputs.len()..][..phases];
        (status == 0 && counts.iter().any(|&count| count > 0)).then_some(())?;
        let start = || {
            let pool = ThreadPoolBuilder::new().num_threads(self.threads - 1).build().ok()?;
            Some(Helpers { pool, process: std::process::id() })
        };
        let helpers = self.helpers.get_or_init(start).as_ref();
        let helpers = &helpers.filter(|helpers| helpers.process == std::process::id())?.pool;
        // SAFETY: the caller vouches for the inputs, and the survey found each count for them.
        let run = |(phase, &count)| unsafe { self.run_phase(helpers, inputs, phase, count) };
        Some(counts.iter().enumerate().try_for_each(run))
    }

    /// Shares out `count` iterations. After a fault, no thread starts another range.
    unsafe fn run_phase(
        &self,
        helpers: &ThreadPool,
        inputs: &[u64],
        phase: usize,
        count: u64,
    ) -> Result<(), Fault> {
        if count == 0 {
            // SAFETY: the caller vouches for the inputs.
            return unsafe { self.run_range(inputs, phase, 0, MAX_EXTENT as u64) };
        }
        let ranges = self.threads as u64 * if self.is_uneven[phase] { UNEVEN_RANGES } else { 1 };
        let mut length = count.div_ceil(ranges);
        if length >= 16 * GRAIN {
            length = length.next_multiple_of(GRAIN);
        }
        let (next, stopped, outcome) =
            (AtomicU64::new(0), AtomicBool::new(false), Mutex::new(Ok(())));
        let work = || {
            while !stopped.load(Relaxed)
                && let from = next.fetch_add(length, Relaxed)
                && from < count
            {
                // SAFETY: the caller vouches for the inputs, and the survey has found that no range
                // writes what another touches.
                let ran = unsafe { self.run_range(inputs, phase, from, count.min(from + length)) };
                if ran.is_err() {
                    stopped.store(true, Relaxed);
                    *outcome.lock().unwrap_or_else(PoisonError::into_inner) = ran;
                }
            }
        };
        helpers.in_place_scope(|scope| {
            (1..count.div_ceil(length).min(self.threads as u64))
                .for_each(|_| scope.spawn(|_| work()));
            work();
        });
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    unsafe fn run_range(
        &self,
        inputs: &[u64],
        phase: usize,
        from: u64,
        to: u64,
    ) -> Result<(), Fault> {
        let mut frame = Frame::from_slice(inputs);
        let end = inputs.len() + 2 * self.is_uneven.len();
        frame.resize(end + FAULT_SLOTS, 0);
        frame[inputs.len() + 2 * phase..][..2].copy_from_slice(&[from, to]);
        // SAFETY: a part takes the same inputs and then these sizes, none of which is an extent.
        match unsafe { self.part.call(frame.as_mut_ptr()) } {
            0 => Ok(()),
            status => {
                let site = self.faults[status as usize - 1].clone();
                Err(Fault { site, values: [frame[end] as i64, frame[end + 1] as i64] })
            }
        }
    }
}
