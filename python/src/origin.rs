//! Generated source whose errors and explanations point into the text that it was generated from.

use stripmine_ir::loops::{ExprKind, Kernel, Program, StmtKind, walk_stmts_mut};
use stripmine_ir::{Diagnostic, Source, Span};

/// Ranges of the generated text, each with its range in the original. They nest, and are in the
/// order in which they open.
pub type Origins = Vec<(u32, u32, u32, u32)>;

pub fn parse(
    generated: &Source,
    options: &stripmine_frontend::Options,
    origins: Origins,
) -> Result<Program, Vec<Diagnostic>> {
    let relocate = |span: &mut Span| {
        let opened = origins.partition_point(|origin| origin.0 <= span.start);
        let innermost = origins[..opened].iter().rfind(|origin| span.end <= origin.1);
        *span = innermost.map_or(Span::default(), |&(.., start, end)| Span { start, end });
    };
    let mut parsed = stripmine_frontend::parse(generated, options);
    match &mut parsed {
        Ok(program) => program.kernels.iter_mut().for_each(|k| for_each_span(k, relocate)),
        Err(errors) => {
            for error in errors {
                relocate(&mut error.span);
                error.related.clear();
            }
        }
    }
    parsed
}

fn for_each_span(kernel: &mut Kernel, visit: impl Fn(&mut Span)) {
    visit(&mut kernel.span);
    kernel.vars.values_mut().for_each(|var| visit(&mut var.span));
    let mut in_expr = |expr: &mut stripmine_ir::loops::Expr| {
        visit(&mut expr.span);
        match &mut expr.kind {
            ExprKind::Load(place) => visit(&mut place.span),
            ExprKind::Relation(_, places) => places.iter_mut().for_each(|p| visit(&mut p.span)),
            _ => {}
        }
    };
    for array in kernel.arrays.values_mut() {
        visit(&mut array.span);
        array.shape.iter_mut().for_each(|extent| extent.walk_mut(&mut in_expr));
    }
    walk_stmts_mut(&mut kernel.body, &mut |stmt| {
        visit(&mut stmt.span);
        if let StmtKind::Store(place, _) = &mut stmt.kind {
            visit(&mut place.span);
        }
        stmt.for_each_expr_mut(|expr| expr.walk_mut(&mut in_expr));
    });
}
