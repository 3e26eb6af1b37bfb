//! Tests random kernels for as long as asked, and shrinks those that fail.
//!
//! The kernels run in child processes, so a crash or an endless loop is one more failure.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stripmine_tests::case::{Case, UNMET};
use stripmine_tests::fuzz::{Tally, check_seed};
use stripmine_tests::generate::generate;
use stripmine_tests::{Failure, shrink::shrink};

const USAGE: &str = "\
usage: campaign [--seed FIRST] [--count N] [--seconds N] [--failures N] [--jobs N]
                [--shrink SECONDS] [--out FOLDER]
       campaign --show SEED     print a generated kernel
       campaign FILE...         check test cases, one kernel at a time

It stops at the count, the time or the number of failures, whichever comes first. Without a count or
a time, it stops after a minute. It uses every core unless told the number of jobs.
The first failure of each kind is shrunk for up to 60 seconds, and saved in target/campaign.";

/// The first argument of a child process, which tests some seeds or the case on its input.
const CHILD: &str = "--child";
/// The most seeds that one child tests.
const BATCH: u64 = 1000;
/// What a child counts for each seed that passes.
const PASSED: &str = "kernels that pass";
/// Makes glibc keep the memory that is freed, which saves most page faults.
const MALLOC_SETTINGS: &str =
    "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=16777216";

struct Plan {
    first: u64,
    count: u64,
    duration: Duration,
    most_failures: usize,
    jobs: u64,
    shrinking: Duration,
    folder: PathBuf,
}

struct Progress {
    start: Instant,
    /// The seeds that no child has been given.
    waiting: Range<u64>,
    tally: Tally,
    failures: BTreeMap<u64, Failure>,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let passed = match arguments[..] {
        [CHILD, ref job @ ..] => Ok(child(job)),
        ["--show", seed] => {
            number(seed).map(|seed| print!("{}", generate(seed).text)).map(|()| true)
        }
        [file, ..] if !file.starts_with('-') => Ok(check_files(&arguments)),
        _ => Plan::parse(&arguments).and_then(|plan| plan.run()),
    };
    match passed {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(problem) => {
            eprintln!("error: {problem}\n\n{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn number(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| format!("`{text}` is no whole number"))
}

impl Plan {
    fn parse(arguments: &[&str]) -> Result<Plan, String> {
        let mut plan = Plan {
            first: fastrand::u64(..1 << 40),
            count: u64::MAX,
            duration: Duration::MAX,
            most_failures: usize::MAX,
            jobs: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64),
            shrinking: Duration::from_secs(60),
            folder: PathBuf::from("target/campaign"),
        };
        for option in arguments.chunks(2) {
            match *option {
                ["--seed", value] => plan.first = number(value)?,
                ["--count", value] => plan.count = number(value)?,
                ["--seconds", value] => plan.duration = Duration::from_secs(number(value)?),
                ["--failures", value] => plan.most_failures = number(value)? as usize,
                ["--jobs", value] => plan.jobs = number(value)?.max(1),
                ["--shrink", value] => plan.shrinking = Duration::from_secs(number(value)?),
                ["--out", value] => plan.folder = value.into(),
                _ => return Err(format!("cannot understand `{}`", option.join(" "))),
            }
        }
        if (plan.count, plan.duration) == (u64::MAX, Duration::MAX) {
            plan.duration = Duration::from_secs(60);
        }
        Ok(plan)
    }

    /// Keeps one child busy until the campaign is over.
    fn work(&self, progress: &Mutex<Progress>) {
        let (mut seeds, mut state) = (0..0, progress.lock().unwrap());
        loop {
            if seeds.is_empty() {
                let Range { start, end } = state.waiting;
                seeds = start..start + (end - start).div_ceil(self.jobs).min(BATCH);
                state.waiting.start = seeds.end;
            }
            let time = self.duration.saturating_sub(state.start.elapsed());
            if seeds.is_empty() || time.is_zero() || state.failures.len() >= self.most_failures {
                return;
            }
            drop(state);
            let limits = [seeds.start, seeds.end, time.as_secs().max(1)].map(|it| it.to_string());
            let (printed, verdict) = in_child(&["seeds", &limits[0], &limits[1], &limits[2]], "");
            seeds.start += printed.matches(PASSED).count() as u64;
            state = progress.lock().unwrap();
            state.tally.add_printed(&printed);
            if let Err(failure) = verdict {
                eprintln!("seed {} fails: {}", seeds.start, failure.culprit);
                state.failures.insert(seeds.start, failure);
                seeds.start += 1;
            }
        }
    }

    fn run(&self) -> Result<bool, String> {
        let waiting = self.first..self.first.saturating_add(self.count);
        let (tally, failures) = Default::default();
        let progress = Mutex::new(Progress { start: Instant::now(), waiting, tally, failures });
        std::thread::scope(|scope| {
            (0..self.jobs).for_each(|_| drop(scope.spawn(|| self.work(&progress))));
        });
        let Progress { start, tally, failures, .. } = progress.into_inner().unwrap();
        let (failed, seconds) = (failures.len() as u64, start.elapsed().as_secs());
        let total = tally.get(PASSED) + failed;
        println!("{tally}{total} kernels from seed {} in {seconds} s: {failed} failed", self.first);

        let mut kinds: BTreeMap<&str, Vec<(u64, &Failure)>> = BTreeMap::new();
        for (&seed, failure) in &failures {
            kinds.entry(&failure.culprit).or_default().push((seed, failure));
        }
        for alike in kinds.values() {
            let seeds: Vec<_> = alike.iter().map(|(seed, _)| seed).collect();
            let (seed, failure) = &alike[0];
            println!("\n{failure}\nSeeds that fail this way: {seeds:?}");
            let path = self.folder.join(format!("seed_{seed}.loop"));
            let text = self.reproducer(*seed, failure);
            std::fs::create_dir_all(&self.folder)
                .and_then(|()| std::fs::write(&path, &text))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
            println!("Saved as {}:\n{text}", path.display());
        }
        Ok(failures.is_empty())
    }

    fn reproducer(&self, seed: u64, failure: &Failure) -> String {
        let (text, start) = (generate(seed).text, Instant::now());
        let culprit = |text: &str| Some(in_child(&["case", "shrunk.loop"], text).1.err()?.culprit);
        // A case is checked stage by stage, so an earlier stage may get the blame for a crash.
        let mut first = None;
        let fails = |text: &str| {
            let found = (start.elapsed() < self.shrinking).then(|| culprit(text)).flatten();
            let found = found.filter(|found| found != UNMET);
            found.is_some_and(|found| *first.get_or_insert_with(|| found.clone()) == found)
        };
        // Without a trial, it was the front end that failed.
        let case = (!failure.trial.is_empty())
            .then(|| Case::parse("generated.loop", &text).ok())
            .flatten();
        let shrunk = case.and_then(|case| {
            let (kernel, settings) = case.kernels.first()?;
            shrink(kernel, settings, &failure.trial, fails)
        });
        shrunk.unwrap_or_else(|| format!("{}{text}", failure.trial))
    }
}

fn check_files(files: &[&str]) -> bool {
    let mut failures = Vec::new();
    for file in files {
        let mut report = |failure: Failure| {
            println!("{failure}\n");
            failures.push(failure);
        };
        match Case::read(Path::new(file)) {
            Err(failure) => report(failure),
            Ok(case) if case.kernels.is_empty() => case.check(None).into_iter().for_each(report),
            Ok(case) => {
                for (kernel, _) in &case.kernels {
                    let (_, verdict) = in_child(&["case", file, &kernel.name], case.source.text());
                    verdict.unwrap_or_else(&mut report);
                }
            }
        }
    }
    println!("{} failed", failures.len());
    failures.is_empty()
}

/// Gives what the child printed, and how it ended.
fn in_child(job: &[&str], input: &str) -> (String, Result<(), Failure>) {
    let mut command = Command::new(std::env::current_exe().expect("the path of this program"));
    command
        .arg(CHILD)
        .args(job)
        .env("GLIBC_TUNABLES", MALLOC_SETTINGS)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    if std::env::var_os("PATIENCE").is_none() {
        command.env("PATIENCE", "60");
    }
    let mut child = command.spawn().expect("starting a child");
    child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("writing to a child");
    let output = child.wait_with_output().expect("waiting for a child");
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return (printed, Ok(()));
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let mut failure = Failure::parse(&complaint).unwrap_or_else(|| Failure {
        culprit: "the harness".to_owned(),
        detail: complaint.to_string(),
        ..Failure::default()
    });
    if output.status.code().is_none() {
        failure.detail += &output.status.to_string();
    }
    (printed, Err(failure))
}

fn child(job: &[&str]) -> bool {
    let failures = match *job {
        ["seeds", from, to, seconds] => {
            let [from, to, seconds] = [from, to, seconds].map(|it| number(it).expect("a number"));
            let start = Instant::now();
            let mut seeds = (from..to).take_while(|_| start.elapsed().as_secs() < seconds);
            let report = |tally: Tally| {
                std::io::stdout().write_all(format!("{tally}1 {PASSED}\n").as_bytes())
            };
            let test = |seed| check_seed(seed).map(|tally| report(tally).expect("a parent"));
            Vec::from_iter(seeds.try_for_each(test).err())
        }
        ["case", name, ref kernel @ ..] => {
            let text = std::io::read_to_string(std::io::stdin()).expect("a case");
            Case::parse(name, &text)
                .map_or_else(|failure| vec![failure], |case| case.check(kernel.first().copied()))
        }
        _ => panic!("{job:?} is no job"),
    };
    failures.iter().for_each(|failure| eprintln!("{failure}"));
    failures.is_empty()
}
