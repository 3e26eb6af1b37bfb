//! Tests random kernels for as long as asked, and shrinks those that fail.
//!
//! Each kernel runs in a process of its own, so a crash or an endless loop is one more failure.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use stripmine_tests::case::Case;
use stripmine_tests::fuzz::{Tally, check_seed};
use stripmine_tests::generate::generate;
use stripmine_tests::{Failure, shrink::shrink};

const USAGE: &str = "\
usage: campaign [--seed FIRST] [--count N] [--seconds N] [--shrink SECONDS] [--out FOLDER]
       campaign --show SEED     print a generated kernel
       campaign FILE...         check test cases, one kernel at a time

It stops at the count or the time, whichever comes first, or after a minute if neither is given.
The first failure of each kind is shrunk for up to 60 seconds, and saved in target/campaign.";

/// The first argument of a child process, which tests a seed or the case on its input.
const CHILD: &str = "--child";

struct Plan {
    first: u64,
    count: Option<u64>,
    duration: Option<Duration>,
    shrinking: Duration,
    folder: PathBuf,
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
        let (shrinking, folder) = (Duration::from_secs(60), PathBuf::from("target/campaign"));
        let mut plan = Plan {
            first: fastrand::u64(..1 << 40),
            count: None,
            duration: None,
            shrinking,
            folder,
        };
        for option in arguments.chunks(2) {
            match *option {
                ["--seed", value] => plan.first = number(value)?,
                ["--count", value] => plan.count = Some(number(value)?),
                ["--seconds", value] => plan.duration = Some(Duration::from_secs(number(value)?)),
                ["--shrink", value] => plan.shrinking = Duration::from_secs(number(value)?),
                ["--out", value] => plan.folder = value.into(),
                _ => return Err(format!("cannot understand `{}`", option.join(" "))),
            }
        }
        if plan.count.is_none() {
            plan.duration.get_or_insert(Duration::from_secs(60));
        }
        Ok(plan)
    }

    fn run(&self) -> Result<bool, String> {
        let (start, mut tally) = (Instant::now(), Tally::default());
        let mut failures: BTreeMap<String, Vec<(u64, Failure)>> = BTreeMap::new();
        for seed in (0..self.count.unwrap_or(u64::MAX)).map(|done| self.first.wrapping_add(done)) {
            if self.duration.is_some_and(|duration| start.elapsed() >= duration) {
                break;
            }
            tally.add(format!("kernels from seed {}", self.first), 1);
            match in_child(&["seed", &seed.to_string()], "") {
                Ok(printed) => tally.add_printed(&printed),
                Err(failure) => {
                    failures.entry(failure.culprit.clone()).or_default().push((seed, failure))
                }
            }
        }
        print!("{tally}");
        for alike in failures.values() {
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
        let fails = |text: &str| {
            start.elapsed() < self.shrinking
                && in_child(&["case", "shrunk.loop"], text)
                    .is_err_and(|other| other.culprit == failure.culprit)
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
                    in_child(&["case", file, &kernel.name], case.source.text())
                        .map_or_else(&mut report, drop);
                }
            }
        }
    }
    println!("{} failed", failures.len());
    failures.is_empty()
}

/// Gives what the child printed.
fn in_child(job: &[&str], input: &str) -> Result<String, Failure> {
    let mut command = Command::new(std::env::current_exe().expect("the path of this program"));
    command
        .arg(CHILD)
        .args(job)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    if std::env::var_os("PATIENCE").is_none() {
        command.env("PATIENCE", "20");
    }
    let mut child = command.spawn().expect("starting a child");
    child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("writing to a child");
    let output = child.wait_with_output().expect("waiting for a child");
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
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
    Err(failure)
}

fn child(job: &[&str]) -> bool {
    let failures = match *job {
        ["seed", seed] => {
            let tally = check_seed(number(seed).expect("a seed"));
            Vec::from_iter(tally.map(|tally| print!("{tally}")).err())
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
