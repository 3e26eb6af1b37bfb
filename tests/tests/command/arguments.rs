//! The forms of the arguments of `run`.

use crate::support::{Folder, SAXPY};

/// A kernel that only shows its argument.
fn showing(parameters: &str) -> Folder {
    Folder::new(&format!("kernel show({parameters}) {{}}"))
}

/// What a generator makes of `x: mut i32[n]`.
fn generated(arguments: &str) -> Vec<i32> {
    let folder = showing("x: mut i32[n]");
    folder.run(&format!("{arguments} --save x=x.bin")).ok();
    folder.read("x.bin").as_chunks().0.iter().copied().map(i32::from_le_bytes).collect()
}

#[test]
fn compiled_and_interpreted_runs_print_what_was_written() {
    let saxpy = Folder::new(SAXPY);
    for mode in ["", "--interpret", "--verify", "-O0", "--simd off", "--simd 128", "--misalign 1"] {
        saxpy.run(&format!("a=2 x=1,2,3 {mode} y=4,5,6")).prints("y: f32[3] = [6.0, 9.0, 12.0]");
    }
    saxpy.run("a=2 x=1 y=4 --verify").notes("the same bits as the interpreter");
    saxpy.run("a=2 x=[] y=").prints("y: f32[0] = []");
}

#[test]
fn scalars_are_literals_of_their_type() {
    let folder = Folder::new(
        "kernel id(a: i8, b: u64, c: bool, d: f32) -> (i8, u64, bool, f32) { return (a, b, c, d); }",
    );
    let expected =
        "return0: i8 = -128\nreturn1: u64 = 65536\nreturn2: bool = true\nreturn3: f32 = -inf";
    folder.run("a=-128 b=64K c=true d=-inf").prints(expected);
    folder.run("a=-0x80 b=65_536 c=1 d=-inf").prints(expected);
    folder.run("a=128 b=0 c=true d=0").fails("`a`: `128` does not fit i8");
    folder.run("a=1.5 b=0 c=true d=0").fails("`a`: `1.5` is not a valid i8");
    folder.run("a=1 b=0 c=2 d=0").fails("`c`");
}

#[test]
fn inline_arrays_nest() {
    let matrix = showing("x: mut i32[m, n]");
    matrix.run("'x=[[1, 2], [3, 4]]'").prints("x: i32[2, 2] = [\n    [1, 2],\n    [3, 4],\n]");
    matrix.run("x=[[1,2],[3]]").fails("`x`: expected a list of 2 items, found one of 1");
    matrix.run("x=[[1,2]").fails("`x`: a `]` is missing");
    matrix.run("x=1,2").fails("`x` must have rank 2, but it has the shape [2]");
    matrix.run(&format!("x={}", "[".repeat(50_000))).fails("nest more than 520 deep");

    let record = Folder::new("record S { a: u8, b: f64[2] } kernel show(s: mut S) {}");
    record.run("s=(1,[2,3])").prints("s: S = {a: 1, b: [2.0, 3.0]}");
}

#[test]
fn a_long_array_is_shortened() {
    showing("x: mut i32[n]")
        .run("x=iota n=1e3")
        .prints("x: i32[1000] = [0, 1, 2, 3, …, 996, 997, 998, 999]");
}

#[test]
fn each_wrong_argument_is_named_and_leaves_no_file() {
    let saxpy = Folder::new(SAXPY);
    for (arguments, message) in [
        ("x=1 y=1", "`a` is missing"),
        ("a=1 x=1", "`y` is missing"),
        ("a=1 x=1 y=1 z=1", "`saxpy` has no parameter or size `z`"),
        ("a=1 a=2 x=1 y=1", "`a` is given twice"),
        (
            "a=1 x=1,2,3 y=1,2",
            "`y` must have the shape [n] = [3] (`n` comes from `x`), but it has [2]",
        ),
        ("a=1 x=1,2 y=1,2 n=3", "`x` must have the shape [n] = [3], but it has [2]"),
        ("a=1 x=[[1]] y=1", "`x` must have rank 1"),
        ("a=1 x=1,oops y=1,2", "`x`: `oops` is not a valid f32"),
        ("a=1 x=absent.npy y=1", "`x`: cannot read absent.npy"),
        ("a=1 x=ones y=ones", "the size `n` is missing"),
        ("a=1 n=-1 --random", "`n` is a size"),
        ("a=1 n=200000G --random", "not enough memory for `"),
        ("a=1 x=1 y=1 --misalign a=4", "`a` is not an array"),
    ] {
        saxpy.run(&format!("{arguments} -o out.npz")).fails(message);
    }
    assert_eq!(saxpy.files(), ["k.loop"]);
}

#[test]
fn wrong_usage_has_its_own_status() {
    let saxpy = Folder::new(SAXPY);
    saxpy.run("a").refuses_usage("expected NAME=VALUE");
    saxpy.run("--simd 64").refuses_usage("64");
    saxpy.run("--passes polish").refuses_usage("polish");
    saxpy.run("--threads 0").refuses_usage("positive");
    saxpy.run("--interpret --verify").refuses_usage("--verify");
    let two = Folder::new("kernel one() -> i32 { return 1; } kernel two() -> i32 { return 2; }");
    two.run("").refuses_usage("choose from one, two");
    two.run("--kernel two").prints("return0: i32 = 2");
    two.run("--kernel three").fails("three");
}

#[test]
fn sizes_follow_from_any_extent_that_determines_them() {
    let folder = Folder::new(
        "kernel k(x: u8[n + 2], rgb: u8[3 * w], y: out u8[n, w]) -> (i64, i64) { return (n, w); }",
    );
    folder
        .run("x=1,2,3 rgb=1,2,3,4,5,6")
        .prints("y: u8[1, 2] = [\n    [0, 0],\n]\nreturn0: i64 = 1\nreturn1: i64 = 2");
    folder
        .run("x=1,2,3 rgb=1,2,3,4")
        .fails("`rgb` must have the shape [3 * w] = [6], but it has [4]");
    folder.run("x=1 rgb=1,2,3").fails("`x` must have the shape [n + 2] = [2], but it has [1]");
    showing("half: u8[n / 2], y: out u8[n]").run("half=1,2").fails("the size `n` is missing");
    showing("x: u8[n], y: out u8[n - 2]").run("x=1").fails("`y` would have a negative extent, -1");
}

#[test]
fn generators_keep_to_their_bounds() {
    assert_eq!(generated("x=zeros n=2"), [0, 0]);
    assert_eq!(generated("x=ones n=2"), [1, 1]);
    let mut shuffled = generated("x=perm n=100");
    assert!(!shuffled.is_sorted());
    shuffled.sort();
    assert_eq!(shuffled, generated("x=iota n=100"));

    let range = |values: &[i32]| (*values.iter().min().unwrap(), *values.iter().max().unwrap());
    assert_eq!(range(&generated("x=random:-2:3 n=200")), (-2, 2));
    let sorted = generated("x=sorted:0:n n=200");
    assert!(
        sorted.is_sorted() && sorted[0] >= 0 && (150..200).contains(&sorted[199]),
        "{sorted:?}"
    );
    let (least, greatest) = range(&generated("--random n=200"));
    assert!(least < -(1 << 30) && greatest > 1 << 30);

    assert_eq!(generated("x=random n=9 --seed 1"), generated("x=random n=9 --seed 1"));
    assert_ne!(generated("x=random n=9 --seed 1"), generated("x=random n=9 --seed 2"));

    let bytes = showing("x: mut u8[n]");
    bytes.run("x=random:0:257 n=1").fails("`x`: `256` does not fit u8");
    bytes.run("x=random:5:5 n=1").fails("`x`: there is no u8 from 5");
    bytes.run("x=random:5 n=1").fails("expected `random:LO:HI`");
    bytes.run("x=perm n=300").fails("`x`: `299` does not fit u8");
    // The upper bound is excluded even where rounding would reach it.
    showing("x: mut f32[4]").run("x=random:1:1.0000001").prints("x: f32[4] = [1.0, 1.0, 1.0, 1.0]");
}

#[test]
fn arrays_can_share_memory() {
    let folder =
        Folder::new("kernel copy(x: i32[n], y: mut i32[m]) { for i in 0..m { y[i] = x[i] + 1; } }");
    folder.run("x=0,10,20,30 y=@x m=4 --verify").prints("y: i32[4] = [1, 11, 21, 31]");
    folder.run("x=0,10,20,30 y=@x+1 m=3 --verify").prints("y: i32[3] = [1, 2, 3]");
    folder
        .run("x=0,10,20,30 y=@x+2 m=3")
        .fails("`y` (i32[3]) does not fit inside `x` (i32[4]) from its element 2");
    folder.run("x=@y y=@x n=1 m=1").fails("circle");
    showing("x: i32[n], y: mut restrict i32[n]").run("x=1 y=@x").fails("`y` is `restrict`");
}

#[test]
fn the_args_comment_yields_to_the_command_line() {
    let folder =
        Folder::new(&format!("// args: n=2 a=3\n// args: x=ones misalign=4\n@fast\n{SAXPY}"));
    folder.run("y=zeros").notes("a=3 x=ones n=2").prints("y: f32[2] = [3.0, 3.0]");
    folder.run("y=1,1,1 a=1").prints("y: f32[3] = [2.0, 2.0, 2.0]");
    folder.run("y=zeros --const n=1 --const a=5").prints("y: f32[1] = [5.0]");
    assert!(folder.run("").ok().starts_with("y: f32[2]"));
    // Data is never mixed with arrays that nobody asked for.
    folder.run("x=1,2").fails("`y` is missing");
    Folder::new(&format!("// args: n\n{SAXPY}"))
        .run("")
        .fails("k.loop:1: in `// args:`, expected NAME=VALUE");
}

#[test]
fn a_fixed_value_cannot_be_changed() {
    let saxpy = Folder::new(SAXPY);
    saxpy
        .run("--const a=2 a=3 x=1 y=1")
        .fails("`a` was fixed at 2.0 when compiling, so it cannot be 3.0");
    saxpy.run("--const n=2 a=3 x=1 y=1").fails("`x` must have the shape [n] = [2] (`n` was fixed");
}

#[test]
fn a_run_time_error_shows_its_line() {
    let folder = Folder::new("kernel at(x: u8[n], k: i64) -> u8 {\n    return x[k];\n}");
    for mode in ["", "--interpret", "--verify"] {
        let outcome = folder.run(&format!("x=1,2 k=5 -o out.npz {mode}"));
        assert!(
            outcome.stderr.contains("k.loop:2:12") && outcome.stderr.contains("return x[k];"),
            "{outcome:?}"
        );
        outcome.fails("index 5 is out of bounds for `x`, whose extent is 2");
    }
    assert_eq!(folder.files(), ["k.loop"]);
}
