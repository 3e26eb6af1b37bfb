//! What a C compiler makes of its input, as its options and its predefined macros tell.

use std::collections::HashMap;

use stripmine_frontend::c::nests::Dialect;
use stripmine_ir::Scalar;
use stripmine_ir::target::{Arch, ArmLevel, DataModel, Os, Target, X86Level};
use stripmine_passes::embedded::Rival;

use super::invocation::Invocation;

pub struct Compiler {
    pub is_clang: bool,
    pub dialect: Dialect,
    pub rival: Rival,
    /// The CPUs that get kernels, the least first.
    pub targets: Vec<Target>,
    /// Whether it leaves the code to the linker, which may then part a kernel from its caller.
    pub optimizes_at_link_time: bool,
    /// Whether to replace every nest that can be, at every size, as a test of stripmine.
    pub is_eager: bool,
    /// Whether it may fuse a product and a sum although the user has not asked for that.
    contracts_by_default: bool,
}

/// The macros that are defined ahead of the first token.
struct Macros<'a>(HashMap<&'a str, &'a str>);

impl<'a> Macros<'a> {
    fn new(preprocessed: &'a [u8]) -> Macros<'a> {
        let lines = preprocessed.split(|&byte| byte == b'\n').flat_map(str::from_utf8);
        let directives = lines.take_while(|line| line.is_empty() || line.starts_with('#'));
        Macros(
            directives.filter_map(|line| line.strip_prefix("#define ")?.split_once(' ')).collect(),
        )
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn number(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.trim_end_matches('L').parse().ok()
    }
}

impl Compiler {
    /// Fails with the reason if no kernel could run in what it builds.
    pub fn new(preprocessed: &[u8], invocation: &Invocation) -> Result<Compiler, String> {
        let macros = Macros::new(preprocessed);
        let arch = match () {
            _ if macros.has("__cplusplus") => return Err("it compiles C++".to_owned()),
            _ if !macros.has("__GNUC__") => {
                return Err("the compiler is neither gcc nor clang".to_owned());
            }
            _ if !macros.has("__ELF__") => return Err("its objects are not ELF".to_owned()),
            _ if macros.has("__x86_64__") && macros.has("__SSE2_MATH__") => Some(Arch::X86_64),
            _ if macros.has("__AARCH64EL__") && macros.has("__ARM_NEON") => Some(Arch::Aarch64),
            _ => None,
        };
        let is_usual = macros.has("__LP64__")
            && macros.number("__FLT_EVAL_METHOD__").is_none_or(|it| it == 0 || it == 16);
        let arch = arch
            .filter(|_| is_usual)
            .ok_or("it is not for 64-bit x86 or Arm with their usual floats")?;

        let is_on = |name: &str| {
            invocation.last(&format!("-f{name} -fno-{name}")).map(|it| !it.starts_with("-fno-"))
        };
        let is_clang = macros.has("__clang__");
        let fast_math = allows_fast_math(&macros, invocation);
        let char = if macros.has("__CHAR_UNSIGNED__") { Scalar::U8 } else { Scalar::I8 };
        let is_shared = macros.has("__PIC__") && !macros.has("__PIE__");
        let dialect = Dialect {
            data_model: DataModel { char, long: Scalar::I64 },
            is_c23: macros.number("__STDC_VERSION__") > Some(202000),
            fast_math,
            wraps: is_on("wrapv") == Some(true) || is_on("strict-overflow") == Some(false),
            sets_errno: !macros.has("__NO_MATH_ERRNO__")
                && !fast_math
                && is_on("math-errno") != Some(false),
            interposes: is_shared
                && is_on("semantic-interposition").unwrap_or(!is_clang)
                && invocation.last("-fvisibility=*").is_none_or(|it| it.ends_with("=default")),
            has_openmp: macros.has("_OPENMP") || is_on("openmp-simd") == Some(true),
        };
        if dialect.sets_errno && !macros.has("__linux__") {
            return Err("on this system it needs `-fno-math-errno`".to_owned());
        }
        let asks_for_vectors = invocation.last("-ftree-vectorize -ftree-loop-vectorize").is_some();
        let rival = Rival {
            vector_bits: if macros.has("__AVX2__") { 256 } else { 128 },
            needs_constant_trips: !is_clang && invocation.level() < 3 && !asks_for_vectors,
            speculates_floats: fast_math || !is_on("trapping-math").unwrap_or(!is_clang),
            fast_math,
            masks_stores: macros.has("__AVX2__") || macros.has("__ARM_FEATURE_SVE"),
        };
        Ok(Compiler {
            is_clang,
            dialect,
            rival,
            targets: targets(arch, &macros, invocation),
            optimizes_at_link_time: invocation
                .last("-flto* -fno-lto")
                .is_some_and(|it| it != "-fno-lto"),
            is_eager: super::is_set("STRIPMINE_EAGER"),
            contracts_by_default: !fast_math && invocation.last("-ffp-contract=*").is_none(),
        })
    }

    /// What the text with kernels needs beyond the user's own options.
    pub fn flags_for_rewritten(&self) -> Vec<&'static str> {
        // Any warning is taken for one of the optimizer. clang has others for what a macro would excuse.
        let mut flags = match self.is_clang {
            true => vec![
                "-Wno-everything",
                "-Wpass-failed",
                "-Wattribute-warning",
                "-Wunused-command-line-argument",
            ],
            false => Vec::new(),
        };
        flags.push("-Wno-error");
        // Or a result would depend on whether the kernel or the loop has run.
        flags.extend(self.contracts_by_default.then_some("-ffp-contract=off"));
        flags
    }
}

/// Whether floats may be reordered, and math functions be ours. `__FAST_MATH__` alone does not tell: gcc
/// keeps it under `-fno-associative-math`, and drops it under `-fno-finite-math-only`.
fn allows_fast_math(macros: &Macros, invocation: &Invocation) -> bool {
    const RESTRAINTS: &str = "-fno-fast-math -fno-unsafe-math-optimizations -fno-associative-math \
        -fno-reciprocal-math -fno-approx-func -fsigned-zeros -fmath-errno -ffp-model=precise";
    let is_asked =
        invocation.last("-ffast-math").is_some() || invocation.last("-O*") == Some("-Ofast");
    (is_asked || macros.has("__FAST_MATH__")) && invocation.last(RESTRAINTS).is_none()
}

fn targets(arch: Arch, macros: &Macros, invocation: &Invocation) -> Vec<Target> {
    let host = stripmine_jit::host().with_os(Os::Linux);
    let is_native = invocation.last("-march=* -mcpu=*").is_some_and(|it| it.ends_with("=native"));
    if arch == Arch::Aarch64 {
        let arm_level = match () {
            _ if !macros.has("__ARM_FEATURE_DOTPROD") => ArmLevel::Neon,
            _ if !macros.has("__ARM_FEATURE_MATMUL_INT8") => ArmLevel::DotProd,
            _ => ArmLevel::I8mm,
        };
        return vec![Target { arm_level, ..if is_native { host } else { Target::aarch64() } }];
    }
    let may_be_widest = invocation
        .last("-mno-avx512f -mprefer-vector-width=128 -mprefer-vector-width=256")
        .is_none();
    let levels = match () {
        _ if is_native && host.level >= X86Level::Avx2 && may_be_widest => return vec![host],
        _ if !may_be_widest => &[X86Level::Avx2][..],
        _ if macros.has("__AVX512VL__") => &[X86Level::Avx512],
        _ => &[X86Level::Avx2, X86Level::Avx512],
    };
    levels.iter().copied().map(Target::x86).collect()
}
