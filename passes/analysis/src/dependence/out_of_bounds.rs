//! Warnings about accesses that are sure to be out of bounds.
//!
//! An access is *sure* to be if every call that evaluates it at all also evaluates it out of bounds.
//! `y[i]` for `i < n` in an array of `m` elements is not: that is the caller's business.

use stripmine_ir::Diagnostic;
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, StmtKind};

use super::encode::Encoder;
use super::region::{ReferenceId, Region};
use super::witness::Example;
use crate::sets::{Answer, Linear, Set};
use crate::{Affine, Facts};

/// Later suspects are not followed up, since each costs tens of microseconds.
const MAX_SUSPECTS: usize = 32;

/// One warning, with a witness, for each such reference. It is one quick walk if there are none.
pub fn out_of_bounds_warnings(kernel: &Kernel) -> Vec<Diagnostic> {
    convictions(kernel).into_iter().map(|(_, warning)| warning).collect()
}

/// The arrays of those references whose first subscript is sure to be negative.
pub fn underruns(kernel: &Kernel) -> Vec<ArrayId> {
    let suspects = convictions(kernel).into_iter().map(|(suspect, _)| suspect);
    suspects.filter(|it| it.dimension == 0 && !it.past_end).map(|it| it.place.array).collect()
}

fn convictions(kernel: &Kernel) -> Vec<(Suspect<'_>, Diagnostic)> {
    let start = Facts::new(kernel);
    let mut search = Search { kernel, suspects: Vec::new() };
    start.clone().walk(kernel, &kernel.body, &mut |stmt, facts| {
        stmt.for_each_expr(|expr| search.expr(expr, facts));
        if let StmtKind::Store(place, _) = &stmt.kind {
            search.place(place, facts);
        }
    });
    if search.suspects.is_empty() {
        return Vec::new();
    }
    let region = Region::new(kernel, &start, &kernel.body);
    let mut warnings: Vec<(Suspect, Diagnostic)> = Vec::new();
    for suspect in search.suspects {
        let is_suspect = |&id: &ReferenceId| {
            region.references[id]
                .accessed
                .place()
                .is_some_and(|own| std::ptr::eq(own, suspect.place))
        };
        if warnings.iter().all(|(_, warning)| warning.span != suspect.place.span)
            && let Some(id) = region.references.ids().find(is_suspect)
            && let Ok(Some(warning)) = region.convict(id, &suspect)
        {
            warnings.push((suspect, warning));
        }
    }
    warnings
}

/// A subscript whose range passes an end of its array.
struct Suspect<'a> {
    place: &'a Place,
    dimension: usize,
    extent: Expr,
    past_end: bool,
    /// It is out of bounds each time that it is evaluated.
    always: bool,
}

struct Search<'a> {
    kernel: &'a Kernel,
    suspects: Vec<Suspect<'a>>,
}

impl<'a> Search<'a> {
    fn expr(&mut self, expr: &'a Expr, facts: &mut Facts) {
        if let ExprKind::Select(parts) = &expr.kind {
            self.expr(&parts[0], facts);
            for (arm, holds) in [(&parts[1], true), (&parts[2], false)] {
                let mark = facts.assume(&parts[0], holds);
                self.expr(arm, facts);
                facts.rewind(mark);
            }
            return;
        }
        expr.for_each_operand(|operand| self.expr(operand, facts));
        if let ExprKind::Load(place) = &expr.kind {
            self.place(place, facts);
        }
    }

    fn place(&mut self, place: &'a Place, facts: &Facts) {
        let dimensions = self.kernel.layout(place).dimensions;
        for (dimension, (index, layout)) in place.indices().zip(dimensions).enumerate() {
            let Some(index) = facts.valid_index(index) else { continue };
            let room = facts.exact(&layout.extent) - &index - 1;
            for (margin, past_end) in [(index, false), (room, true)] {
                let is_negative = |margin: Affine| facts.proves(&(-margin - 1));
                if self.suspects.len() < MAX_SUSPECTS
                    && !facts.proves(&margin)
                    && facts.least(&margin, 0).is_some_and(is_negative)
                {
                    let (extent, always) = (layout.extent.clone(), is_negative(margin));
                    self.suspects.push(Suspect { place, dimension, extent, past_end, always });
                }
            }
        }
    }
}

impl Region<'_> {
    fn convict(&self, id: ReferenceId, suspect: &Suspect) -> Answer<Option<Diagnostic>> {
        let reference = &self.references[id];
        let mut encoder = Encoder::new(self, None);
        encoder.enter(reference.scope, 0)?;
        let subscripts = reference.subscripts.iter().map(|index| encoder.form(&index.form, 0));
        let subscripts: Vec<Linear> = subscripts.collect::<Answer<_>>()?;
        let counters = self.loops_around(id).iter().map(|&around| encoder.counter(around, 0));
        let counters: Vec<Linear> = counters.collect::<Answer<_>>()?;
        let (index, extent) = (&subscripts[suspect.dimension], encoder.expr(&suspect.extent, 0)?);
        let evaluated = encoder.set()?;
        let excess = if suspect.past_end { index.minus(&extent)? } else { index.scaled(-1, -1)? };
        encoder.require(Set::not_negative(excess))?;

        if !suspect.always {
            let is_outside = |variable: usize| {
                let mut unknowns = encoder.unknowns.iter().filter(|(_, own)| *own == variable);
                unknowns.any(|(term, _)| self.effects.is_invariant_term(term))
            };
            let inside = (0..encoder.variables).filter(|&variable| !is_outside(variable));
            let unknown_step =
                self.loops_around(id).iter().any(|&l| self.loops[l].step().is_none());
            if unknown_step
                || self.needs_data(&encoder)
                || encoder.unknowns.iter().any(|&(_, variable)| !is_outside(variable))
                || !evaluated.subtract(&encoder.set()?.project_out(inside)?)?.is_empty()?
            {
                return Ok(None);
            }
        }

        let Some(Example { point, inputs }) = self.example(&mut encoder)? else { return Ok(None) };
        let values =
            |forms: &[Linear]| forms.iter().map(|f| f.at(&point)).collect::<Answer<Vec<_>>>();
        let element = self.element(suspect.place, &values(&subscripts)?);
        let given = self.assignments(inputs.iter());
        let given = if given.is_empty() { given } else { format!("with {given}, ") };
        let actor = match self.iteration(id, &values(&counters)?) {
            iteration if iteration.is_empty() => "it".to_owned(),
            iteration => format!("iteration {iteration}"),
        };
        let verb = if reference.write { "writes" } else { "reads" };
        let limit = match suspect.past_end {
            true => format!("the extent is {}", extent.at(&point)?),
            false => "subscripts start at 0".to_owned(),
        };
        let text = self.text(id);
        let message =
            format!("`{text}` is out of bounds: {given}{actor} {verb} {element}, and {limit}");
        let help = "a call that gets here fails; narrow the loop, or test the subscript first";
        Ok(Some(Diagnostic::warning(suspect.place.span, message).with_help(help)))
    }
}
