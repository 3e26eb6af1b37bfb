//! The names of a kernel, as C and C++ allow them.

use std::collections::HashSet;

use stripmine_ir::loops::{ArrayId, Kernel, VarId};
use stripmine_ir::{Arena, Id};

use super::symbol;

/// The keywords of C and C++, and the short macros of their compilers and common headers.
const KEYWORDS: &str = "alignas alignof and and_eq asm assert auto bitand bitor bool break case \
    catch char class co_await co_return co_yield compl complex concept const const_cast consteval \
    constexpr constinit continue decltype default delete do double dynamic_cast else enum errno \
    explicit export extern false float for friend goto i386 if inline int linux long \
    math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr offsetof operator \
    or or_eq private protected public register reinterpret_cast requires restrict return short \
    signed sizeof static static_assert static_cast std stderr stdin stdout struct switch template \
    this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix \
    unsigned using virtual void volatile while xor xor_eq \
    BUFSIZ EOF HUGE_VAL I INFINITY NAN NULL";

/// Families of macros, such as `M_PI` and `INT8_MAX`.
const MACRO_PREFIXES: &str = "EXIT_ FP_ INT8 INT16 INT32 INT64 INT_ M_ RAND_ SIZE_ STRIPMINE_ UINT";

/// The functions of `<math.h>`, each of which also has a form that ends in `f` and one in `l`.
const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf \
    erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb \
    isfinite isinf isnan j0 j1 jn ldexp lerp lgamma llrint llround log log10 log1p log2 logb lrint \
    lround modf nan nearbyint nextafter pow remainder rint round scalb scalbn signbit significand \
    sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn";

/// Other functions of the C library, with names that a kernel might well have.
const LIBRARY: &str = "abort abs accept access atof atoi atol bcmp bcopy bind bsearch bzero calloc \
    clock close connect div dup exit ffs free getc gets index isalnum isalpha isdigit islower \
    isspace isupper kill labs link listen main malloc memchr memcmp memcpy memmove memset open pause \
    pipe poll printf putc puts qsort raise rand random read realloc remove rename rewind rindex \
    select send signal sleep srand strcat strchr strcmp strcpy strlen strncmp strstr swab sync \
    system time times toascii tolower toupper truncate wait write";

/// The functions of `<math.h>` that the code for a kernel calls, and so must not hide.
const CALLED: &str = "acos asin atan atan2 ceil copysign cos erf exp exp2 expm1 fabs floor fma log \
    log10 log1p log2 nearbyint pow sin sqrt tan tanh trunc";

pub fn lists(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|word| word == name)
}

/// A name that is safe anywhere but at file scope. `double` becomes `double_`, and so `double_`
/// becomes `double__`.
pub fn local(name: &str) -> String {
    let stem = name.trim_end_matches('_');
    let is_reserved = lists(KEYWORDS, stem)
        || stem.ends_with("_t")
        || stem.starts_with("stripmine_")
        || (stem.starts_with('_') && !stem[1..].starts_with(|c: char| c.is_ascii_lowercase()))
        || MACRO_PREFIXES.split(' ').any(|prefix| stem.starts_with(prefix));
    if is_reserved { format!("{name}_") } else { name.to_owned() }
}

/// The name of a kernel or a record, which must also keep clear of the common headers.
pub fn global(name: &str) -> String {
    let stem = name.trim_end_matches('_');
    let in_math =
        lists(MATH, stem) || stem.strip_suffix(['f', 'l']).is_some_and(|s| lists(MATH, s));
    if in_math || lists(LIBRARY, stem) { format!("{name}_") } else { local(name) }
}

/// What follows a prototype to give the kernel's symbol, where that is not its name in C. A label is
/// taken literally, so for Mach-O it needs the underscore that every symbol starts with.
pub fn asm_label(kernel: &Kernel) -> String {
    match symbol(&kernel.name) {
        symbol if symbol == global(&kernel.name) => String::new(),
        symbol => format!(
            "\n#ifdef __APPLE__\n    __asm__(\"_{symbol}\")\n#else\n    __asm__(\"{symbol}\")\n#endif\n"
        ),
    }
}

pub fn macro_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_uppercase()
}

/// A name of its own for each variable, array and result of one kernel.
pub struct Names {
    pub vars: Arena<VarId, String>,
    pub arrays: Arena<ArrayId, String>,
    pub results: Vec<String>,
    taken: HashSet<String>,
}

impl Names {
    /// Names the parameters, the sizes and the results. The rest are named as they are declared.
    pub fn new(kernel: &Kernel) -> Names {
        let called =
            CALLED.split_ascii_whitespace().flat_map(|name| [name.into(), format!("{name}f")]);
        let mut names = Names {
            vars: kernel.vars.side_table(String::new()),
            arrays: kernel.arrays.side_table(String::new()),
            results: Vec::new(),
            taken: called.chain(["calloc".to_owned()]).collect(),
        };
        for array in kernel.array_params() {
            names.arrays[array] = names.fresh(&kernel.arrays[array].name, array.index());
        }
        for var in kernel.scalar_inputs() {
            names.vars[var] = names.fresh(&kernel.vars[var].name, var.index());
        }
        for k in 0..kernel.results.len() {
            let name = names.fresh(&format!("return{k}"), 0);
            names.results.push(name);
        }
        names
    }

    /// Takes `wanted`, or if it is in use, `wanted` with a number from `number` on.
    pub fn fresh(&mut self, wanted: &str, number: usize) -> String {
        let numbered = (number..).map(|number| format!("{wanted}_{number}"));
        let mut candidates = [local(wanted)].into_iter().chain(numbered);
        let name = candidates.find(|name| !self.taken.contains(name)).expect("numbers never end");
        self.taken.insert(name.clone());
        name
    }

    /// Makes a name available again, at the end of its scope.
    pub fn release(&mut self, name: &str) {
        self.taken.remove(name);
    }
}
