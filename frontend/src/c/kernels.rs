//! Chooses what becomes a kernel: a whole function, or else the largest parts of it that translate.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::verify::verify;
use stripmine_ir::{Source, Span};

use super::translate::{Outline, Settings, Translator};
use super::tree::{Expr, ExprKind, FunctionId, Loop, Node, Stmt, StmtKind, Unit, VariableId};
use super::{Import, Omission, OmissionKind, Refusal, Result};

pub struct Chooser<'a> {
    pub source: &'a Source,
    pub unit: &'a Unit,
    pub settings: Settings,
    /// The only kernel that the caller wants, if it has said.
    pub wanted: Option<&'a str>,
    /// See [`Options::parameters`](crate::Options::parameters).
    pub parameters: &'a [(String, String)],
    pub import: Import,
    pub names: FxHashSet<String>,
}

/// How often each variable is used, leaving out a counter in the `for` that first sets it. A
/// variable that is only ever used so holds no value from one loop to the next.
#[derive(Default)]
struct Uses(FxHashMap<VariableId, usize>);

impl Uses {
    fn of(stmts: &[Stmt], counters: &mut Vec<VariableId>) -> Uses {
        let mut uses = Uses::default();
        stmts.iter().for_each(|stmt| uses.count(Node::Stmt(stmt), counters));
        uses
    }

    fn count(&mut self, node: Node, counters: &mut Vec<VariableId>) {
        let outer = counters.len();
        if let Node::Stmt(Stmt { kind: StmtKind::Loop(repeat), .. }) = node {
            counters.extend(set_by(repeat));
        }
        for variable in node.variables().iter().filter(|variable| !counters.contains(variable)) {
            *self.0.entry(*variable).or_default() += 1;
        }
        node.for_each_child(&mut |child| self.count(child, counters));
        counters.truncate(outer);
    }
}

/// The variables that the first clause of a `for` sets without reading them.
fn set_by(repeat: &Loop) -> impl Iterator<Item = VariableId> {
    repeat.init.iter().filter_map(|stmt| {
        let StmtKind::Expr(Expr { kind: ExprKind::Convert { operand, .. }, .. }) = &stmt.kind
        else {
            return None;
        };
        let ExprKind::Assign(pair) = &operand.kind else { return None };
        let ExprKind::Variable(id) = pair[0].kind else { return None };
        let mut reads = |node: Node| {
            node.variables().contains(&id)
                || matches!(node, Node::Expr(Expr { kind: ExprKind::Current, .. }))
        };
        (!Node::Expr(&pair[1]).any(&mut reads)).then_some(id)
    })
}

/// `do { … } while (0)` is how a macro spells a block.
fn is_loop(unit: &Unit, stmt: &Stmt) -> bool {
    let StmtKind::Loop(repeat) = &stmt.kind else { return false };
    repeat.tests_first || repeat.condition.evaluate(unit) != Some(false.into())
}

/// The function that regions are being looked for in.
struct Host<'a> {
    id: FunctionId,
    name: &'a str,
    uses: Uses,
    /// Those of the loops around the current statement.
    counters: Vec<VariableId>,
}

impl Chooser<'_> {
    pub fn function(&mut self, id: FunctionId) {
        let (unit, function) = (self.unit, &self.unit.functions[id]);
        let mut is_a_loop = |node: Node| matches!(node, Node::Stmt(stmt) if is_loop(unit, stmt));
        let has_loop = function.body.iter().any(|stmt| Node::Stmt(stmt).any(&mut is_a_loop));
        let is_helper = function.is_static && function.is_called && !has_loop;
        let is_wanted = match self.wanted.map(|wanted| wanted.strip_prefix(function.name.as_str()))
        {
            None => !is_helper,
            Some(rest) => rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_')),
        };
        if !is_wanted {
            return;
        }
        if let Err(refusal) = self.add(id, function.name.clone(), |it| it.function()) {
            self.omit(OmissionKind::Function, &function.name, function.span, &refusal);
            let uses = Uses::of(&function.body, &mut Vec::new());
            self.regions(
                &mut Host { id, name: &function.name, uses, counters: Vec::new() },
                &function.body,
            );
        }
    }

    fn regions(&mut self, host: &mut Host, block: &[Stmt]) {
        for (at, stmt) in block.iter().enumerate() {
            let outer = host.counters.len();
            if is_loop(self.unit, stmt) || matches!(stmt.kind, StmtKind::Scop(_)) {
                // A label right after a loop is where a search goes when it is done.
                let has_exit =
                    matches!(block.get(at + 1), Some(Stmt { kind: StmtKind::Label(_), .. }));
                match self.region(host, &block[at..=at + usize::from(has_exit)]) {
                    Ok(()) => continue,
                    Err(refusal) if is_loop(self.unit, stmt) => {
                        self.omit(OmissionKind::Loop, host.name, stmt.span, &refusal)
                    }
                    Err(refusal) => self.omit(OmissionKind::Region, host.name, stmt.span, &refusal),
                }
            }
            match &stmt.kind {
                StmtKind::Block(inner) | StmtKind::Scop(inner) | StmtKind::Switch(_, inner) => {
                    self.regions(host, inner)
                }
                StmtKind::If(_, arms) => arms.iter().for_each(|arm| self.regions(host, arm)),
                StmtKind::Loop(repeat) => {
                    host.counters.extend(set_by(repeat));
                    self.regions(host, &repeat.body);
                }
                _ => {}
            }
            host.counters.truncate(outer);
        }
    }

    fn region(&mut self, host: &mut Host, stmts: &[Stmt]) -> Result<()> {
        let own = Uses::of(stmts, &mut host.counters);
        let is_needed = |variable| {
            host.counters.contains(&variable) || host.uses.0.get(&variable) > own.0.get(&variable)
        };
        let base = format!("{}_{}", host.name, self.source.position(stmts[0].span).line);
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name =
            [base.clone()].into_iter().chain(numbered).find(|name| !self.names.contains(name));
        self.add(host.id, name.expect("the numbers do not run out"), |translator| {
            translator.region(stmts, &is_needed)
        })
    }

    fn add(
        &mut self,
        host: FunctionId,
        name: String,
        translate: impl Fn(Translator) -> Result<Outline>,
    ) -> Result<()> {
        let own = self.parameters.iter().filter(|(kernel, _)| *kernel == name);
        let requested: Vec<&str> = own.map(|(_, parameter)| parameter.as_str()).collect();
        let attempt = |for_printing| {
            let settings = Settings { for_printing, ..self.settings };
            translate(Translator::new(self.unit, settings, host, &requested))
        };
        let (mut kernel, warnings) = attempt(false)?;
        // The rest of the compiler trusts a kernel. C that is not valid, or that jumps into the
        // scope of an array, can lead to one that it must not.
        kernel.name.clone_from(&name);
        let invalid =
            |problem| Refusal::new(kernel.span, format!("its translation is not valid: {problem}"));
        verify(&kernel).map_err(invalid)?;
        if self.settings.for_printing {
            kernel = Kernel { name: name.clone(), ..attempt(true)?.0 };
        }
        self.names.insert(kernel.name.clone());
        self.import.program.kernels.push(kernel);
        for warning in warnings {
            if !self.import.warnings.contains(&warning) {
                self.import.warnings.push(warning);
            }
        }
        Ok(())
    }

    fn omit(&mut self, kind: OmissionKind, function: &str, span: Span, refusal: &Refusal) {
        self.import.omissions.push(Omission::new(kind, function, span, refusal));
    }
}
