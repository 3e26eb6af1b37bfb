//! The Rust library. Its doctests show what works; these are the edges.

use std::cell::Cell;

use stripmine::raw::Binding;
use stripmine::{
    Arg, ArgumentError, Error, FaultKind, Kernel, Options, Position, Simd, Value, compile,
};
use stripmine_ir::vector::{Convention, Module, Op};

use crate::support::{SAXPY, repository};

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ArgumentError {
    match outcome {
        Err(Error::Argument(error)) => error,
        other => panic!("expected a refusal, found {other:?}"),
    }
}

#[test]
fn nothing_runs_on_arguments_that_do_not_fit() {
    use ArgumentError::*;
    let saxpy = compile(SAXPY).unwrap();
    let (x, mut y) = ([1f32; 4], [0f32; 4]);
    assert_eq!(refusal(saxpy.run((2f32, &x))), Count { expected: 3, found: 2 });
    assert_eq!(refusal(saxpy.run((2f32, &x, &mut y, 1))), Count { expected: 3, found: 4 });
    assert_eq!(refusal(saxpy.run((2f32, &x, &y))), ReadOnly { name: "y".into() });
    assert_eq!(
        refusal(saxpy.run((2f64, &x, &mut y))).to_string(),
        "`a` must be f32, but it is f64"
    );
    assert!(matches!(refusal(saxpy.run((&x, &x, &mut y))), Type { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, 1f32, &mut y))), Type { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, &[1i32; 4], &mut y))), Type { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, Arg::bytes(&[true; 16]), &mut y))), Type { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, Arg::bytes(&[0u8; 17]), &mut y))), Type { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, &[[1f32; 2]; 2], &mut y))), Rank { .. }));
    assert!(matches!(refusal(saxpy.run((2f32, &x[..3], &mut y))), Shape { .. }));
    assert!(matches!(
        refusal(saxpy.run((2f32, Arg::from(&x[..3]).shape(&[4]), &mut y))),
        Length { .. }
    ));
    assert!(matches!(refusal(saxpy.call::<f32>((2f32, &x, &mut y))), Results { .. }));
    assert_eq!(y, [0.0; 4]);
}

#[test]
fn a_shape_cannot_claim_more_than_its_slice() {
    let corner = compile("kernel corner(a: u8[m, n]) -> u8 { return a[m - 1, n - 1]; }").unwrap();
    assert_eq!(corner.call::<u8>([&[[1u8, 2], [3, 4]]]).unwrap(), 4);
    let claiming = |shape: &[usize]| refusal(corner.run([Arg::from(&[0u8; 0]).shape(shape)]));
    // The product of these wraps to zero.
    assert!(matches!(claiming(&[1 << 32, 1 << 32]), ArgumentError::Length { .. }));
    assert!(matches!(claiming(&[usize::MAX, 0]), ArgumentError::Extent { .. }));
    assert!(matches!(refusal(corner.run([&[0u8; 4]])), ArgumentError::UnknownSize { .. }));
}

#[test]
fn a_prepared_call_rechecks_a_scalar_that_is_an_extent() {
    let last = compile("kernel last(k: i32, x: u8[2 * k]) -> u8 { return x[2 * k - 1]; }").unwrap();
    let mut call = last.prepare((1, &[7u8, 8])).unwrap();
    assert!(matches!(refusal(call.set("k", 1000)), ArgumentError::Shape { .. }));
    assert!(matches!(refusal(call.set("x", 1u8)), ArgumentError::Type { .. }));
    assert_eq!(call.call::<Vec<Value>>().unwrap(), [Value::from(8u8)]);
}

#[test]
fn cells_may_overlap() {
    let mut memory = [1f32; 41];
    let cells = Cell::from_mut(&mut memory[..]).as_slice_of_cells();
    compile(SAXPY).unwrap().run((1f32, &cells[..40], &cells[1..])).unwrap();
    assert_eq!(memory, std::array::from_fn(|k| k as f32 + 1.0));
}

#[test]
fn errors_are_data() {
    let Err(Error::Compile(errors)) = compile("kernel k() -> i32 {\n  return oops;\n}") else {
        panic!()
    };
    assert_eq!(errors.iter().next().unwrap().0, Position { line: 2, column: 10 });
    assert!(errors.to_string().contains("return oops;"));

    let at = compile("kernel at(x: u8[n], k: i64) -> u8 {\n  return x[k];\n}").unwrap();
    let Err(Error::Runtime(error)) = at.run((&[0u8; 3], -1i64)) else { panic!() };
    assert_eq!(
        (error.kind(), error.subject(), error.values()),
        (FaultKind::OutOfBounds, "x", [-1, 3])
    );
    assert_eq!(
        error.to_string(),
        "<source>:2:10: index -1 is out of bounds for `x`, whose extent is 3"
    );

    assert!(matches!(compile(""), Err(Error::NotOneKernel { .. })));
    assert!(matches!(Options::new().disable("polish").compile(SAXPY), Err(Error::UnknownPass(_))));
    assert!(matches!(
        Options::new().parse(SAXPY).unwrap().compile("axpy"),
        Err(Error::UnknownKernel { .. })
    ));
}

#[test]
fn threads_share_a_kernel() {
    fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Kernel, Error, stripmine::Program, Options)>();

    let saxpy = compile(SAXPY).unwrap();
    let (x, mut y) = ([1f32; 100], [0f32; 400]);
    std::thread::scope(|scope| {
        for (k, part) in y.chunks_mut(100).enumerate() {
            let (saxpy, x) = (&saxpy, &x);
            scope.spawn(move || saxpy.run((k as f32, x, part)).unwrap());
        }
    });
    assert_eq!(y, std::array::from_fn(|k| (k / 100) as f32));
}

#[test]
fn a_binding_gives_the_shapes_that_were_left_out() {
    let kernel =
        compile("kernel k(rgb: u8[h + 2, 3 * w], square: u8[n * n], y: out u8[h, w, n]) {}")
            .unwrap();
    let mut binding = Binding::new(kernel.signature());
    binding.set_shape(0, &[12, 60]).unwrap();
    binding.set_length(1, 49).unwrap();
    binding.resolve().unwrap();
    assert_eq!((binding.is_given(2), binding.shape(2)), (false, &[10, 20, 7][..]));
}

/// The rounds run in a process of their own, since other tests would change the size of this one.
#[test]
#[cfg(target_os = "linux")]
fn dropping_a_kernel_frees_its_memory() {
    const NAME: &str = "library::dropping_a_kernel_frees_its_memory";
    if std::env::var_os("STRIPMINE_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            alone.args(["--exact", NAME]).env("STRIPMINE_TEST_ALONE", "1").output().unwrap();
        return assert!(crate::support::Outcome::from(output).ok().contains("1 passed"));
    }
    let resident_pages_after = |rounds| {
        (0..rounds).for_each(|_| drop(compile(SAXPY).unwrap()));
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (before, after) = (resident_pages_after(20), resident_pages_after(200));
    assert!(after < before + 100, "{before} pages grew to {after}");
}

#[test]
#[cfg(feature = "ndarray")]
fn ndarray_views_must_be_dense() {
    use ndarray::{Array2, array, s};
    let source = "kernel flip(a: i32[m, n], b: out i32[n, m]) { for i in 0..m { for j in 0..n { b[j, i] = a[i, j]; } } }";
    let flip = compile(source).unwrap();
    let (a, mut b) = (array![[0, 0, 0], [1, 2, 3], [4, 5, 6]], Array2::<i32>::zeros((3, 2)));
    flip.run((a.slice(s![1.., ..]), &mut b)).unwrap();
    assert_eq!(b, array![[1, 4], [2, 5], [3, 6]]);
    let not_dense = ArgumentError::NotDense { name: "a".into() };
    assert_eq!(refusal(flip.run((a.slice(s![..;2, ..]), b.view_mut()))), not_dense);
    assert_eq!(refusal(flip.run((a.t(), &mut b))), not_dense);
}

/// The two conventions differ only in how arguments come in and faults go out.
#[test]
fn the_jit_and_an_object_file_make_the_same_loads_in_their_loops() {
    let options = Options::new().simd(Simd::Bits256);
    let path = repository("tests/cases/corpus/hard.loop");
    let program = options.parse(&std::fs::read_to_string(path).unwrap()).unwrap();
    for kernel in program.kernels() {
        let loads = |convention| {
            let plan = program.plan(kernel, convention).unwrap();
            let function = &plan.lowered.module.functions[Module::ENTRY];
            let blocks = function.order.iter().map(|&block| &function.blocks[block]);
            let hot = blocks.filter(|block| block.depth > 0 && !block.cold);
            let insts = hot.flat_map(|block| &block.insts);
            insts.filter(|&&value| matches!(function.op(value), Op::Load { .. })).count()
        };
        assert_eq!(loads(Convention::Frame), loads(Convention::C), "{}", kernel.name);
    }
}
