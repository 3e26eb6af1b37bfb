//! A kernel as a C function.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;

use crate::{Element, FaultKind, Value};
use stripmine_ir::loops::{
    Array, ArrayId, Expr, ExprKind, For, Kernel, Label, Stmt, StmtKind, Storage, VarId, walk_stmts,
};
use stripmine_ir::{BinOp, Id};

use super::declarations::{Pointers, prototype, scalar, unaligned_typedef};
use super::expr::literal;
use super::names::{self, Names};

/// The largest local array that goes on the stack.
const STACK_BYTES: u64 = 16 << 10;

/// The functions of one file, and the helpers that they call.
#[derive(Default)]
pub struct Unit {
    helpers: BTreeSet<String>,
    functions: Vec<String>,
}

impl Unit {
    pub fn add(&mut self, kernel: &Kernel, pointers: Pointers) {
        if !pointers.aligned {
            let elements = kernel.array_params().map(|array| &kernel.arrays[array].element);
            self.helpers.extend(elements.map(unaligned_typedef));
        }
        let function = Function {
            kernel,
            names: Names::new(kernel),
            helpers: &mut self.helpers,
            wrapped_flag: None,
            pointers,
            text: String::new(),
            depth: 0,
            scope: Vec::new(),
            innermost_loop: None,
            gotos: HashSet::new(),
        };
        self.functions.push(function.write());
    }

    pub fn finish(self) -> String {
        self.helpers.into_iter().chain(self.functions).collect::<Vec<_>>().join("\n")
    }
}

pub(super) struct Function<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) names: Names,
    pub(super) helpers: &'a mut BTreeSet<String>,
    /// Inside an `exact`, the variable that notes whether anything wrapped.
    pub(super) wrapped_flag: Option<String>,
    pointers: Pointers,
    text: String,
    depth: usize,
    /// The names of the locals that are in scope.
    scope: Vec<String>,
    innermost_loop: Option<Label>,
    gotos: HashSet<String>,
}

impl Function<'_> {
    fn write(mut self) -> String {
        let kernel = self.kernel;
        // A matrix arrives as a pointer to its first element, and is used as a pointer to its rows.
        let mut matrices = Vec::new();
        for id in kernel.array_params().filter(|&id| kernel.arrays[id].shape.len() > 1) {
            let flat = self.names.fresh(&format!("{}_data", kernel.arrays[id].name), 1);
            matrices.push((id, std::mem::replace(&mut self.names.arrays[id], flat)));
        }
        let head = prototype(kernel, &self.names, self.pointers);
        let label = names::asm_label(kernel);
        if !label.is_empty() {
            self.line(format!("{head}{label};"));
        }
        self.open(head);
        for (id, array) in kernel.arrays.iter() {
            if let Storage::Constant(bytes) = &array.storage {
                self.constant(id, bytes);
            }
        }
        for (flag, array) in kernel.null_flags() {
            self.line(format!("bool {} = !{};", self.names.vars[flag], self.names.arrays[array]));
        }
        for (id, name) in matrices {
            let flat = std::mem::replace(&mut self.names.arrays[id], name);
            self.rows(id, &flat);
        }
        self.statements(&kernel.body);
        if !matches!(kernel.body.last(), Some(Stmt { kind: StmtKind::Return(_), .. })) {
            self.line("return 0;");
        }
        self.close();
        self.text
    }

    fn line(&mut self, text: impl Display) {
        self.text += &format!("{:1$}{text}\n", "", 4 * self.depth);
    }

    fn open(&mut self, head: impl Display) {
        self.line(format!("{head} {{").trim_start());
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    fn declare(&mut self, wanted: &str, number: usize) -> String {
        let name = self.names.fresh(wanted, number);
        self.scope.push(name.clone());
        name
    }

    fn declare_var(&mut self, var: VarId) -> String {
        self.names.vars[var] = self.declare(&self.kernel.vars[var].name, var.index());
        self.names.vars[var].clone()
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let outer = self.scope.len();
        inside(self);
        self.scope.drain(outer..).for_each(|name| self.names.release(&name));
    }

    fn statements(&mut self, block: &[Stmt]) {
        self.scoped(|this| block.iter().for_each(|stmt| this.statement(stmt)));
    }

    fn statement(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(var, value) => {
                let qualifier = if self.kernel.vars[*var].mutable { "" } else { "const " };
                let (ty, value, name) =
                    (scalar(value.ty), self.expr(value), self.declare_var(*var));
                self.line(format!("{qualifier}{ty} {name} = {value};"));
            }
            StmtKind::Assign(var, value) => {
                self.assign(self.names.vars[*var].clone(), &self.kernel.read(*var), value);
            }
            StmtKind::Store(place, value) => {
                let target = self.place(place);
                self.assign(target, &Expr::load(place.clone(), value.ty), value);
            }
            StmtKind::Alloc { array, .. } => self.allocate(*array),
            StmtKind::If { condition, then, otherwise } => {
                self.branches("if", condition, then, otherwise);
            }
            StmtKind::For(for_loop) => self.scoped(|this| {
                let head = this.for_head(for_loop);
                this.repeat(&head, for_loop.label, &for_loop.body);
            }),
            StmtKind::While(while_loop) => {
                let head = format!("while ({})", self.expr(&while_loop.condition));
                self.repeat(&head, while_loop.label, &while_loop.body);
            }
            StmtKind::Block(label, body) => self.block("end", *label, body),
            StmtKind::Break(label) => self.jump("break", "end", *label),
            StmtKind::Continue(label) => self.jump("continue", "next", *label),
            StmtKind::Return(values) => {
                for (k, value) in values.iter().enumerate() {
                    let value = self.expr(value);
                    self.line(format!("*{} = {value};", self.names.results[k]));
                }
                self.line("return 0;");
            }
            StmtKind::Require(_) => {}
            StmtKind::Call(..) => unreachable!("no source file calls a host"),
        }
    }

    /// Writes `x += y` where it can. `current` reads the target.
    fn assign(&mut self, target: String, current: &Expr, value: &Expr) {
        let (symbol, value) = match &value.kind {
            ExprKind::Binary(op, a, b) if a.kind == current.kind => match op {
                BinOp::Add => ("+=", &**b),
                BinOp::Sub => ("-=", &**b),
                BinOp::Mul if value.ty.is_float() => ("*=", &**b),
                BinOp::Div if value.ty.is_float() => ("/=", &**b),
                _ => ("=", value),
            },
            _ => ("=", value),
        };
        let value = self.expr(value);
        self.line(format!("{target} {symbol} {value};"));
    }

    fn branches(&mut self, keyword: &str, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.expr(condition);
        self.open(format!("{keyword} ({condition})"));
        self.statements(then);
        match otherwise {
            [] => {}
            [Stmt { kind: StmtKind::If { condition, then, otherwise }, .. }] => {
                self.depth -= 1;
                return self.branches("} else if", condition, then, otherwise);
            }
            _ => {
                self.depth -= 1;
                self.open("} else");
                self.statements(otherwise);
            }
        }
        self.close();
    }

    /// C tests the bound again and again, so one that may change is kept in a variable.
    fn for_head(&mut self, for_loop: &For) -> String {
        let (kernel, start) = (self.kernel, self.expr(&for_loop.start));
        let (end, step) = (self.expr(&for_loop.end), self.expr(&for_loop.step));
        let var = self.declare_var(for_loop.var);
        let mut first = format!("int64_t {var} = {start}");
        let mut once = |expr: &Expr, text: String, role: &str| {
            let is_mutable = |var| kernel.vars[var].mutable;
            if !expr.reads_memory() && !expr.any(&mut |part| part.as_var().is_some_and(is_mutable))
            {
                return text;
            }
            let name = self.declare(&format!("{var}_{role}"), 1);
            first += &format!(", {name} = {text}");
            name
        };
        let end = once(&for_loop.end, end.compared(), "end");
        let advance = match for_loop.step.as_int() {
            Some(1) => "++".to_owned(),
            Some(-1) => "--".to_owned(),
            _ => format!(" += {}", once(&for_loop.step, step.to_string(), "step")),
        };
        let order = if for_loop.counts_down() { ">" } else { "<" };
        let or_equal = if for_loop.inclusive { "=" } else { "" };
        format!("for ({first}; {var} {order}{or_equal} {end}; {var}{advance})")
    }

    fn repeat(&mut self, head: &str, label: Label, body: &[Stmt]) {
        let outer = self.innermost_loop.replace(label);
        self.open(head);
        if continues_from_inner_loop(label, body) {
            self.block("next", label, body);
        } else {
            self.statements(body);
        }
        self.close();
        self.innermost_loop = outer;
        self.land("end", label);
    }

    /// The label stands after the block, since a jump may not enter the scope of a local array.
    fn block(&mut self, role: &str, label: Label, body: &[Stmt]) {
        self.open("");
        self.statements(body);
        self.close();
        self.land(role, label);
    }

    fn jump(&mut self, keyword: &str, role: &str, label: Label) {
        if self.innermost_loop == Some(label) {
            return self.line(format!("{keyword};"));
        }
        let target = format!("{role}_{}", label.index());
        self.line(format!("goto {target};"));
        self.gotos.insert(target);
    }

    /// Places a label, if anything jumps to it.
    fn land(&mut self, role: &str, label: Label) {
        if let Some(target) = self.gotos.take(&format!("{role}_{}", label.index())) {
            self.line(format!("{target}:;"));
        }
    }

    fn extents(&mut self, extents: &[Expr]) -> String {
        extents.iter().map(|extent| format!("[{}]", self.expr(extent))).collect()
    }

    /// Declares an array as a pointer to its rows, at `address`.
    fn rows(&mut self, id: ArrayId, address: &str) {
        let array = &self.kernel.arrays[id];
        let rows = self.extents(array.shape.get(1..).unwrap_or_default());
        let (ty, name) = (self.pointers.element(array), &self.names.arrays[id]);
        match rows.is_empty() {
            true => self.line(format!("{ty} *{name} = {address};")),
            false => self.line(format!("{ty} (*{name}){rows} = ({ty} (*){rows}){address};")),
        }
    }

    fn constant(&mut self, id: ArrayId, bytes: &[u8]) {
        let array = &self.kernel.arrays[id];
        let Element::Scalar(ty) = array.element else { unreachable!("a constant holds scalars") };
        let values = bytes.chunks(ty.bytes() as usize).map(|bytes| literal(Value::read(ty, bytes)));
        let mut items: Vec<_> = values.map(|value| value.to_string()).collect();
        for extent in array.shape.iter().skip(1).rev().filter_map(Expr::as_int) {
            let rows = items.chunks(extent.max(1) as usize);
            items = rows.map(|row| format!("{{{}}}", row.join(", "))).collect();
        }
        self.names.arrays[id] = self.declare(&array.name, id.index());
        let (ty, extents) = (self.pointers.element(array), self.extents(&array.shape));
        let (name, items) = (&self.names.arrays[id], items.join(", "));
        self.line(format!("static {ty} {name}{extents} = {{{items}}};"));
    }

    fn allocate(&mut self, id: ArrayId) {
        let array = &self.kernel.arrays[id];
        let (ty, name) = (self.pointers.element(array), self.declare(&array.name, id.index()));
        self.names.arrays[id] = name.clone();
        // A single record is an array of one, so that it is used like a record parameter.
        let extents =
            if array.shape.is_empty() { "[1]".to_owned() } else { self.extents(&array.shape) };
        if fits_the_stack(array) {
            return self.line(format!("{ty} {name}{extents} = {{0}};"));
        }
        self.helpers.insert(
            "static inline void stripmine_free(void **memory) {\n    free(*memory);\n}\n"
                .to_owned(),
        );
        let memory = self.declare(&format!("{name}_memory"), 1);
        let cleanup = "__attribute__((cleanup(stripmine_free)))";
        self.line(format!("void *{memory} {cleanup} = calloc(1, sizeof({ty}{extents}) + 1);"));
        self.line(format!("if (!{memory}) return {};", FaultKind::Allocation as i32));
        self.rows(id, &memory);
    }
}

fn fits_the_stack(array: &Array) -> bool {
    let bytes = array.shape.iter().try_fold(array.element.size(), |bytes, extent| {
        bytes.checked_mul(u64::try_from(extent.as_int()?).ok()?)
    });
    bytes.is_some_and(|bytes| (1..=STACK_BYTES).contains(&bytes))
}

fn continues_from_inner_loop(label: Label, body: &[Stmt]) -> bool {
    body.iter().any(|stmt| {
        if !stmt.is_loop() {
            return stmt.blocks().any(|block| continues_from_inner_loop(label, block));
        }
        let mut found = false;
        walk_stmts(std::slice::from_ref(stmt), &mut |inner| {
            found |= matches!(inner.kind, StmtKind::Continue(target) if target == label);
        });
        found
    })
}
