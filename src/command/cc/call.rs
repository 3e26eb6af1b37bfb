//! The C that calls a kernel in the place of a nest.
//!
//! ```c
//! { struct frame f;
//!   if (n > 15 && (f.a0 = x, f.a1 = n, call(&f))) { sum = f.r0; } else
//!   for (…) … }
//! ```
//!
//! `call` works out the lengths, tests that the kernel's copies of variables cannot go stale, and tells
//! whether the kernel ran. It gets its arguments in memory, because one may not have a value yet.

use std::fmt::Write;

use stripmine_frontend::c::nests::{Departure, Output, scalar_name};
use stripmine_ir::loops::walk::{any_own_expr, any_stmt};
use stripmine_ir::loops::{ArrayId, Expr, Kernel, Param, Place, Stmt, VarId};
use stripmine_ir::target::Arch;
use stripmine_ir::{FaultKind, Id, Scalar};
use stripmine_passes::DECLINED;

use super::extents::Rows;
use super::formula::formula;
use super::matrices::Witness;
use super::replacement::{Replacement, stores};

/// As on Linux, under a name that cannot clash with a declaration of the file.
const ERRNO: &str = "extern int *__stripmine_errno(void) __asm__(\"__errno_location\");";
const EDOM: i32 = 33;

const FRAME: &str = "__stripmine";

pub struct Text {
    /// For the top of the file.
    pub definitions: String,
    /// For the two ends of the nest.
    pub before: String,
    pub after: &'static str,
}

/// Fails if a formula has no C.
pub fn check(replacement: &Replacement) -> Result<(), String> {
    Caller::new(replacement)
        .function()
        .map(drop)
        .ok_or("the memory that it touches is hard to tell".to_owned())
}

/// None of the texts has more than one line, so they all count as the line of the nest.
pub fn text(replacement: &Replacement) -> Text {
    let caller = Caller::new(replacement);
    let (name, tests) =
        (&caller.kernel.name, replacement.tests.iter().map(|test| format!("({test}) && ")));
    let fields = caller.fields();
    let declarations: String =
        fields.iter().map(|(ty, field, _)| format!("{ty} {field}; ")).collect();
    let filled: String = fields
        .iter()
        .filter_map(|(ty, field, value)| {
            Some(format!("{FRAME}.{field} = ({ty})({}), ", value.as_ref()?))
        })
        .collect();
    let function = caller.function().expect("it was checked");
    // The compiler must go on optimizing the loop, which it does not in a branch that it thinks unlikely.
    let call = format!(
        "__builtin_expect({}1, 0) && ({filled}{name}_call(&{FRAME}))",
        tests.collect::<String>()
    );
    Text {
        definitions: format!("{ERRNO} struct {name}_frame {{ {declarations}}}; {function}"),
        before: format!(
            "{{ struct {name}_frame {FRAME}; if ({call}) {{ {}}} else",
            caller.epilogue()
        ),
        after: "}",
    }
}

struct Caller<'a> {
    replacement: &'a Replacement,
    kernel: &'a Kernel,
}

/// Addresses are numbers, whose arithmetic is always defined.
const ADDRESS: &str = "unsigned long long";

impl Caller<'_> {
    fn new(replacement: &Replacement) -> Caller<'_> {
        Caller { replacement, kernel: &replacement.nest.kernel }
    }

    fn type_of(&self, param: Param) -> &'static str {
        match param {
            Param::Scalar(var) => scalar_name(self.kernel.vars[var].ty),
            Param::Array(_) => ADDRESS,
        }
    }

    /// The type and the name of each member of the frame, and the value that the nest gives it.
    fn fields(&self) -> Vec<(&'static str, String, Option<String>)> {
        let interface = &self.replacement.nest.interface;
        let mut fields = Vec::new();
        for argument in &interface.arguments {
            fields.push((
                self.type_of(argument.param),
                field(argument.param),
                Some(argument.text.clone()),
            ));
        }
        for &array in &interface.matrices {
            fields.push(("long long", self.columns(array), None));
        }
        for (at, copy) in interface.copies.iter().enumerate() {
            fields.push((ADDRESS, format!("c{at}"), Some(format!("&{}", copy.text))));
        }
        for (at, (output, &ty)) in interface.outputs.iter().zip(&self.kernel.results).enumerate() {
            fields.push((scalar_name(ty), format!("r{at}"), None));
            match output {
                Output::Number { text, is_shared: true } => {
                    fields.push((scalar_name(ty), format!("o{at}"), Some(text.clone())))
                }
                Output::Pointer { text, is_shared: true, .. } => {
                    fields.push((ADDRESS, format!("o{at}"), Some(text.clone())))
                }
                _ => {}
            }
            if let Output::Pointer { base, .. } = output {
                fields.push((ADDRESS, format!("b{at}"), Some(base.clone())));
            }
        }
        fields
    }

    fn formula(&self, expr: &Expr) -> Option<String> {
        formula(expr, &|var: VarId| Some(format!("f->{}", field(Param::Scalar(var)))))
    }

    fn function(&self) -> Option<String> {
        let (kernel, name) = (self.kernel, &self.kernel.name);
        let mut body = self.float_mode_test();
        for array in kernel.array_params() {
            body += &self.range(array)?;
        }
        body += &self.alias_tests();
        let (mut types, mut values): (Vec<String>, Vec<String>) = kernel
            .inputs()
            .map(|input| (self.type_of(input).to_owned(), self.argument(input)))
            .unzip();
        for (at, &ty) in kernel.results.iter().enumerate() {
            types.push(format!("{} *", scalar_name(ty)));
            values.push(format!("&f->r{at}"));
        }
        let _ = write!(body, "int status = {name}({}); ", values.join(", "));
        // These come before any store. After another the loop could not start again, but that takes
        // something which C leaves undefined.
        if stores(kernel) {
            let early = [FaultKind::BadExtent, FaultKind::UnsupportedCpu, FaultKind::Allocation];
            let tests: String = early.map(|it| format!(" && status != {}", it as i32)).concat();
            let _ = write!(body, "if (status && status != {DECLINED}{tests}) __builtin_trap(); ");
        }
        for (at, number, departure) in self.exits() {
            if *departure == Departure::Unknown {
                let _ = write!(body, "if (!status && f->r{at} == {number}) return 0; ");
            }
        }
        Some(format!(
            "extern __attribute__((__visibility__(\"hidden\"))) int {name}({}); \
             static __attribute__((__noinline__, __unused__)) int {name}_call(struct {name}_frame *f) {{ \
             __asm__ __volatile__(\"\" : : \"r\"(f) : \"memory\"); {body}return !status; }}",
            types.join(", ")
        ))
    }

    /// A kernel computes both sides of a condition, so it must not run where a float operation can trap.
    /// And its `rint` rounds only to the nearest.
    fn float_mode_test(&self) -> String {
        let is_float = |stmt: &Stmt| any_own_expr(stmt, |expr| expr.ty.is_float());
        if !any_stmt(&self.kernel.body, &is_float) {
            return String::new();
        }
        // The bits for the direction of rounding and for traps, and their usual value.
        let (ty, read, bits, usual) = match self.replacement.arch {
            Arch::X86_64 => ("unsigned", r#""stmxcsr %0" : "=m""#, 0x7f80, 0x1f80),
            Arch::Aarch64 => (ADDRESS, r#""mrs %0, fpcr" : "=r""#, 0xc0_9f00, 0),
        };
        format!(
            "{ty} mode; __asm__ __volatile__({read}(mode)); if ((mode & {bits}) != {usual}) return 0; "
        )
    }

    fn rows(&self, is_wanted: impl Fn(&Rows) -> bool) -> Option<&Rows> {
        self.replacement.rows.iter().find(|rows| is_wanted(rows))
    }

    /// Declares `startN` and `endN`, the bytes of array N that may be touched, and the same as rows.
    fn range(&self, array: ArrayId) -> Option<String> {
        let (kernel, n, base) = (self.kernel, array.index(), field(Param::Array(array)));
        let Some(rows) = self.rows(|it| it.array == array) else {
            let bytes =
                self.formula(&kernel.footprint(&Place::new(array, [], kernel.span)).bytes)?;
            return Some(format!("{ADDRESS} start{n} = f->{base}, end{n} = start{n} + {bytes}; "));
        };
        let [first, end, row] =
            [&rows.first, &rows.end, &kernel.strides(array)[0]].map(|it| self.formula(it));
        let (first, end, row) = (first?, end?, row?);
        let below = if rows.shift.is_some() {
            String::new()
        } else {
            format!("if ((long long)first{n} < 0) return 0; ")
        };
        let matrix =
            rows.witnesses.as_ref().map_or(Some(String::new()), |it| self.matrix(array, it))?;
        Some(format!(
            "{ADDRESS} first{n} = {first}, last{n} = {end}; \
             if ((long long)last{n} < (long long)first{n}) first{n} = last{n} = 0; {below}{matrix}\
             {ADDRESS} row{n} = {row}, start{n} = f->{base} + first{n} * row{n}, \
             end{n} = f->{base} + last{n} * row{n}; "
        ))
    }

    /// Turns the pointers to the rows of array N into the address of a matrix and its number of columns.
    /// Declares `tableN` and `table_endN`, the bytes of those pointers.
    fn matrix(&self, array: ArrayId, witnesses: &[Witness]) -> Option<String> {
        let (n, base, columns) = (array.index(), field(Param::Array(array)), self.columns(array));
        let size = self.kernel.arrays[array].element.size();
        let mut certain = String::new();
        for Witness { conditions, row } in witnesses {
            let tests: Option<String> =
                conditions.iter().map(|it| Some(self.formula(it)? + " && ")).collect();
            let (tests, row) = (tests?, self.formula(row)?);
            let _ = write!(
                certain,
                "if ({tests}1) has_first |= {row} <= first, has_last |= {row} >= last; "
            );
        }
        Some(format!(
            "{ADDRESS} table{n} = f->{base} + 8 * first{n}, table_end{n} = f->{base} + 8 * last{n}; \
             {{ long long first = first{n}, last = last{n} - 1, at, step; int has_first = 0, has_last = 0; \
             const {ADDRESS} __attribute__((__may_alias__)) *rows = (const void *)f->{base}; {certain}\
             if (!has_first || !has_last || last <= first) return 0; \
             step = rows[first + 1] - rows[first]; if (step <= 0 || step % {size}) return 0; \
             for (at = first + 1; at < last; at++) if (rows[at + 1] - rows[at] != step) return 0; \
             f->{base} = rows[first] - first{n} * step; f->{columns} = step / {size}; }} "
        ))
    }

    fn columns(&self, matrix: ArrayId) -> String {
        field(Param::Scalar(self.kernel.arrays[matrix].shape[1].as_var().expect("it is a size")))
    }

    fn argument(&self, input: Param) -> String {
        let owns = |rows: &Rows| match input {
            Param::Array(array) => rows.array == array,
            Param::Scalar(var) => {
                rows.shift == Some(var)
                    || self.kernel.arrays[rows.array].shape[0].as_var() == Some(var)
            }
        };
        match (input, self.rows(owns).map(|rows| (rows.array.index(), rows.shift))) {
            (Param::Array(_), Some((n, Some(_)))) => format!("start{n}"),
            (Param::Scalar(var), Some((n, Some(shift)))) if var == shift => format!("-first{n}"),
            (Param::Scalar(_), Some((n, Some(_)))) => format!("last{n} - first{n}"),
            (Param::Scalar(_), Some((n, None))) => format!("last{n}"),
            _ => format!("f->{}", field(input)),
        }
    }

    /// A copy goes stale if a store can reach the object. If the kernel assigns it, the object does.
    fn alias_tests(&self) -> String {
        let (kernel, copies) = (self.kernel, &self.replacement.nest.interface.copies);
        let mut text = String::new();
        for table in self.replacement.nest.interface.matrices.iter().map(|it| it.index()) {
            let written = kernel.array_params().filter(|&it| kernel.arrays[it].is_writable());
            for n in written.map(|it| it.index()) {
                let _ = write!(
                    text,
                    "if (table{table} < end{n} && start{n} < table_end{table}) return 0; "
                );
            }
        }
        for (at, copy) in copies.iter().enumerate() {
            let arrays = kernel
                .array_params()
                .filter(|&it| copy.is_assigned || kernel.arrays[it].is_writable());
            let arrays =
                arrays.map(|it| (format!("start{}", it.index()), format!("end{}", it.index())));
            let others = copies[..at]
                .iter()
                .enumerate()
                .filter(|(_, other)| copy.is_assigned || other.is_assigned);
            let others =
                others.map(|(n, other)| (format!("f->c{n}"), format!("f->c{n} + {}", other.bytes)));
            for (start, end) in arrays.chain(others) {
                // As distances, since a range that is only partly touched may wrap around address zero.
                let _ = write!(
                    text,
                    "if (f->c{at} + {0} - ({start}) < {end} - ({start}) + {0}) return 0; ",
                    copy.bytes - 1
                );
            }
        }
        text
    }

    /// Each with the index of the result that tells of it, and its number.
    fn exits(&self) -> impl Iterator<Item = (usize, usize, &Departure)> {
        let outputs = self.replacement.nest.interface.outputs.iter().enumerate();
        outputs.flat_map(|(at, output)| {
            let departures = if let Output::Exit(all) = output { &all[..] } else { &[] };
            (1..).zip(departures).map(move |(number, departure)| (at, number, departure))
        })
    }

    /// What the nest would have left behind. A shared variable is written only if the kernel has changed its
    /// copy, since another thread may have changed the variable instead.
    fn epilogue(&self) -> String {
        let outputs = &self.replacement.nest.interface.outputs;
        let mut text = String::new();
        for (at, output) in outputs.iter().enumerate() {
            let (result, old) = (format!("{FRAME}.r{at}"), format!("{FRAME}.o{at}"));
            text += &match output {
                Output::Number { text, is_shared } => {
                    let ty = self.kernel.results[at];
                    assignment(text, &result, is_shared.then(|| differs(&old, &result, ty)))
                }
                Output::Pointer { text, is_shared, bytes, .. } => {
                    let value = format!("(void *)({FRAME}.b{at} + ({ADDRESS}){result} * {bytes})");
                    assignment(text, &value, is_shared.then(|| format!("(void *){old} != {value}")))
                }
                Output::DomainError => format!("if ({result}) *__stripmine_errno() = {EDOM}; "),
                Output::Exit(_) | Output::Returned => continue,
            };
        }
        for (at, number, departure) in self.exits() {
            let jump = match departure {
                Departure::Return => "return".to_owned(),
                Departure::ReturnValue => format!("return {FRAME}.r{}", outputs.len() - 1),
                Departure::Goto(label) => format!("goto {label}"),
                Departure::Unknown => continue,
            };
            let _ = write!(text, "if ({FRAME}.r{at} == {number}) {jump}; ");
        }
        text
    }
}

fn field(param: Param) -> String {
    match param {
        Param::Scalar(var) => format!("v{}", var.index()),
        Param::Array(array) => format!("a{}", array.index()),
    }
}

fn assignment(target: &str, value: &str, condition: Option<String>) -> String {
    let test = condition.map_or(String::new(), |condition| format!("if ({condition}) "));
    format!("{test}{target} = {value}; ")
}

/// Floats differ if their bits do.
fn differs(a: &str, b: &str, ty: Scalar) -> String {
    match ty.is_float() {
        true => format!("__builtin_memcmp(&{a}, &{b}, {})", ty.bytes()),
        false => format!("{a} != {b}"),
    }
}
