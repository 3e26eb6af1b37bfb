//! Chooses what becomes a kernel: a whole function, or else the largest parts of it that translate.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::Kernel;
use stripmine_ir::loops::verify::verify;
use stripmine_ir::{Source, Span};

use super::regions::{self, Region, is_loop};
use super::translate::{Outline, Settings, Translator};
use super::tree::{FunctionId, Node, Unit};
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

/// The rest of the compiler trusts a kernel. C that is not valid, or that jumps into the scope of an
/// array, can lead to one that it must not.
pub fn check_valid(kernel: &Kernel) -> Result<()> {
    verify(kernel).map_err(|problem| {
        Refusal::new(kernel.span, format!("its translation is not valid: {problem}"))
    })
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
            regions::visit(unit, function, &mut |region| {
                let Err(refusal) = self.region(id, &region) else { return true };
                let first = &region.stmts[0];
                let kind =
                    if is_loop(unit, first) { OmissionKind::Loop } else { OmissionKind::Region };
                self.omit(kind, &function.name, first.span, &refusal);
                false
            });
        }
    }

    fn region(&mut self, host: FunctionId, region: &Region) -> Result<()> {
        let line = self.source.position(region.stmts[0].span).line;
        let base = format!("{}_{line}", self.unit.functions[host].name);
        let numbered = (2..).map(|number| format!("{base}_{number}"));
        let name =
            [base.clone()].into_iter().chain(numbered).find(|name| !self.names.contains(name));
        self.add(host, name.expect("the numbers do not run out"), |it| it.region(region))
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
            Translator::attempt(self.unit, settings, host, &requested, &translate)
        };
        let Outline { mut kernel, warnings, original } = attempt(false)?;
        kernel.name.clone_from(&name);
        check_valid(&kernel)?;
        if self.settings.for_printing {
            kernel = Kernel { name: name.clone(), ..attempt(true)?.kernel };
        }
        self.import.originals.extend(original.map(|original| (name, original)));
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
