//! The names that are visible inside a function.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;

use super::Ty;

#[derive(Clone, Copy)]
pub(super) struct Local {
    pub declared: Span,
    pub ty: Ty,
    pub role: Role,
}

/// Whether a name can be assigned to, and if not, why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Writable,
    Let,
    LoopVariable,
    Size,
    ScalarParam,
    KernelArray,
    FnArray,
    Constant,
}

#[derive(Default)]
pub(super) struct Scope<'s> {
    visible: FxHashMap<&'s str, Local>,
    /// Each declaration with the one that it hides.
    history: Vec<(&'s str, Option<Local>)>,
}

impl<'s> Scope<'s> {
    pub fn get(&self, name: &str) -> Option<Local> {
        self.visible.get(name).copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &'s str> {
        self.visible.keys().copied()
    }

    /// Returns the local that the new one hides.
    pub fn declare(&mut self, name: &'s str, local: Local) -> Option<Local> {
        let hidden = self.visible.insert(name, local);
        self.history.push((name, hidden));
        hidden
    }

    pub fn mark(&self) -> usize {
        self.history.len()
    }

    /// Forgets all that was declared since `mark`.
    pub fn rewind(&mut self, mark: usize) {
        for (name, hidden) in self.history.drain(mark..).rev() {
            match hidden {
                Some(local) => self.visible.insert(name, local),
                None => self.visible.remove(name),
            };
        }
    }
}
