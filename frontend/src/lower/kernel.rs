//! Picks the kernels, and lowers their signatures.

use stripmine_ir::loops::{
    Array, Expr, Kernel, MAX_EXTENT, Param, Program, Stmt, StmtKind, Storage, Var, VarId,
};
use stripmine_ir::{Diagnostic, Scalar, Span, Value};

use super::items::{ItemValue, bad_value, given};
use super::{Binding, Lowering, Result, Unit, error};
use crate::Options;
use crate::check::Facts;
use crate::suggest::{did_you_mean, listed};
use crate::syntax::ast::{ExprId, File, Function, ItemId, ItemKind, Name};

pub fn program(
    file: File,
    facts: Facts,
    options: &Options,
    mut step: impl FnMut(),
) -> Result<Program> {
    let unit = Unit::new(file, facts, &options.constants)?;
    let chosen = chosen_kernels(&unit.file, options.kernel.as_deref())?;
    for (name, _) in &options.constants {
        check_settable(&unit, name)?;
    }
    let records = unit.values.iter().filter_map(|(item, value)| match value {
        ItemValue::Record(record, _) => Some((record.clone(), unit.file.items[item].name.span)),
        _ => None,
    });
    step();
    let kernels = chosen.map(|(item, function)| {
        Lowering::new(&unit).kernel(item, function, options).inspect(|_| step())
    });
    Ok(Program { records: records.collect(), kernels: kernels.collect::<Result<_>>()? })
}

fn kernels<'f, 's>(file: &'f File<'s>) -> impl Iterator<Item = (ItemId, &'f Function<'s>)> {
    let functions = file.items.ids().filter_map(|item| Some((item, file.function(item)?)));
    functions.filter(|(_, function)| function.is_kernel)
}

fn chosen_kernels<'f, 's>(
    file: &'f File<'s>,
    wanted: Option<&'f str>,
) -> Result<impl Iterator<Item = (ItemId, &'f Function<'s>)>> {
    let names = || kernels(file).map(|(item, _)| file.items[item].name.text);
    if let Some(wanted) = wanted.filter(|&wanted| !names().any(|name| name == wanted)) {
        let message = match listed(names()) {
            known if known.is_empty() => format!("there is no kernel `{wanted}`, nor any other"),
            known => format!("there is no kernel `{wanted}`; the kernels are {known}"),
        };
        let error = Diagnostic::error(Span::default(), message);
        return Err(Box::new(did_you_mean(error, wanted, names())));
    }
    let is_wanted =
        move |item: ItemId| wanted.is_none_or(|name| file.items[item].name.text == name);
    Ok(kernels(file).filter(move |&(item, _)| is_wanted(item)))
}

/// A name in the options must belong to the file, though not to the kernel that was chosen, so that
/// the same options serve to compile each kernel in turn.
fn check_settable(unit: &Unit, name: &str) -> Result<()> {
    let constants = unit.file.items.values().filter_map(|item| match &item.kind {
        ItemKind::Const { .. } => Some(item.name),
        _ => None,
    });
    let inputs = kernels(&unit.file).flat_map(|(item, function)| {
        let scalars = function.params.iter().filter(|param| param.ty.as_scalar().is_some());
        scalars.map(|param| param.name).chain(unit.facts.sizes[item].iter().copied())
    });
    let mut names: Vec<_> = constants.chain(inputs).map(|name| name.text).collect();
    if names.contains(&name) {
        return Ok(());
    }
    names.sort_unstable();
    names.dedup();
    let message = format!("cannot set `{name}`: it is no constant, size or scalar parameter");
    let mut error = Diagnostic::error(Span::default(), message);
    if !names.is_empty() {
        error = error.with_help(format!("these can be set: {}", listed(names.iter().copied())));
    }
    Err(Box::new(did_you_mean(error, name, names)))
}

impl<'a> Lowering<'a> {
    fn kernel(mut self, item: ItemId, function: &'a Function, options: &Options) -> Result<Kernel> {
        let name = self.frame.unit.file.items[item].name;
        (self.kernel.name, self.kernel.span) = (name.text.to_owned(), name.span);
        self.kernel.results = function.results.clone();
        self.signature(item, function)?;
        self.apply_fixed_directives(function)?;
        fix_constants(&mut self.kernel, &options.constants)?;
        self.for_printing = options.for_printing;
        self.frame.fast = options.fast_math || function.is_fast();
        self.stmts(&function.body)?;
        self.close_body(function.end);
        Ok(Kernel { body: self.block, ..self.kernel })
    }

    /// Every path returns, but once a long `else if` has become a block with exits, the verifier
    /// cannot see that. A last `return`, which is never reached, shows it.
    fn close_body(&mut self, end: Span) {
        let is_closed = matches!(self.block.last(), Some(Stmt { kind: StmtKind::Return(_), .. }));
        if self.has_flat_chain && !is_closed && !self.kernel.results.is_empty() {
            let zeros = self.kernel.results.iter().map(|&ty| Expr::constant(Value::zero(ty)));
            self.emit(StmtKind::Return(zeros.collect()), end);
        }
    }

    fn signature(&mut self, item: ItemId, function: &'a Function) -> Result<()> {
        let unit = self.frame.unit;
        // Any extent may use any of the scalars, so they come first.
        let scalars: Vec<_> = (function.params.iter())
            .map(|param| param.ty.as_scalar().map(|ty| self.input(param.name, ty)))
            .collect();
        self.kernel.sizes =
            unit.facts.sizes[item].iter().map(|&size| self.input(size, Scalar::I64)).collect();
        for (param, scalar) in function.params.iter().zip(scalars) {
            if let Some(var) = scalar {
                self.kernel.params.push(Param::Scalar(var));
                continue;
            }
            let shape = param.ty.shape.iter().map(|&extent| self.param_extent(extent));
            let array = Array {
                name: param.name.text.to_owned(),
                element: unit.element(&param.ty),
                shape: shape.collect::<Result<_>>()?,
                strides: None,
                storage: Storage::Param { access: param.access, restrict: param.restrict },
                span: param.name.span,
            };
            let array = self.kernel.arrays.push(array);
            self.kernel.params.push(Param::Array(array));
            self.bind_array(param.name, array);
        }
        Ok(())
    }

    fn input(&mut self, name: Name, ty: Scalar) -> VarId {
        let var = self.kernel.new_var(name.text, ty, false, name.span);
        self.frame.bindings.insert(name.span, Binding::Value(self.kernel.read(var)));
        var
    }

    /// The caller evaluates it, so it has to stay one expression.
    fn param_extent(&mut self, extent: ExprId) -> Result<Expr> {
        let value = self.index(extent)?;
        if self.block.is_empty() && !value.reads_memory() {
            return Ok(value);
        }
        let message = "the extent of a parameter must be a short expression of sizes, integer \
                       parameters and constants";
        error(self.span(extent), message)
    }

    fn apply_fixed_directives(&mut self, function: &Function) -> Result<()> {
        for directive in &function.directives {
            if let [input, value] = directive.args[..]
                && let Some(var) = self.expr(input)?.as_var()
            {
                fix(&mut self.kernel, var, self.frame.unit.evaluate(value)?, directive.span)?;
            }
        }
        Ok(())
    }
}

/// Fixes the sizes and scalar parameters that `constants` names. Other names are ignored.
pub fn fix_constants(kernel: &mut Kernel, constants: &[(String, String)]) -> Result<()> {
    for var in kernel.scalar_inputs().collect::<Vec<_>>() {
        let Var { ref name, ty, span, .. } = kernel.vars[var];
        if let Some((name, text)) = constants.iter().rfind(|(given, _)| given == name) {
            fix(kernel, var, given(Name { text: name, span }, text, ty)?, span)?;
        }
    }
    Ok(())
}

fn fix(kernel: &mut Kernel, var: VarId, value: Value, span: Span) -> Result<()> {
    let input = &mut kernel.vars[var];
    let problem = match input.fixed.replace(value) {
        Some(fixed) if fixed != value => format!("it is fixed to {fixed} already"),
        _ if kernel.sizes.contains(&var) && value.bits() > MAX_EXTENT as u64 => {
            format!("a size lies in 0..=2^48, and {value} does not")
        }
        _ => return Ok(()),
    };
    Err(bad_value(&input.name, span, &problem))
}
