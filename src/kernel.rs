//! A kernel that can be called.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use stripmine_ir::{Fault, FaultKind, FaultSite};
use stripmine_jit::Code;
use stripmine_passes::DECLINED;

use crate::call::Binding;
use crate::plan::Plan;
use crate::report::{Dependences, Explanation};
use crate::{Arguments, Diagnostics, Error, Prepared, Results, RuntimeError, Signature};

/// A kernel in machine code. Any number of threads may call it at once, and dropping it frees the
/// code.
pub struct Kernel {
    code: Code,
    /// Compiled when a call first fails the guard, or `None` if there was no memory for that.
    fallbacks: OnceLock<Option<Fallbacks>>,
    signature: Signature,
    plan: Plan,
}

struct Fallbacks {
    code: Code,
    /// Those of the fast version, and then their own.
    faults: Vec<FaultSite>,
}

impl Kernel {
    pub(crate) fn new(mut plan: Plan) -> Result<Kernel, Error> {
        let code = plan.timed(Code::new)?;
        Ok(Kernel {
            code,
            fallbacks: OnceLock::new(),
            signature: Signature::new(&plan.kernel),
            plan,
        })
    }

    /// Checks the types and shapes of the arguments, runs the kernel, and drops any results.
    #[inline]
    pub fn run<'a>(&'a self, arguments: impl Arguments<'a>) -> Result<(), Error> {
        Prepared::with(self, arguments, Prepared::run)
    }

    /// Like [`Kernel::run`], and gives the results.
    ///
    /// ```
    /// let peak = stripmine::compile(
    ///     "kernel peak(x: f32[n]) -> (f32, i64) {
    ///          let mut best = -inf;
    ///          let mut at = -1;
    ///          for i in 0..n { if x[i] > best { best = x[i]; at = i; } }
    ///          return (best, at);
    ///      }",
    /// )?;
    /// let (best, at): (f32, i64) = peak.call([&[1.0f32, 4.0, 2.0]])?;
    /// assert_eq!((best, at), (4.0, 1));
    /// # Ok::<(), stripmine::Error>(())
    /// ```
    #[inline]
    pub fn call<'a, R: Results>(&'a self, arguments: impl Arguments<'a>) -> Result<R, Error> {
        Prepared::with(self, arguments, Prepared::call)
    }

    /// Checks the arguments once, for any number of calls.
    #[inline]
    pub fn prepare<'a>(&'a self, arguments: impl Arguments<'a>) -> Result<Prepared<'a>, Error> {
        Prepared::new(self, arguments)
    }

    /// What it takes and gives.
    #[inline]
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// How each nest runs, what limits it, and which changes would speed it up. To find those, it
    /// compiles the kernel several times.
    ///
    /// ```
    /// let sum = stripmine::compile(
    ///     "kernel sum(x: f32[n]) -> f32 {
    ///          let mut total = 0.0;
    ///          for i in 0..n { total += x[i]; }
    ///          return total;
    ///      }",
    /// )?;
    /// let explanation = sum.explain();
    /// assert!(explanation.loops[0].vector.is_none());
    /// assert!(explanation.loops[0].help.as_ref().unwrap().contains("@fast"));
    /// # Ok::<(), stripmine::Error>(())
    /// ```
    pub fn explain(&self) -> Explanation {
        self.plan.explanation()
    }

    /// Like [`Kernel::explain`], with the estimates for a call with these arguments, and the version of
    /// each nest that it takes. It does not run the kernel.
    pub fn explain_call<'a>(&'a self, arguments: impl Arguments<'a>) -> Result<Explanation, Error> {
        Ok(self.plan.explanation_of_call(&self.prepare(arguments)?.binding().arguments()))
    }

    /// The dependence graph of the kernel as written.
    ///
    /// ```
    /// let echo = stripmine::compile("kernel echo(a: mut f32[n]) { for i in 16..n { a[i] += a[i - 16]; } }")?;
    /// let graph = echo.dependences();
    /// assert_eq!(graph.dependences[0].distance, [Some(16)]);
    /// # Ok::<(), stripmine::Error>(())
    /// ```
    pub fn dependences(&self) -> Dependences {
        Dependences::new(&self.plan.source, &self.plan.kernel)
    }

    /// What the compiler found suspect, such as an access that is always out of bounds.
    pub fn warnings(&self) -> Diagnostics {
        self.plan.warnings()
    }

    /// The time from source text to callable code.
    pub fn compile_time(&self) -> Duration {
        self.plan.compile_time
    }

    /// The lines to add to `/tmp/perf-PID.map` for Linux's `perf` to show this code by name.
    pub fn perf_map(&self) -> String {
        let fallbacks = self.fallbacks.get().into_iter().flatten().map(|it| &it.code);
        [&self.code].into_iter().chain(fallbacks).map(Code::perf_map).collect()
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs the kernel on raw memory, and leaves the results in the binding.
    ///
    /// # Safety
    ///
    /// The binding is of this kernel's signature and is resolved. Each array's address is that of as
    /// many elements as its shape says, which nothing else writes, or reads if the kernel writes them.
    #[doc(hidden)]
    #[inline]
    #[expect(unsafe_code)]
    pub unsafe fn call_bound(&self, binding: &mut Binding) -> Result<(), RuntimeError> {
        // SAFETY: the frame has this kernel's layout, and the caller vouches for the arrays in it.
        match unsafe { self.call_frame(binding.frame()) } {
            0 => Ok(()),
            status => Err(self.fault(status, binding.fault_values())),
        }
    }

    /// Runs the kernel on a frame that the caller has laid out, and gives its status.
    ///
    /// # Safety
    ///
    /// As for [`Code::call`].
    #[doc(hidden)]
    #[inline]
    #[expect(unsafe_code)]
    pub unsafe fn call_frame(&self, frame: *mut u64) -> i32 {
        // SAFETY: the caller vouches for the frame, and a call that is declined leaves it as it was.
        unsafe {
            match self.code.call(frame) {
                DECLINED => self.fallbacks().map_or(DECLINED, |it| it.code.call(frame)),
                status => status,
            }
        }
    }

    #[cold]
    fn fallbacks(&self) -> Option<&Fallbacks> {
        let compile = || {
            let module = self.plan.lower_fallbacks();
            Some(Fallbacks {
                code: Code::new(&module, &self.plan.target).ok()?,
                faults: module.faults,
            })
        };
        self.fallbacks.get_or_init(compile).as_ref()
    }

    /// Where a call failed that gave this `status`, if it is that of a fault.
    #[doc(hidden)]
    pub fn fault_site(&self, status: i32) -> Option<&FaultSite> {
        let later = self.fallbacks.get().and_then(Option::as_ref).map(|it| &it.faults);
        later.unwrap_or(&self.plan.lowered.module.faults).get(usize::try_from(status - 1).ok()?)
    }

    /// The error of a call that gave a positive `status`, and left these values in its frame.
    #[doc(hidden)]
    #[cold]
    pub fn fault(&self, status: i32, values: [i64; 2]) -> RuntimeError {
        let (site, values) = match status {
            DECLINED => {
                let (span, subject) = (self.plan.kernel.span, self.plan.kernel.name.clone());
                (FaultSite { kind: FaultKind::Allocation, span, subject }, [-1, 0])
            }
            _ => (self.fault_site(status).expect("it is a fault").clone(), values),
        };
        RuntimeError::new(&self.plan.source, Fault { site, values })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {}", self.signature)
    }
}
