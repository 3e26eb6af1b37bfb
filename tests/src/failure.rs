//! Failures, and how panics, crashes and endless loops become ones that name their kernel.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

/// No step of any test comes near this, so one that takes longer is taken to be stuck.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// The part that is to blame. Shrinking a kernel keeps this the same.
    pub culprit: String,
    /// The comments that select the target and the passes.
    pub trial: String,
    pub detail: String,
}

impl Failure {
    const HEADING: &str = "FAILED: ";

    /// Finds a failure in what another process printed.
    pub fn parse(output: &str) -> Option<Failure> {
        let (culprit, rest) = output.split_once(Failure::HEADING)?.1.split_once('\n')?;
        let settings = rest.split_inclusive('\n').take_while(|line| line.starts_with("// "));
        let (trial, detail) = rest.split_at(settings.map(str::len).sum());
        Some(Failure { culprit: culprit.into(), trial: trial.into(), detail: detail.into() })
    }

    /// Runs `step`. If that panics, crashes or hangs, it is this failure.
    pub fn watch<T>(self, step: impl FnOnce() -> T) -> Result<T, Failure> {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            record_panics();
            report_hangs();
        });
        let crash =
            Failure { culprit: format!("{} crashes or hangs", self.culprit), ..self.clone() };
        let last_words: Arc<str> = format!("\n{crash}\n").into();
        RUNNING.lock().unwrap().push((Instant::now(), Arc::downgrade(&last_words)));

        WATCHED.set(true);
        let outcome = crate::run::with_last_words(&last_words, || {
            panic::catch_unwind(AssertUnwindSafe(step))
        });
        WATCHED.set(false);
        outcome.map_err(|_| {
            let (place, message) = LAST_PANIC.take();
            let detail = format!("{}\n{message}", self.detail);
            Failure { culprit: format!("a panic at {place}"), detail, ..self }
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}\n{}{}", Failure::HEADING, self.culprit, self.trial, self.detail)
    }
}

/// When each step began and what to say if it never ends. The text is gone once it has.
static RUNNING: Mutex<Vec<(Instant, Weak<str>)>> = Mutex::new(Vec::new());

thread_local! {
    static WATCHED: Cell<bool> = const { Cell::new(false) };
    static LAST_PANIC: RefCell<(String, String)> = RefCell::default();
}

fn record_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| match WATCHED.get() {
        true => LAST_PANIC.set((
            info.location().map(ToString::to_string).unwrap_or_default(),
            info.payload_as_str().unwrap_or_default().to_owned(),
        )),
        false => usual(info),
    }));
}

fn report_hangs() {
    let seconds = std::env::var("PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    let patience = seconds.map_or(PATIENCE, Duration::from_secs);
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let mut running = RUNNING.lock().unwrap();
            running.retain(|(_, last_words)| last_words.strong_count() > 0);
            let mut stuck = running.iter().filter(|(start, _)| start.elapsed() > patience);
            if let Some(last_words) = stuck.find_map(|(_, last_words)| last_words.upgrade()) {
                // Not `eprintln!`, whose text the test runner would hold back.
                let message = format!("{last_words}It has not ended after {patience:?}.\n");
                let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
                std::process::abort();
            }
        }
    });
}
