//! A quick slice of what the `campaign` program runs.

use std::sync::Mutex;

use stripmine_passes::pipeline;
use stripmine_tests::case::Case;
use stripmine_tests::fuzz::{Tally, check_seed};
use stripmine_tests::generate::{generate, kinds};
use stripmine_tests::test_each;

/// Enough for each kind of loop to have two turns and more.
fn seeds() -> u64 {
    4 * kinds().count() as u64
}

#[test]
fn random_kernels_keep_their_meaning_and_every_pass_fires() {
    let total = Mutex::new(Tally::default());
    test_each(0..seeds(), |seed| match check_seed(seed) {
        Ok(tally) => {
            total.lock().unwrap().add_printed(&tally.to_string());
            Ok(())
        }
        Err(failure) => {
            Err(format!("{failure}\nTo shrink it, run `campaign --seed {seed} --count 1`."))
        }
    });
    let total = total.into_inner().unwrap();
    for pass in pipeline::names() {
        let count = total.get(&format!("fired {pass}"));
        assert!(count > 0, "`{pass}` never applied, so the generator needs a kind for it\n{total}");
    }
    let others = total.get("calls that fail") + total.get("calls with an open result");
    assert!(
        total.get("calls that succeed") > 2 * others,
        "too few calls test the fast path\n{total}"
    );
    assert!(total.get("calls that fail") > 0, "no call fails\n{total}");
}

#[test]
fn the_slice_has_every_kind_of_loop() {
    let met: Vec<_> = (0..seeds()).flat_map(|seed| generate(seed).kinds).collect();
    for kind in kinds().chain(["free form", "test case"]) {
        assert!(met.iter().filter(|&&name| name == kind).count() >= 2, "`{kind}` is too rare");
    }
}

#[test]
fn a_seed_always_gives_the_same_valid_kernel() {
    test_each(seeds()..4 * seeds(), |seed| {
        let text = generate(seed).text;
        assert_eq!(text, generate(seed).text);
        let case =
            Case::parse(&format!("seed {seed}"), &text).map_err(|failure| failure.to_string())?;
        match case.errors.is_empty() {
            true => Ok(()),
            false => Err(stripmine_frontend::render(&case.source, &case.errors, false)),
        }
    });
}
