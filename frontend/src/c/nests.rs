//! The loop nests of a preprocessed file, each as a kernel that the C around it could call instead.
//!
//! Such a kernel means just what the C compiler makes of the loop, so it obeys that compiler's
//! [`Dialect`]. All spans point into the preprocessed text.

use stripmine_ir::loops::{ArrayId, Kernel, Param};
use stripmine_ir::target::DataModel;
use stripmine_ir::{Scalar, Span};

use super::kernels::check_valid;
use super::regions::{self, Region};
use super::syntax::{Item, Mark, Stream, Token};
use super::translate::{Settings, Translator};
use super::tree::{Expr, ExprKind, FunctionId, Loop, Node, Stmt, StmtKind, Unit, VariableId};
use super::{Omission, OmissionKind, Refusal, on_large_stack, resolve};

/// Stands in the text for each byte that is not UTF-8, so that offsets stay those of the bytes.
pub const SUBSTITUTE: char = '\x1a';

/// The keywords of C23 that earlier versions can define.
const C23_KEYWORDS: &str = "typedef _Bool bool; static const _Bool false = 0, true = 1;";

/// What the flags of a C compiler say that its input means.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    pub data_model: DataModel,
    pub is_c23: bool,
    pub fast_math: bool,
    /// Whether signed arithmetic wraps.
    pub wraps: bool,
    /// Whether the square root of a negative number sets `errno`.
    pub sets_errno: bool,
    /// Whether another library may replace a function that is not `static`.
    pub interposes: bool,
    pub has_openmp: bool,
}

pub struct Nest {
    /// Its span is the header of the outermost loop.
    pub kernel: Kernel,
    pub function: String,
    /// The text of that loop.
    pub whole: Span,
    /// Whether it goes on from where a loop with longer steps has stopped, as after one of intrinsics.
    pub is_remainder: bool,
    pub interface: Interface,
}

/// How to call a kernel from the place of its nest. Each `text` is C that is valid there, and may be
/// evaluated once the `loops` beside it are known to run, which are given by their origins.
#[derive(Default)]
pub struct Interface {
    /// For all inputs but the lengths of the [unsized arrays](Kernel::unsized_arrays).
    pub arguments: Vec<Argument>,
    pub copies: Vec<Copied>,
    /// The arrays that C has as pointers to rows. The argument of one is the address of those pointers.
    /// Its second extent has no argument: it is the distance of the rows, which must all have the same.
    pub matrices: Vec<ArrayId>,
    /// One for each result.
    pub outputs: Vec<Output>,
}

pub struct Argument {
    pub param: Param,
    pub text: String,
    /// What must hold for the value to be right.
    pub condition: Option<String>,
    pub loops: Vec<Span>,
}

/// An object that the kernel has only a copy of, although a pointer might reach it.
pub struct Copied {
    pub text: String,
    pub bytes: u32,
    pub is_assigned: bool,
    pub loops: Vec<Span>,
}

/// What to do with a result.
pub enum Output {
    /// Assign it to `text`. If that `is_shared`, another thread may own it while the nest leaves it alone.
    Number { text: String, is_shared: bool },
    /// Point `text` so many elements of `bytes` past where `base` pointed before the call.
    Pointer { text: String, is_shared: bool, base: String, bytes: u64, loops: Vec<Span> },
    /// Set `errno` to `EDOM` if it is true.
    DomainError,
    /// Take the exit of this number, from 1, unless it is 0.
    Exit(Vec<Departure>),
    /// Keep it for [`Departure::ReturnValue`].
    Returned,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Departure {
    Return,
    ReturnValue,
    Goto(String),
    /// One that only the loop itself can take, as by calling `abort` or returning a pointer.
    Unknown,
}

/// The name of a type in C without any header.
pub fn scalar_name(ty: Scalar) -> &'static str {
    match ty {
        Scalar::Bool => "_Bool",
        Scalar::I8 => "signed char",
        Scalar::U8 => "unsigned char",
        Scalar::I16 => "short",
        Scalar::U16 => "unsigned short",
        Scalar::I32 => "int",
        Scalar::U32 => "unsigned",
        Scalar::I64 => "long long",
        Scalar::U64 => "unsigned long long",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
    }
}

/// Offers each outermost nest to `take`, and those inside it if that declines, with its reason. Gives the
/// loops that were not taken, or why no loop of the file can be.
pub fn offer(
    preprocessed: &str,
    dialect: Dialect,
    take: &mut (dyn FnMut(Nest) -> Result<(), String> + Send),
) -> Result<Vec<Omission>, String> {
    on_large_stack(|| {
        let stream = Stream::in_place(preprocessed, dialect.has_openmp);
        check_file(preprocessed, &stream)?;
        let keywords = Stream::built_in(if dialect.is_c23 { C23_KEYWORDS } else { "" });
        let mut items = Item::split(&stream);
        Item::retain_reachable(&mut items);
        items.splice(..0, Item::split(&keywords));
        let (unit, mut omissions) = resolve::file(items, dialect.data_model);
        omissions.retain(|omission| omission.kind == OmissionKind::Loop);
        for (id, function) in unit.functions.iter().filter(|(_, function)| function.is_own) {
            regions::visit(&unit, function, &mut |region| {
                let first = &region.stmts[0];
                let StmtKind::Loop(repeat) = &first.kind else { return false };
                let declined = |reason| Refusal::new(first.span, reason);
                let nest = translate(&unit, dialect, id, &region, repeat);
                let Err(refusal) = nest.and_then(|nest| take(nest).map_err(declined)) else {
                    return true;
                };
                omissions.push(Omission::new(
                    OmissionKind::Loop,
                    &function.name,
                    first.span,
                    &refusal,
                ));
                repeat.binds_inner_loops
            });
        }
        Ok(omissions)
    })?
}

fn translate(
    unit: &Unit,
    dialect: Dialect,
    host: FunctionId,
    region: &Region,
    repeat: &Loop,
) -> super::Result<Nest> {
    let (function, span) = (unit.functions[host].name.clone(), region.stmts[0].span);
    if unit.unusual.contains(&function) {
        return Err(Refusal::new(span, "its function has an attribute that changes its meaning"));
    }
    if repeat.has_threads {
        return Err(Refusal::new(span, "OpenMP shares its work among threads"));
    }
    let settings = Settings {
        fast_math: dialect.fast_math,
        for_printing: false,
        dialect: Some(dialect),
        own_bytes: usize::MAX,
    };
    let (mut kernel, interface) =
        Translator::attempt(unit, settings, host, &[], |it| it.nest(region, repeat.whole))?;
    kernel.name.clone_from(&function);
    check_valid(&kernel)?;
    Ok(Nest {
        kernel,
        function,
        whole: repeat.whole,
        is_remainder: is_remainder(repeat, region.previous),
        interface,
    })
}

fn is_remainder(repeat: &Loop, previous: Option<&Stmt>) -> bool {
    let is_tested = |id: &VariableId| {
        Node::Expr(&repeat.condition).any(&mut |node| node.variables().contains(id))
    };
    let mut strides = |node: Node| {
        matches!(node, Node::Expr(Expr { kind: ExprKind::Assign(pair), .. })
            if Node::Expr(&pair[0]).variables().iter().any(is_tested))
    };
    let mut has_longer_steps = |node: Node| {
        matches!(node, Node::Stmt(Stmt { kind: StmtKind::Loop(earlier), .. })
            if earlier.step.iter().any(|step| Node::Stmt(step).any(&mut strides)))
    };
    repeat.init.is_empty() && previous.is_some_and(|it| Node::Stmt(it).any(&mut has_longer_steps))
}

/// Refuses a file that changes the meaning of C, or its tokens, in a way that nothing here follows.
fn check_file(preprocessed: &str, stream: &Stream) -> Result<(), String> {
    for line in preprocessed.lines().filter(|line| line.trim_start().starts_with('#')) {
        let words: Vec<&str> = line
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|it| !it.is_empty())
            .take(4)
            .collect();
        let changes_meaning = matches!(
            words[..],
            ["embed", ..]
                | [
                    "pragma",
                    "weak"
                        | "float_control"
                        | "scalar_storage_order"
                        | "ms_struct"
                        | "redefine_extname",
                    ..
                ]
                | ["pragma", "STDC", "FENV_ACCESS" | "FENV_ROUND", ..]
                | ["pragma", "GCC", "optimize", ..]
                | ["pragma", "clang", "optimize" | "fp", ..]
                | ["pragma", "omp", "target", ..]
                | ["pragma", "omp", "declare", "target"]
        );
        if changes_meaning {
            return Err(format!("it has `{}`", line.trim().chars().take(60).collect::<String>()));
        }
    }
    if stream.marks(0..stream.tokens.len()).any(|mark| *mark == Mark::Swapped) {
        return Err("it has a struct with another order of bytes".to_owned());
    }
    let is_raw_string = |pair: &[Token]| {
        pair[0].text.ends_with('R')
            && pair[1].text.starts_with('"')
            && pair[0].span.end == pair[1].span.start
    };
    match stream.tokens.windows(2).any(is_raw_string) {
        true => Err("it has a raw string".to_owned()),
        false => Ok(()),
    }
}
