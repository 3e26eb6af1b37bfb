//! From the statements of the loop IR to those of the source.

use std::collections::BTreeSet;

use stripmine_ir::loops::{Kernel, Stmt, StmtKind};
use stripmine_ir::{Language, Source, Span};
use stripmine_passes::analysis::{self, Accessed, ReferenceId, Region};

use super::{Reference, Statement};

pub struct Translator<'r, 'a> {
    source: &'r Source,
    region: &'r Region<'a>,
    /// For each statement of the region, the index of the source statement that it is part of, if any.
    pub rows: Vec<Option<usize>>,
}

impl<'r, 'a> Translator<'r, 'a> {
    /// A front end spells one statement as several when it inlines a math function or names a part
    /// of a long expression. Those come just before it, and lie within its span.
    pub fn new(source: &'r Source, region: &'r Region<'a>) -> Self {
        let statements = &region.statements;
        // Counted from the end, since a host comes after its helpers.
        let (mut rows, mut count) = (vec![None; statements.len()], 0);
        let mut host: Option<&analysis::Statement> = None;
        for (index, statement) in statements.iter().enumerate().rev() {
            // The contents of a fresh temporary are nobody's store.
            if matches!(statement.stmt.kind, StmtKind::Alloc { zeroed: false, .. }) {
                continue;
            }
            let is_helper = host.is_some_and(|host| {
                host.stmt.span.contains(statement.stmt.span)
                    && host.innermost == statement.innermost
                    && !statement.stmt.is_loop()
            });
            if is_helper || !is_invented(source, region.kernel, statement.stmt) {
                count += usize::from(!is_helper);
                host = if is_helper { host } else { Some(statement) };
                rows[index] = Some(count);
            }
        }
        let rows = rows.into_iter().map(|row| Some(count - row?)).collect();
        Translator { source, region, rows }
    }

    pub fn statements(&self) -> Vec<Statement> {
        let mut counts = [0, 0];
        let rows = self.region.statements.iter().zip(&self.rows);
        let numbered: Vec<_> =
            rows.filter_map(|(statement, &row)| Some((statement, row?))).collect();
        let groups = numbered.chunk_by(|a, b| a.1 == b.1).map(|group| {
            let (host, row) = group[group.len() - 1];
            let is_loop = host.stmt.is_loop();
            counts[usize::from(is_loop)] += 1;
            // The outermost of the group knows where it is in the source.
            let (outermost, _) = group[0];
            let mut statement = Statement {
                label: format!(
                    "{}{}",
                    if is_loop { 'L' } else { 'S' },
                    counts[usize::from(is_loop)]
                ),
                file: self.source.header_of(host.stmt.span).map(str::to_owned),
                line: self.source.position(host.stmt.span).line,
                text: self.source.excerpt(host.stmt.span),
                parent: std::iter::successors(outermost.parent, |&it| {
                    self.region.statement(it).parent
                })
                .find_map(|parent| self.rows[parent.index()])
                .filter(|&parent| parent < row),
                is_loop,
                is_else: outermost.block == 1,
                reads: Vec::new(),
                writes: Vec::new(),
            };
            let helpers = &group[..group.len() - 1];
            let temporaries: BTreeSet<_> =
                helpers.iter().filter_map(|(helper, _)| helper.stmt.declared_var()).collect();
            let mut seen = BTreeSet::new();
            for id in group.iter().flat_map(|(part, _)| part.references()) {
                let (reference, text) = (&self.region.references[id], self.text(id));
                if !matches!(reference.accessed, Accessed::Var(var) if temporaries.contains(&var))
                    && self.is_written(id)
                    && seen.insert((reference.write, text.clone()))
                {
                    if reference.write { &mut statement.writes } else { &mut statement.reads }
                        .push(text);
                }
            }
            statement
        });
        groups.collect()
    }

    fn text(&self, id: ReferenceId) -> String {
        // As the load in `for item in array` is.
        let innermost = self.region.statement(self.region.references[id].statement).innermost;
        let is_implied = |span| innermost.is_some_and(|it| self.region.loops[it].stmt.span == span);
        match self.region.references[id].accessed {
            Accessed::Place(place) if !is_implied(place.span) => self.source.excerpt(place.span),
            other => other.name(self.region.kernel).to_owned(),
        }
    }

    /// Whether the source names what a reference accesses.
    fn is_written(&self, id: ReferenceId) -> bool {
        match self.region.references[id].accessed {
            Accessed::Var(var) => self.region.kernel.written_name(var).is_some(),
            _ => true,
        }
    }

    /// Gives `None` for one that the source lacks.
    pub fn reference(&self, id: ReferenceId) -> Option<Reference> {
        let (reference, text) = (&self.region.references[id], self.text(id));
        let span = match reference.accessed {
            Accessed::Place(_) => reference.span,
            _ => self.source.find_word(reference.span, &text).unwrap_or(reference.span),
        };
        let statement = self.rows[reference.statement.index()].filter(|_| self.is_written(id))?;
        Some(Reference {
            statement,
            line: self.source.position(span).line,
            text,
            bytes: span.range(),
        })
    }
}

/// Whether a front end made `stmt` of something that is no statement, such as the declaration of a
/// parameter that the function changes, or a check that the language implies.
fn is_invented(source: &Source, kernel: &Kernel, stmt: &Stmt) -> bool {
    let is_name = || source.slice(stmt.span).chars().all(|c| c.is_alphanumeric() || c == '_');
    match stmt.kind {
        _ if source.language() == Language::Loop || stmt.is_loop() => false,
        _ if stmt.span == Span::default() || stmt.span.contains(kernel.span) => true,
        StmtKind::Let(..) => is_name(),
        StmtKind::Require(_) => !source.slice(stmt.span).starts_with("assert"),
        StmtKind::Block(..) => true,
        _ => false,
    }
}
