//! The functions that generated code may call: those of the C library, and two of our own.

use cranelift_codegen::ir::LibCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Import {
    Calloc,
    Malloc,
    Free,
    /// Only code for a frame calls these two, and none of that goes into an object that users link.
    Parallel,
    Host,
    /// A float operation for which the CPU has no instruction.
    Math(LibCall),
}

impl Import {
    pub fn name(self) -> &'static str {
        match self {
            Import::Calloc => "calloc",
            Import::Malloc => "malloc",
            Import::Free => "free",
            Import::Parallel => "stripmine.parallel",
            Import::Host => "stripmine.host",
            Import::Math(LibCall::CeilF32) => "ceilf",
            Import::Math(LibCall::CeilF64) => "ceil",
            Import::Math(LibCall::FloorF32) => "floorf",
            Import::Math(LibCall::FloorF64) => "floor",
            Import::Math(LibCall::TruncF32) => "truncf",
            Import::Math(LibCall::TruncF64) => "trunc",
            Import::Math(LibCall::NearestF32) => "nearbyintf",
            Import::Math(LibCall::NearestF64) => "nearbyint",
            Import::Math(LibCall::FmaF32) => "fmaf",
            Import::Math(LibCall::FmaF64) => "fma",
            Import::Math(call) => unreachable!("no translated instruction calls {call}"),
        }
    }
}

/// Finds an import in this process, which need not have libm loaded.
pub(crate) fn address(name: &str) -> Option<*const u8> {
    // SAFETY: these are the C library's declarations, and only their addresses are taken here.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        fn calloc(count: usize, size: usize) -> *mut u8;
        fn malloc(size: usize) -> *mut u8;
        fn free(memory: *mut u8);
    }
    extern "C" fn host(
        function: extern "C" fn(i64, i64, i64) -> i64,
        a: i64,
        b: i64,
        c: i64,
    ) -> i64 {
        function(a, b, c)
    }
    extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
        stripmine_ir::fma(a.into(), b.into(), c.into()).as_f64() as f32
    }
    extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
        stripmine_ir::fma(a.into(), b.into(), c.into()).as_f64()
    }
    macro_rules! method {
        ($float:ident::$method:ident($operand:ident)) => {{
            extern "C" fn function($operand: $float) -> $float {
                $operand.$method()
            }
            function as *const u8
        }};
    }
    Some(match name {
        "calloc" => calloc as *const u8,
        "malloc" => malloc as *const u8,
        "free" => free as *const u8,
        "stripmine.parallel" => crate::threads::parallel as *const u8,
        "stripmine.host" => host as *const u8,
        "ceilf" => method!(f32::ceil(x)),
        "ceil" => method!(f64::ceil(x)),
        "floorf" => method!(f32::floor(x)),
        "floor" => method!(f64::floor(x)),
        "truncf" => method!(f32::trunc(x)),
        "trunc" => method!(f64::trunc(x)),
        "nearbyintf" => method!(f32::round_ties_even(x)),
        "nearbyint" => method!(f64::round_ties_even(x)),
        "fmaf" => fmaf as *const u8,
        "fma" => fma as *const u8,
        _ => return None,
    })
}
