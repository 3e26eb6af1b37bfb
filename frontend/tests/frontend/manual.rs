//! The examples in the manual compile.

use crate::support::compile;

#[test]
fn examples_of_the_language() {
    let blocks = include_str!("../../../docs/language.md").split("```loop\n").skip(1);
    let examples: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    assert!(examples.len() >= 6);
    examples.into_iter().for_each(|example| _ = compile(example));
}
