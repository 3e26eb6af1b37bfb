//! Whatever is done to a valid file, the answer is a valid program or errors that can be shown.

use stripmine_frontend::Options;
use stripmine_ir::loops::print;

use crate::support::{TOUR, compile, try_compile};

/// Words, and the other characters one by one.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let pieces = text.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
    pieces.map(|piece| str::from_utf8(piece).expect("the tour is ASCII")).collect()
}

fn survives(text: &str) -> bool {
    match try_compile(text, &Options::default()) {
        Ok(program) => compile(&print::program(&program)).kernels.len() == program.kernels.len(),
        Err(errors) => errors.starts_with("error: "),
    }
}

#[test]
fn tokens_changed_at_random() {
    let original = pieces(TOUR);
    let (words, marks): (Vec<&str>, Vec<&str>) =
        original.iter().partition(|piece| piece.starts_with(char::is_alphanumeric));
    let strangers = ["é", "−", "\"", "'", "\\", "/*", "0x", "1e999", "\0", "\n", "()", "[]"];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..800 {
        let mut mutant = original.clone();
        for _ in 0..rng.usize(1..3) {
            let at = rng.usize(..mutant.len() - 3);
            // A word for a word usually gets past the parser, and so tries the checker.
            let word = mutant.iter().skip(at).position(|piece| words.contains(piece));
            match rng.usize(..8) {
                0 => _ = mutant.drain(at..at + rng.usize(1..4)),
                1 => mutant.insert(at, rng.choice(strangers).unwrap()),
                2 => mutant[at] = rng.choice(&marks).unwrap(),
                _ => mutant[at + word.unwrap_or(0)] = rng.choice(&words).unwrap(),
            }
        }
        let text = mutant.concat();
        assert!(survives(&text), "{text}");
    }
}

#[test]
fn cut_off_anywhere() {
    for end in (0..TOUR.len()).step_by(3) {
        assert!(survives(&TOUR[..end]), "{}", &TOUR[..end]);
    }
}
