//! Which loops of the optimized kernel hold a copy of each statement and loop of the source.
//!
//! A copy keeps its origin. But a function that is inlined into two nests has the same origins in both,
//! so an optimized nest is first matched with source nests by the origins that only one of them has.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;

use super::tree::{Node, Tree};

/// By the origin of the outermost source loop, and that of the statement.
pub(super) struct Copies(FxHashMap<(Span, Span), Vec<usize>>);

impl Copies {
    pub fn new(source: &Tree, fast: &Tree) -> Copies {
        let mut nests_with: FxHashMap<Span, Vec<Span>> = FxHashMap::default();
        for node in &source.nodes {
            let nest = source.root(node).stmt.span;
            for origin in node.origins() {
                let nests = nests_with.entry(origin).or_default();
                nests.extend((!nests.contains(&nest)).then_some(nest));
            }
        }
        let nests_with = |origin| nests_with.get(&origin).map_or(&[][..], Vec::as_slice);
        let mut copies: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for root in fast.nodes.iter().filter(|node| node.parent.is_none()) {
            let all = fast.subtree(root).iter().flat_map(Node::origins).map(nests_with);
            let mut owners: Vec<Span> = all.filter(|it| it.len() == 1).map(|it| it[0]).collect();
            if owners.is_empty() && nests_with(root.stmt.span).contains(&root.stmt.span) {
                owners.push(root.stmt.span);
            }
            for node in fast.subtree(root) {
                for origin in node.origins() {
                    let nests = nests_with(origin);
                    let is_owned = nests.iter().any(|nest| owners.contains(nest));
                    for &nest in nests.iter().filter(|nest| !is_owned || owners.contains(nest)) {
                        copies.entry((nest, origin)).or_default().push(node.index);
                    }
                }
            }
        }
        Copies(copies)
    }

    /// The optimized loop of each copy of `origin`, which is in the source loop `node` or is that loop.
    pub fn of(&self, source: &Tree, node: &Node, origin: Span) -> &[usize] {
        self.0.get(&(source.root(node).stmt.span, origin)).map_or(&[], Vec::as_slice)
    }
}
