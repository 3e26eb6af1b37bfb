//! Below the limits of the language everything compiles and runs, even on a small stack.
//!
//! The front end's own tests go past each limit, and `bench/scaling.py` measures the time.

use std::cell::Cell;

use stripmine::{Error, FaultKind, Kernel, Options, Simd, report};
use stripmine_ir::loops::print;
use stripmine_ir::vector::Function;

use crate::support::{Folder, STRIPMINE};

/// `text` for each `#` from 0 on.
fn each(count: usize, text: &str, separator: &str) -> String {
    let copies: Vec<_> = (0..count).map(|k| text.replace('#', &k.to_string())).collect();
    copies.join(separator)
}

fn nest(depth: usize, open: &str, core: &str, close: &str) -> String {
    each(depth, open, " ") + core + &close.repeat(depth)
}

fn kernel(body: &str) -> String {
    format!("kernel k(x: mut i32[n]) {{ {body} }}")
}

fn in_loop(body: &str) -> String {
    kernel(&format!("for i in 0..n {{ {body} }}"))
}

/// Compiles, reports, runs, interprets and drops, on the stack that Rust gives a new thread.
#[track_caller]
fn assert_maps(source: &str, mut x: Vec<i32>, expected: &[i32]) {
    let inputs = x.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
    let whole_pipeline = || {
        let kernel = Options::new().compile(source).unwrap();
        let (explanation, graphs) = (kernel.explain(), [kernel.dependences()]);
        let optimized = print::kernel(&kernel.plan().optimized.to_kernel());
        let texts = [explanation.to_string(), report::dependences_svg(&graphs), optimized];
        assert!(texts.iter().all(|text| text.contains('k')));
        assert_eq!(kernel.warnings().to_string(), "");
        kernel.run([&mut x[..]]).unwrap();
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(2 << 20);
        builder.spawn_scoped(scope, whole_pipeline).unwrap().join().unwrap();
    });
    assert_eq!(x, expected);

    let script = format!("ulimit -s 2048; exec \"$0\" run k.loop --interpret x=[{inputs}]");
    let outcome = Folder::new(source).tool("sh", &format!("-c '{script}' '{STRIPMINE}'"));
    outcome.prints(&format!("x: i32[{}] = {expected:?}", x.len()));
}

#[test]
fn blocks_nest_256_deep() {
    let source = in_loop(&nest(253, "if x[i] > # {", "x[i] = -1;", "}"));
    assert_maps(&source, vec![0, 252, 253], &[0, 252, -1]);
    let source = in_loop(&nest(253, "if x[i] == # { break; } else {", "x[i] = -1;", "}"));
    assert_maps(&source, vec![300, 252, 300], &[-1, 252, 300]);
}

#[test]
fn loops_nest_32_deep_among_other_blocks() {
    let loops = nest(32, "for w# in 0..n {", &nest(222, "if v > # {", "return;", "}"), "}");
    let source = kernel(&format!("let mut v = x[0]; v += 1; {loops} x[0] = -1;"));
    assert_maps(&source, vec![220], &[-1]);
}

#[test]
fn expressions_nest_256_deep() {
    for (open, core, close, expected) in [
        ("(x[i] + ", "0", ")", [253, 0]),
        ("x[", "i", "]", [1, 0]),
        ("if x[i] == # { # + 1 } else {", "0", "}", [2, 1]),
    ] {
        let source = in_loop(&format!("x[i] = {};", nest(253, open, core, close)));
        assert_maps(&source, vec![1, 0], &expected);
    }
}

#[test]
fn a_flat_sum_has_10_000_terms() {
    let source = in_loop(&format!("let v = x[i]; x[i] = {};", each(10_000, "v", " + ")));
    assert_maps(&source, vec![1, -3], &[10_000, -30_000]);
}

/// The values, summed over the blocks that lie between their definition and their last use, which is
/// what allocating registers takes time for.
fn live_ranges(kernel: &Kernel) -> usize {
    let of = |function: &Function| {
        let mut ranges = function.insts.side_table((0, 0));
        for (at, block) in function.order.iter().map(|&id| &function.blocks[id]).enumerate() {
            block.params.iter().chain(&block.insts).for_each(|&value| ranges[value] = (at, at));
            let operations = block.insts.iter().map(|&inst| function.op(inst));
            operations.for_each(|op| op.for_each_operand(|value| ranges[value].1 = at));
        }
        ranges.values().map(|(first, last)| last - first).sum::<usize>()
    };
    kernel.plan().lowered.module.functions.values().map(of).sum()
}

#[test]
fn values_do_not_pile_up_in_a_long_function() {
    const COUNT: usize = 1000;
    let constants = in_loop(&each(COUNT, "if x[i] == # { x[i] = # + 5; }", " else "));
    let (declare, update) =
        (each(COUNT, "let mut v# = #;", ""), "if x[i] == # { x[i] = v#; v# += 5; }");
    let variables = format!("{declare} for i in 0..n {{ {} }}", each(COUNT, update, ""));
    for (source, expected) in [(constants, [12, 12, 1004]), (kernel(&variables), [7, 12, 999])] {
        let kernel = Options::new().simd(Simd::Off).compile(&source).unwrap();
        let mut x = [7, 7, 999];
        kernel.run([&mut x]).unwrap();
        assert_eq!(x, expected);
        assert!(live_ranges(&kernel) < COUNT * COUNT / 2, "{}", live_ranges(&kernel));
    }
}

#[test]
fn faults_share_the_code_that_frees_local_arrays() {
    let instructions = |count: usize| {
        let source = kernel(&each(count, "let mut t: i32[n]; t[x[0]] = #; x[1] += t[0];", ""));
        let (kernel, mut x) = (Options::new().compile(&source).unwrap(), [0, 0]);
        kernel.run([&mut x]).unwrap();
        assert_eq!(x[1] as usize, count * (count - 1) / 2);
        assert!(kernel.run([&mut [2, 0]]).is_err());
        kernel.plan().lowered.module.functions.values().flat_map(Function::live_insts).count()
    };
    assert!(instructions(60) < 12 * instructions(6));
}

#[test]
fn too_many_pairs_of_arrays_leave_a_loop_scalar_and_say_so() {
    let explain = |qualifier: &str| {
        let parameters = each(70, &format!("y#: mut {qualifier} f32[n]"), ", ");
        let body = each(70, "y#[i] += 1.0;", "");
        let source = format!("kernel k({parameters}) {{ for i in 0..n {{ {body} }} }}");
        Options::new().compile(&source).unwrap().explain()
    };
    let shared = explain("");
    assert!(shared.loops[0].reason.as_ref().unwrap().contains("2048 pairs of its arrays"));
    assert!(shared.loops[0].help.as_ref().unwrap().contains("`restrict`"));
    assert_eq!(shared.guards, [""; 0]);
    assert!(explain("restrict").loops[0].vector.is_some());
}

#[test]
fn cells_stay_in_memory_rather_than_make_a_huge_guard() {
    let (parameters, body) = (each(300, "y#: mut i32[1]", ", "), each(300, "y#[0] += x[i];", ""));
    let source = format!("kernel k(x: i32[n], {parameters}) {{ for i in 0..n {{ {body} }} }}");
    let kernel = Options::new().simd(Simd::Off).compile(&source).unwrap();
    let pairs = kernel.plan().optimized.assumptions.iter().count();
    assert!((1..=2048).contains(&pairs), "{pairs}");
}

#[test]
fn too_many_dependences_leave_only_those_within_a_loop() {
    // The first has too many dependences, and the second too many pairs to look for them.
    for count in [400, 1100] {
        let outside = each(count, "x[0] += #;", "");
        let folder =
            Folder::new(&kernel(&format!("{outside} for i in 1..n {{ x[i] = x[i - 1]; }}")));
        let report = &folder.stripmine("deps k.loop --format json").json()["kernels"][0];
        assert_eq!(report["complete"], false);
        let dependences = report["dependences"].as_array().unwrap();
        let readers: Vec<_> = dependences.iter().map(|it| &it["to"]["text"]).collect();
        assert_eq!(readers, ["x[i - 1]"]);
        for format in ["text", "dot", "svg"] {
            let text = folder.stripmine(&format!("deps k.loop --format {format}")).ok();
            assert!(text.contains("only those within a loop were tested"), "{format}");
        }
    }
    let folder = Folder::new(&in_loop(&each(400, "x[i] += #;", "")));
    folder
        .stripmine("deps k.loop")
        .prints("kernel k\n\n  It has too many pairs of references to test.");
}

/// A kernel of `count` writable arrays, of which every other one is `restrict`, and two read-only.
fn restricted(count: usize, simd: Simd) -> Kernel {
    let parameters = each(count / 2, "r#: mut restrict i32[n], y#: mut i32[n]", ", ");
    let body = each(count / 2, "r#[i] = x[i] + #; y#[i] += w[i];", "");
    let source = format!(
        "kernel k(x: i32[n], w: restrict i32[m], {parameters}) {{
             for i in 0..min(n, m) {{ {body} }}
         }}"
    );
    Options::new().simd(simd).compile(&source).unwrap()
}

#[test]
fn restrict_takes_code_in_proportion_to_the_arrays() {
    let instructions = |count| {
        let kernel = restricted(count, Simd::Off);
        kernel.plan().lowered.module.functions.values().flat_map(Function::live_insts).count()
    };
    // The longer function also spills, but a test for each pair would take 16 times as many.
    assert!(instructions(400) < 8 * instructions(100));
}

#[test]
fn restrict_means_the_same_among_few_arrays_and_many() {
    const N: usize = 20;
    for (count, simd) in [(4, Simd::Native), (100, Simd::Off), (100, Simd::Native)] {
        let kernel = restricted(count, simd);
        let (x, w, first, plain, last) = (0, 1, 2, 3, count);
        // One argument starts this many elements after another, and has this length.
        for (moved, host, shift, length, overlaps) in [
            (w, x, 0, N, false),
            (w, plain, 3, 0, false),
            (w, plain, 3, 1, true),
            (plain, last + 1, 1, N, false),
            (last, first, N, N, false),
            (last, first, N - 1, N, true),
            (first, last, N - 1, N, true),
            (x, last, 0, N, true),
            (last + 1, first, 1, N, true),
        ] {
            let memory = vec![Cell::new(1); 2 * N * (count + 2)];
            let mut arrays: Vec<_> = memory.chunks(2 * N).map(|room| &room[..N]).collect();
            arrays[moved] = &memory[2 * N * host + shift..][..length];
            let case = format!("{moved} in {host} of {count}");
            match kernel.run(arrays.clone()) {
                Err(Error::Runtime(error)) => {
                    assert!(overlaps && error.kind() == FaultKind::Overlap, "{case}: {error}");
                }
                outcome => {
                    assert!(outcome.is_ok() && !overlaps, "{case}");
                    let expected = if length == 0 { 1 } else { count as i32 / 2 };
                    assert_eq!(arrays[last][N - 1].get(), expected, "{case}");
                }
            }
        }
    }
}

/// Each of these took time exponential in its depth.
#[test]
fn the_vectorizer_visits_deep_bodies_in_time() {
    let assert_vectorizes = |body: &str, x: i32, expected: i32| {
        let source = kernel(&format!("let mut v: i32 = 0; @vectorize for i in 0..n {{ {body} }}"));
        let (kernel, mut x) = (Options::new().compile(&source).unwrap(), [x; 70]);
        kernel.run([&mut x]).unwrap();
        assert_eq!(x[69], expected, "{source}");
    };
    let choice = nest(50, "if x[i] == # { # + 1 } else {", "v", "}");
    assert_vectorizes(&format!("v = {choice}; x[i] = v;"), 49, 50);
    let t = nest(30, "1000 / (1 + ", "(i & 7)", ")");
    assert_vectorizes(&format!("if x[i] > 0 {{ let t = {t}; x[i] = (t * t) as i32; }}"), 1, 25);
    let loops = |core: &str| {
        nest(31, &format!("let mut t: i32 = 1; for j in 0..n / 70 {{ {core}"), "", "}")
    };
    assert_vectorizes(&(loops("v += t; t += x[i];") + "x[i] = v;"), 5, 31 * 70);
    assert_vectorizes(&(loops("x[i] += t; t += v;") + "v += (i & 1) as i32;"), 5, 36);

    // Eight fields, each a sum of sums that is wired in a way of its own.
    let field = |f: usize| {
        let step = |k: usize| {
            let terms = [k - 1, k - 2 - (k * k + f * k / 3) % 2];
            let [a, b] = [0, 1].map(|at| terms[(at + (k * (f + 3)) / 5) % 2]);
            format!("let t{k} = t{a} + t{b};")
        };
        let first = each(3, &format!("let t# = x[i, ({f} + #) % 8] * 1.5;"), "");
        format!("{first} {} y[i, {f}] = t47;", (3..48).map(step).collect::<String>())
    };
    let body: String = (0..8).map(field).collect();
    let source = format!(
        "kernel k(x: f32[n, 8], y: mut f32[n, 8]) {{ @vectorize for i in 0..n {{ {body} }} }}"
    );
    assert!(Options::new().compile(&source).unwrap().explain().loops[0].vector.is_some());
}

#[test]
fn loops_that_compress_share_their_buffers() {
    let frame = |count: usize| {
        let compress =
            "let mut k = 0; @vectorize for i in 0..n { if x[i] != # { x[k] = x[i]; k += 1; } }";
        let kernel = Options::new().compile(&kernel(&each(count, compress, ""))).unwrap();
        let functions = kernel.plan().lowered.module.functions.values();
        functions.flat_map(|function| function.slots.values()).sum::<u32>()
    };
    assert_eq!(frame(10), frame(1));
}
