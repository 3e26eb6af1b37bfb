//! Makes a failing kernel small.
//!
//! It tries one small edit of the loop IR after another, prints the result as a test case, and keeps
//! it if it still fails. An edit need not make sense: the verifier and the front end turn it down.

use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Hints, Kernel, Param, Stmt, StmtKind, print, walk_exprs_mut,
    walk_stmts_mut,
};
use stripmine_ir::{Element, Scalar, Value};

use crate::case::Settings;

/// The smallest case found for which `fails` holds, or `None` if it does not hold even for the first.
/// `trial` has the comments that select the target and the passes.
pub fn shrink(
    kernel: &Kernel,
    settings: &Settings,
    trial: &str,
    mut fails: impl FnMut(&str) -> bool,
) -> Option<String> {
    let mut best = Candidate { kernel: kernel.clone(), trial: trial.to_owned() };
    let mut best_text = Some(best.text(settings)).filter(|text| fails(text))?;
    loop {
        let before = best_text.len();
        for edit in [drop_pass, edit_statement, drop_result, edit_expression, drop_parameter] {
            let mut index = 0;
            while let Some(candidate) = edit(&best, index) {
                let text = verify(&candidate.kernel).ok().map(|()| candidate.text(settings));
                match text.filter(|text| text.len() < best_text.len() && fails(text)) {
                    Some(text) => (best, best_text) = (candidate, text),
                    None => index += 1,
                }
            }
        }
        if best_text.len() == before {
            return Some(best_text);
        }
    }
}

#[derive(Clone)]
struct Candidate {
    kernel: Kernel,
    trial: String,
}

impl Candidate {
    fn text(&self, settings: &Settings) -> String {
        let kernel = &self.kernel;
        let arrays = kernel.array_params().map(|array| &kernel.arrays[array].name);
        let names = kernel.scalar_inputs().map(|var| &kernel.vars[var].name).chain(arrays);
        let forms =
            names.filter_map(|name| Some(format!(" {name}={}", settings.arguments.get(name)?)));
        let (arguments, seed) = (forms.collect::<String>(), settings.seed);
        let doubt = if settings.doubts_ivdep { "// doubt: @ivdep\n" } else { "" };
        format!(
            "{}{doubt}// seed: {seed}\n// args:{arguments}\n{}",
            self.trial,
            print::kernel(kernel)
        )
    }
}

// Each of these makes the edit with the given number, or gives `None` if there are not that many.

fn drop_pass(best: &Candidate, index: usize) -> Option<Candidate> {
    let list = best.trial.lines().find_map(|line| line.strip_prefix("// passes: "))?;
    let mut passes: Vec<_> = list.split_terminator(',').collect();
    passes.get(index)?;
    passes.remove(index);
    let [old, new] = [list, &passes.join(",")].map(|list| format!("// passes: {list}"));
    Some(Candidate { trial: best.trial.replace(&old, &new), ..best.clone() })
}

fn edit_statement(best: &Candidate, mut index: usize) -> Option<Candidate> {
    let mut candidate = best.clone();
    edit_block(&mut candidate.kernel.body, &mut index).then_some(candidate)
}

fn edit_block(block: &mut Block, index: &mut usize) -> bool {
    for at in 0..block.len() {
        let mut replacements = replacements(&block[at]);
        if *index < replacements.len() {
            block.splice(at..=at, replacements.swap_remove(*index));
            return true;
        }
        *index -= replacements.len();
        if block[at].blocks_mut().any(|inner| edit_block(inner, index)) {
            return true;
        }
    }
    false
}

fn replacements(stmt: &Stmt) -> Vec<Block> {
    let mut replacements = vec![Block::new()];
    replacements.extend(stmt.blocks().cloned());
    if let Some(for_loop) = stmt.as_for() {
        let first = Stmt::new(StmtKind::Let(for_loop.var, for_loop.start.clone()), stmt.span);
        replacements.push([first].into_iter().chain(for_loop.body.clone()).collect());
        let plain = stripmine_ir::loops::For { hints: Hints::default(), ..for_loop.clone() };
        replacements.push(vec![Stmt::new(StmtKind::For(Box::new(plain)), stmt.span)]);
    }
    replacements
}

fn drop_result(best: &Candidate, index: usize) -> Option<Candidate> {
    let mut candidate = best.clone();
    candidate.kernel.results.get(index)?;
    candidate.kernel.results.remove(index);
    walk_stmts_mut(&mut candidate.kernel.body, &mut |stmt| {
        if let StmtKind::Return(values) = &mut stmt.kind {
            values.remove(index);
        }
    });
    Some(candidate)
}

fn edit_expression(best: &Candidate, index: usize) -> Option<Candidate> {
    let (mut candidate, mut remaining) = (best.clone(), Some(index));
    walk_exprs_mut(&mut candidate.kernel.body, &mut |expr| {
        let Some(index) = remaining else { return };
        let mut simpler = simpler(expr);
        remaining = index.checked_sub(simpler.len());
        if remaining.is_none() {
            *expr = simpler.swap_remove(index);
        }
    });
    remaining.is_none().then_some(candidate)
}

fn simpler(expr: &Expr) -> Vec<Expr> {
    let mut simpler = Vec::new();
    if !matches!(expr.kind, ExprKind::Load(_)) {
        expr.for_each_operand(|operand| simpler.push(operand.clone().cast(expr.ty)));
    }
    simpler.push(Expr::constant(Value::from(true).cast(expr.ty)));
    simpler
}

fn drop_parameter(best: &Candidate, index: usize) -> Option<Candidate> {
    let mut candidate = best.clone();
    let kernel = &mut candidate.kernel;
    if let Param::Array(array) = *kernel.params.get(index)? {
        // Its record would still be printed.
        kernel.arrays[array].element = Element::Scalar(Scalar::U8);
    }
    kernel.params.remove(index);
    // A size that no extent gives any more becomes a parameter.
    let extents: Vec<_> =
        kernel.array_params().flat_map(|array| &kernel.arrays[array].shape).collect();
    let (sizes, orphans): (Vec<_>, Vec<_>) = kernel
        .sizes
        .iter()
        .partition(|&&size| extents.iter().any(|extent| extent.as_var() == Some(size)));
    kernel.sizes = sizes;
    kernel.params.extend(orphans.into_iter().map(Param::Scalar));
    Some(candidate)
}
