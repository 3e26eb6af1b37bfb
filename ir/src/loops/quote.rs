//! A kernel in the words of its author.
//!
//! A front end invents variables, such as the position of a C pointer or the counter of an operation
//! on whole arrays. A message that names one helps nobody, so reports work on a renamed copy.

use std::sync::Arc;

use super::walk::walk_places;
use super::{Expr, Kernel, Stmt, StmtKind, Storage, Var, VarId, walk_exprs, walk_stmts};
use crate::{Language, Source, Span};

/// How the name of a loop counter starts if the source has none for it.
const ANONYMOUS: char = '#';

impl Kernel {
    /// The same kernel, whose messages quote `source`. Each invented variable and array is named
    /// by the text that it was made for, and each invented counter by its depth, as in `#1`.
    pub fn for_reports(&self, source: &Arc<Source>) -> Kernel {
        let mut kernel = Kernel { source: Some(Arc::clone(source)), ..self.clone() };
        // What stands for a whole function has no text of its own.
        let text_for = |name: &str, span: Span| {
            let is_invented = source.find_word(span, name).is_none() && !span.contains(self.span);
            is_invented.then(|| source.excerpt(span)).filter(|text| !text.is_empty())
        };
        let rename =
            |name: &mut String, span: Span| *name = text_for(name, span).unwrap_or(name.clone());
        // Python declares nothing, so the name of a variable may stand only where it is assigned.
        walk_stmts(&self.body, &mut |stmt| {
            if let StmtKind::Assign(var, _) = stmt.kind
                && source.find_word(kernel.vars[var].span, &self.vars[var].name).is_none()
                && let Some(word) = source.find_word(stmt.span, &self.vars[var].name)
            {
                kernel.vars[var].span = word;
            }
        });
        walk_stmts(&self.body, &mut |stmt| {
            if let Some(var) = stmt.declared_var().filter(|_| !stmt.is_loop()) {
                let Var { name, span, .. } = &mut kernel.vars[var];
                rename(name, *span);
            }
        });
        self.scalar_inputs()
            .for_each(|var| rename(&mut kernel.vars[var].name, self.vars[var].span));
        kernel.arrays.values_mut().for_each(|array| rename(&mut array.name, array.span));
        // The parameter `im_w` stands for what C calls `im->w`.
        let member = |text: &str, name: &str| {
            let path = text.split('[').next().unwrap_or(text);
            (path.replace("->", "_").replace('.', "_") == name).then(|| path.to_owned())
        };
        walk_exprs(&self.body, &mut |expr| {
            if let Some(var) = expr.as_var().filter(|_| source.language() == Language::C)
                && self.vars[var].name.contains('_')
                && let Some(path) = member(source.slice(expr.span), &self.vars[var].name)
            {
                (kernel.vars[var].name, kernel.vars[var].span) = (path, expr.span);
            }
        });
        walk_places(&self.body, &mut |place, _| {
            if let Some(path) = member(source.slice(place.span), &self.arrays[place.array].name) {
                kernel.arrays[place.array].name = path;
            }
        });
        // `kept = np.empty(n)` makes an array that its uses name.
        walk_places(&self.body, &mut |place, _| {
            let (array, text) = (&self.arrays[place.array], source.slice(place.span));
            if let Some(name) = text.split('[').next().filter(|_| array.storage == Storage::Local)
                && !name.is_empty()
                && name.chars().all(|c| c.is_alphanumeric() || c == '_')
                && text_for(&array.name, array.span).is_some()
                && self.arrays.values().all(|other| other.name != name)
            {
                name.clone_into(&mut kernel.arrays[place.array].name);
            }
        });
        kernel.number_counters();
        kernel
    }

    /// Names the counters that the source lacks by the depth of their loops.
    pub fn number_counters(&mut self) {
        let (mut pending, mut anonymous) = (vec![(&self.body, 1)], Vec::new());
        while let Some((block, depth)) = pending.pop().filter(|_| self.source.is_some()) {
            for stmt in block {
                let counter = stmt.as_for().filter(|_| self.counter_name(stmt).is_none());
                anonymous.extend(counter.map(|it| (it.var, depth)));
                let depth = depth + usize::from(stmt.is_loop());
                pending.extend(stmt.blocks().map(|inner| (inner, depth)));
            }
        }
        for (var, depth) in anonymous {
            self.vars[var].name = format!("{ANONYMOUS}{depth}");
        }
    }

    /// The variable of a `for` loop, unless a front end or a pass invented it.
    pub fn counter_name(&self, stmt: &Stmt) -> Option<&str> {
        let var = &self.vars[stmt.as_for()?.var];
        let is_written = match &self.source {
            Some(source) => {
                [stmt.span, var.span].iter().any(|&it| source.find_word(it, &var.name).is_some())
            }
            // The number of a trip has the span of its loop.
            None => var.span != stmt.span,
        };
        is_written.then_some(&var.name)
    }

    /// The name of `var`, unless the source is known and lacks it.
    pub fn written_name(&self, var: VarId) -> Option<&str> {
        let var = &self.vars[var];
        let is_named = |source: &Arc<Source>| {
            !var.name.starts_with(ANONYMOUS)
                && (source.find_word(var.span, &var.name).is_some()
                    || source.excerpt(var.span) == var.name)
        };
        self.source.as_ref().is_none_or(is_named).then_some(&var.name)
    }

    /// The name of a loop variable in a schedule, which is a mere mark if the source has none.
    pub fn axis_name(&self, var: VarId) -> String {
        let name = &self.vars[var].name;
        let is_shown = name.starts_with(ANONYMOUS) || self.written_name(var).is_some();
        if is_shown { name.clone() } else { ANONYMOUS.into() }
    }

    /// Whether the source has a name for each variable in `expr`.
    pub fn has_names_for(&self, expr: &Expr) -> bool {
        !expr.any(&mut |part| part.as_var().is_some_and(|var| self.written_name(var).is_none()))
    }

    /// The text of `span`, if the source is known and has any there.
    pub fn quote(&self, span: Span) -> Option<String> {
        Some(self.source.as_ref()?.excerpt(span)).filter(|text| !text.is_empty())
    }
}
