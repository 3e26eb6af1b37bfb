//! The examples of the README, the manual and `--help`.
//!
//! `UPDATE_DOCS=1` rewrites the output that a page shows. `UPDATE_DOCS=timings` also measures what
//! `bench` prints again, which wants `--release` and a quiet machine.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Folder, installed, repository};

const SUBCOMMANDS: [&str; 7] = ["run", "compile", "deps", "explain", "bench", "layout", "import"];

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_tree(&path, &copy) } else { _ = fs::copy(path, copy).unwrap() }
    }
}

/// A folder in which paths such as `examples/saxpy.loop` work.
fn with_examples() -> Folder {
    let folder = Folder::new("");
    copy_tree(&repository("examples"), &folder.path("examples"));
    folder
}

/// The README and each page of the manual, with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let mut paths = entries(&repository("docs"));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.push(repository("README.md"));
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn page(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// The contents of the fenced blocks of one language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Whether this machine has the C compilers that a command line needs.
fn can_run(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    let peers = words.windows(2).filter(|pair| pair[0] == "--against").map(|pair| pair[1]);
    let preprocessor = words.iter().any(|word| word.ends_with(".c")).then_some("cc");
    peers.chain(preprocessor).all(|compiler| installed(compiler.trim_matches('\'')))
}

/// A `bench` line with no time to spare, and with a sweep that ends early.
fn hurried(line: &str) -> String {
    match line.starts_with("bench ") {
        true => line.replace("..16M", "..1K").replace("..1M", "..1K") + " --time 0",
        false => line.to_owned(),
    }
}

fn assert_fresh(path: &Path, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, expected).unwrap();
    }
    let is_fresh = fs::read_to_string(path).unwrap() == expected;
    assert!(is_fresh, "{} is stale; run this test with UPDATE_DOCS=1:\n{expected}", path.display());
}

/// The words of an explanation, less each estimate up to the end of its note. Those depend on the CPU.
fn without_estimates(text: &str) -> Vec<&str> {
    let mut is_estimate = false;
    let mut words: Vec<_> = text.split_whitespace().collect();
    words.retain(|&word| {
        is_estimate = word == "about" || (is_estimate && !matches!(word, "=" | "|"));
        !is_estimate
    });
    words
}

/// What a `console` block should show for `line`, given what it shows now.
fn output(folder: &Folder, line: &str, shown: &str) -> String {
    let measures = std::env::var_os("UPDATE_DOCS").is_some_and(|what| what == "timings");
    if !can_run(line) {
        return shown.to_owned();
    } else if measures || !line.starts_with("bench ") {
        let outcome = folder.stripmine(line);
        let printed = outcome.stderr.clone() + &outcome.ok();
        // Whether and from what size on stores do that depends on the CPU.
        let holds_anywhere = |line: &&str| !line.contains("bypass the caches");
        let printed: String = printed.split_inclusive('\n').filter(holds_anywhere).collect();
        let is_alike = without_estimates(&printed) == without_estimates(shown);
        let keeps =
            is_alike && line.starts_with("explain ") && std::env::var_os("UPDATE_DOCS").is_none();
        return if keeps { shown.to_owned() } else { printed };
    }
    // Times differ from run to run, so only the columns and the rows are compared.
    let outline = |text: &str| {
        let mut table =
            text.lines().filter(|line| line.starts_with("  ")).map(str::split_whitespace);
        let columns = table.next().into_iter().flatten();
        columns.chain(table.filter_map(|mut row| row.next())).collect::<Vec<_>>().join(" ")
    };
    let printed = folder.stripmine(&hurried(line)).ok();
    if outline(&printed) == outline(shown) { shown.to_owned() } else { printed }
}

#[test]
fn pages_show_what_the_command_prints() {
    const OPENING: &str = "```console\n$ stripmine ";
    let folder = with_examples();
    for (path, page) in pages() {
        let mut parts = page.split(OPENING);
        let mut expected = parts.next().unwrap().to_owned();
        for part in parts {
            let (line, rest) = part.split_once('\n').unwrap();
            let (shown, rest) = rest.split_once("```\n").unwrap();
            expected += &format!("{OPENING}{line}\n{}```\n{rest}", output(&folder, line, shown));
        }
        assert_fresh(&path, &expected);
    }
    let picture = folder.stripmine("deps examples/envelope.loop --format svg").ok();
    assert_fresh(&repository("docs/envelope.svg"), &picture);
}

#[test]
fn command_lines_work() {
    let folder = with_examples();
    folder.stripmine("run examples/saxpy.loop --save y=x.npy --save y=y.npy").ok();
    let mut text = folder.stripmine("--help").ok();
    for name in SUBCOMMANDS {
        let help = folder.stripmine(&format!("{name} --help")).ok();
        assert!(help.contains(&format!("Examples:\n  stripmine {name} examples/")), "{help}");
        text += &help;
    }
    text.extend(pages().iter().map(|(_, page)| blocks(page, "sh").concat()));
    let arguments = |line: &str| {
        let line = line.split(" # ").next()?.trim();
        let rest = line.strip_prefix("stripmine ").or(line.strip_prefix("cargo run --release -- "));
        rest.filter(|rest| rest.contains("examples/") && can_run(rest)).map(hurried)
    };
    let mut lines: Vec<_> = text.lines().filter_map(arguments).collect();
    lines.sort();
    lines.dedup();
    assert!(lines.len() >= 15, "{lines:?}");
    lines.iter().for_each(|line| _ = folder.stripmine(line).ok());
}

#[test]
fn the_kernels_of_the_language_run() {
    let page = page("docs/language.md");
    let mut runs = 0;
    for source in blocks(&page, "loop") {
        let folder = Folder::new(source);
        let explained = folder.stripmine("explain k.loop --format json").json();
        for kernel in explained["kernels"].as_array().unwrap() {
            let name = kernel["name"].as_str().unwrap();
            let options = stripmine::Options::new().kernel(name);
            let compiled = options.compile(source).unwrap();
            let signature = compiled.signature();
            let scalars = signature.parameters().iter().filter(|it| it.access().is_none());
            let names = scalars.map(|it| it.name()).chain(signature.sizes());
            let values: String = names.map(|name| format!(" {name}=37")).collect();
            folder.run(&format!("--kernel {name} --random --verify{values}")).notes("verified");
            runs += 1;
        }
    }
    assert!(runs >= 8);
}

#[test]
fn kernels_on_a_page_are_those_of_its_example() {
    let tutorial = page("docs/tutorial.md");
    assert_eq!(blocks(&tutorial, "loop").len(), 3);
    let readme = page("README.md");
    let first_block = readme.split("```").nth(1).unwrap().split_once('\n').unwrap().1;
    let shown = blocks(&tutorial, "loop").into_iter().map(|it| (it, "examples/tutorial.loop"));
    for (kernel, example) in shown.chain([(first_block, "examples/saxpy.loop")]) {
        assert!(page(example).contains(kernel), "{example} lacks:\n{kernel}");
    }
}

#[test]
fn the_c_page_builds_and_shows_real_prototypes() {
    let (page, folder) = (page("docs/c.md"), with_examples());
    let header =
        |name| folder.stripmine(&format!("compile examples/{name}.loop --emit header")).ok();
    let headers = ["saxpy", "dot"].map(header).concat();
    for line in blocks(&page, "c")[0].lines() {
        assert!(headers.contains(line), "no `{line}` in:\n{headers}");
    }
    if installed("cc") && cfg!(target_os = "linux") {
        copy_tree(&repository("examples/c"), &folder.path(""));
        for line in blocks(&page, "sh")[0].lines() {
            match line.split_once(' ').unwrap() {
                ("stripmine", arguments) => folder.stripmine(arguments).ok(),
                (tool, arguments) => folder.tool(tool, arguments).ok(),
            };
        }
        assert!(folder.tool(folder.path("a.out").to_str().unwrap(), "").ok().contains("readings"));
    }
}
