//! The files under `cases/`. `CASES=PART_OF_A_PATH` or `CASES=PART_OF_A_PATH:KERNEL` picks some.

use stripmine_tests::case::{self, Case};
use stripmine_tests::test_each;

#[test]
fn every_file_meets_its_expectations() {
    let filter = std::env::var("CASES").unwrap_or_default();
    let (part, only) =
        filter.split_once(':').map_or((&*filter, None), |(part, name)| (part, Some(name)));
    let files = case::files().into_iter().filter(|path| path.to_string_lossy().contains(part));
    test_each(files, |path| {
        let case = Case::read(&path).map_err(|failure| failure.to_string())?;
        if let Some(name) =
            only.filter(|&name| case.kernels.iter().all(|(kernel, _)| kernel.name != name))
        {
            return Err(format!("{} has no kernel `{name}`", path.display()));
        }
        let failures: Vec<_> = case.check(only).iter().map(ToString::to_string).collect();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("\n\n")) }
    });
}
