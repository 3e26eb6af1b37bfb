//! Gives every variable, array and label a name that no other takes while it is in use.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{ArrayId, Expr, Kernel, Label, Param, Stmt, StmtKind, VarId, walk_stmts};
use crate::{Arena, Scalar};

const RESERVED: [&str; 17] = [
    "as", "break", "const", "continue", "else", "false", "fn", "for", "if", "in", "inf", "let",
    "mut", "nan", "return", "true", "while",
];

/// `name`, changed as little as makes it a name of the language.
pub fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.is_empty() || name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert(0, '_');
    } else if RESERVED.contains(&&*name) || Scalar::from_name(&name).is_some() {
        name.push('_');
    }
    name
}

/// The names in use.
#[derive(Default)]
pub struct Namespace {
    taken: FxHashSet<String>,
    /// The last number that each name was given, so that many of one name take linear time.
    numbers: FxHashMap<String, usize>,
    /// Each name in the order it was claimed, with what it was made from.
    history: Vec<(String, String, usize)>,
}

impl Namespace {
    /// Takes `wanted`, or else the first free one of `wanted_2`, `wanted_3`, …
    pub fn claim(&mut self, wanted: &str) -> String {
        let base = identifier(wanted);
        let number = self.numbers.entry(base.clone()).or_insert(1);
        let (mut name, earlier_number) = (base.clone(), *number);
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{base}_{number}");
        }
        self.history.push((name.clone(), base, earlier_number));
        name
    }

    pub fn mark(&self) -> usize {
        self.history.len()
    }

    /// Frees the names that were claimed since `mark`.
    pub fn rewind(&mut self, mark: usize) {
        for (name, base, number) in self.history.drain(mark..).rev() {
            self.taken.remove(&name);
            self.numbers.insert(base, number);
        }
    }
}

/// Whatever is missing here goes by the name that it was declared with.
#[derive(Default)]
pub struct Names {
    pub vars: FxHashMap<VarId, String>,
    pub arrays: FxHashMap<ArrayId, String>,
    /// Only those that a jump has to name.
    pub labels: FxHashMap<Label, String>,
}

impl Names {
    pub fn add_inputs(&mut self, kernel: &Kernel, values: &mut Namespace) {
        for param in
            kernel.params.iter().copied().chain(kernel.sizes.iter().copied().map(Param::Scalar))
        {
            match param {
                Param::Scalar(var) => self.vars.insert(var, values.claim(&kernel.vars[var].name)),
                Param::Array(id) => self.arrays.insert(id, values.claim(&kernel.arrays[id].name)),
            };
        }
    }

    pub fn add_locals(&mut self, kernel: &Kernel, values: &mut Namespace) {
        let mut last_uses = kernel.vars.side_table(None);
        walk_stmts(&kernel.body, &mut |stmt| {
            let mut record = |expr: &Expr| {
                expr.walk(&mut |part| {
                    part.as_var().into_iter().for_each(|var| last_uses[var] = Some(stmt))
                })
            };
            stmt.for_each_expr(&mut record);
            match stmt.kind {
                StmtKind::Alloc { array, .. } => kernel.arrays[array].geometry().for_each(record),
                StmtKind::Assign(var, _) => last_uses[var] = Some(stmt),
                _ => {}
            }
        });
        self.add_block(kernel, &kernel.body, &last_uses, values);
    }

    fn add_block(
        &mut self,
        kernel: &Kernel,
        block: &[Stmt],
        last_uses: &LastUses,
        values: &mut Namespace,
    ) {
        let outside = values.mark();
        for stmt in block {
            let before = values.mark();
            if let Some(var) = stmt.declared_var() {
                let name = match superseded(kernel, stmt, last_uses) {
                    Some(old) => self.vars[&old].clone(),
                    None => values.claim(&kernel.vars[var].name),
                };
                self.vars.insert(var, name);
            } else if let StmtKind::Alloc { array, .. } = stmt.kind {
                self.arrays.insert(array, values.claim(&kernel.arrays[array].name));
            }
            stmt.blocks().for_each(|inner| self.add_block(kernel, inner, last_uses, values));
            if stmt.is_loop() {
                values.rewind(before);
            }
        }
        values.rewind(outside);
    }

    /// `innermost` is the loop that a jump without a label would mean.
    pub fn add_labels(
        &mut self,
        kernel: &Kernel,
        block: &[Stmt],
        innermost: Option<Label>,
        labels: &mut Namespace,
    ) {
        for stmt in block {
            let (label, usual) = match stmt.kind {
                StmtKind::Block(label, _) => (Some(label), "done"),
                StmtKind::Break(label) | StmtKind::Continue(label) => {
                    (Some(label).filter(|&label| Some(label) != innermost), "outer")
                }
                _ => (None, ""),
            };
            if let Some(label) = label {
                let wanted = kernel.labels[label].as_deref().unwrap_or(usual);
                self.labels.entry(label).or_insert_with(|| labels.claim(wanted));
            }
            let innermost = if stmt.is_loop() { stmt.label() } else { innermost };
            stmt.blocks().for_each(|inner| self.add_labels(kernel, inner, innermost, labels));
        }
    }
}

/// The last statement of the text that mentions each variable.
type LastUses<'k> = Arena<VarId, Option<&'k Stmt>>;

/// In `let n = n as i64;`, the first `n` if nothing mentions it again, so that it may be shadowed.
fn superseded(kernel: &Kernel, stmt: &Stmt, last_uses: &LastUses) -> Option<VarId> {
    let StmtKind::Let(new, value) = &stmt.kind else { return None };
    let is_superseded = |&old: &VarId| {
        kernel.vars[old].name == kernel.vars[*new].name
            && last_uses[old].is_some_and(|last| std::ptr::eq(last, stmt))
    };
    let mut found = None;
    value.walk(&mut |part| found = found.or(part.as_var().filter(is_superseded)));
    found
}
