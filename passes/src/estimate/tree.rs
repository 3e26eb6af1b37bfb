//! The loops of a kernel as a tree, with how often each runs.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;
use stripmine_ir::loops::{Kernel, Label, Stmt, StmtKind};
use stripmine_vectorize::plan::Plans;

use super::Workload;
use super::profile::{Count, Profile, profile};

pub(super) struct Tree<'a> {
    /// Each loop before those inside it.
    pub nodes: Vec<Node<'a>>,
}

pub(super) struct Node<'a> {
    pub index: usize,
    pub stmt: &'a Stmt,
    pub label: Label,
    pub parent: Option<usize>,
    pub is_innermost: bool,
    pub count: Count<'a>,
    /// The statements in it that are in no loop inside it.
    pub own: Vec<&'a Stmt>,
}

impl Node<'_> {
    /// The origins of its own assignments and stores.
    pub fn writes(&self) -> impl Iterator<Item = Span> {
        let writes =
            |stmt: &&&Stmt| matches!(stmt.kind, StmtKind::Assign(..) | StmtKind::Store(..));
        self.own.iter().filter(writes).map(|stmt| stmt.span)
    }

    /// Those, and its own.
    pub fn origins(&self) -> impl Iterator<Item = Span> {
        self.writes().chain([self.stmt.span])
    }
}

impl<'a> Tree<'a> {
    pub fn new(kernel: &'a Kernel, plans: &'a Plans, workload: &Workload) -> Self {
        let mut tree = Tree { nodes: Vec::new() };
        tree.add(&kernel.body, None, &plans.coalesced, &profile(kernel, plans, workload));
        tree
    }

    fn add(
        &mut self,
        block: &'a [Stmt],
        parent: Option<usize>,
        coalesced: &'a FxHashMap<Label, Stmt>,
        profile: &Profile<'a>,
    ) {
        for stmt in block {
            let stmt = stmt.label().and_then(|label| coalesced.get(&label)).unwrap_or(stmt);
            let mut inside = parent;
            if let Some(parent) = parent.map(|at| &mut self.nodes[at]) {
                parent.is_innermost &= !stmt.is_loop();
                parent.own.extend((!stmt.is_loop()).then_some(stmt));
            }
            if let Some(label) = stmt.label().filter(|_| stmt.is_loop()) {
                let (index, count) =
                    (self.nodes.len(), profile.get(&label).copied().unwrap_or_default());
                self.nodes.push(Node {
                    index,
                    stmt,
                    label,
                    parent,
                    is_innermost: true,
                    count,
                    own: Vec::new(),
                });
                inside = Some(index);
            }
            stmt.blocks().for_each(|inner| self.add(inner, inside, coalesced, profile));
        }
    }

    /// `node`, and the loops around it from the inside out.
    pub fn ancestors(&self, node: &Node) -> impl Iterator<Item = &Node<'a>> + Clone + use<'_, 'a> {
        std::iter::successors(self.nodes.get(node.index), |it| Some(&self.nodes[it.parent?]))
    }

    pub fn root(&self, node: &Node) -> &Node<'a> {
        self.ancestors(node).last().expect("it is its own first ancestor")
    }

    /// `node` and the loops inside it.
    pub fn subtree(&self, node: &Node) -> &[Node<'a>] {
        let inside = |it: &&Node| it.parent.is_some_and(|parent| parent >= node.index);
        let count = self.nodes[node.index + 1..].iter().take_while(inside).count();
        &self.nodes[node.index..=node.index + count]
    }
}
