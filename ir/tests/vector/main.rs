//! The printer, the verifier and the interpreter of the vector IR.

use stripmine_ir::Scalar::{Bool, F32, I32, U8};
use stripmine_ir::target::{Target, X86Level};
use stripmine_ir::vector::interpret::{self, Memory};
use stripmine_ir::vector::verify::verify;
use stripmine_ir::vector::{
    Address, Builder, Callee, Convention, Edge, Module, Op, Type, Val, print,
};
use stripmine_ir::{BinOp, CmpOp};

const WORDS: Type = Type::new(I32, 4);

/// A module with one function of an address, which returns what `build` gives.
fn module(build: impl FnOnce(&mut Builder, Address) -> Val) -> Module {
    let mut b = Builder::new("f".into(), &[Type::I64]);
    let address = Address::new(b.function().params()[0]);
    let result = build(&mut b, address);
    b.ret(result);
    Module {
        name: "f".into(),
        convention: Convention::C,
        functions: [b.finish()].into_iter().collect(),
        tables: Default::default(),
        faults: Vec::new(),
    }
}

/// Runs it on the words 1 to 8, of which the first four are writable and the next two readable.
fn run(module: &Module, address: i64) -> Result<i32, String> {
    let mut bytes: Vec<u8> = (1..=8i32).flat_map(i32::to_le_bytes).collect();
    let mut memory = Memory::new(&mut bytes);
    memory.allow(0..16, true);
    memory.allow(16..24, false);
    interpret::run(module, &[address.into()], &mut memory).map_err(|violation| violation.problem)
}

fn sum(mask: Option<u32>, align: u32) -> Module {
    module(|b, address| {
        let mask = mask.map(|count| b.integers(WORDS.with_scalar(Bool), |k| (k < count).into()));
        let words = b.load(WORDS, Address { align, ..address }, mask);
        b.reduce(BinOp::Add, words)
    })
}

#[test]
fn prints_a_loop() {
    let module = module(|b, address| {
        let zero = b.int(0);
        let header = b.start_loop(&[zero]);
        let index = b.params(header)[0];
        let place = Address { index: Some((index, 4)), offset: -16, align: 4, ..address };
        let words = b.load(WORDS, place, None);
        let reversed = b.shuffle(&[words], [3, 2, Op::ANY_LANE, 0]);
        b.store(place, reversed, None);
        let next = b.binary_with(BinOp::Add, index, 4);
        let (more, done) = (b.compare_with(CmpOp::Lt, next, 4), b.new_block(&[]));
        b.branch(more, Edge::new(header, [next]), done);
        b.end_loop();
        b.start(done);
        b.constant(0i32, 1)
    });
    let expected = "\
function f (cranelift) {
block0(v0: i64):
    v1 = const.i64 0
    v6 = const.i64 4
    jump block1(v1)
block1(v2: i64):  // loop depth 1
    v3 = load.i32x4 [v0 + v2 * 4 - 16, align 4]
    v4 = shuffle.i32x4 v3 [3, 2, _, 0]
    store.i32x4 [v0 + v2 * 4 - 16, align 4], v4
    v7 = add.i64 v2, v6
    v8 = compare.bool v7 < v6
    branch v8, block1(v7), block2()
block2():
    v9 = const.i32 0
    return v9
}
";
    assert_eq!(print::module(&module), expected);
    assert_eq!(verify(&module, None), Ok(()));
}

#[test]
fn the_verifier_names_what_is_wrong() {
    let problem = |module: &Module, target: Option<&Target>| verify(module, target).unwrap_err();
    let mixed = module(|b, address| {
        let (word, float) = (b.load(I32.into(), address, None), b.load(F32.into(), address, None));
        b.binary(BinOp::Add, word, float)
    });
    assert_eq!(problem(&mixed, None), "in `f`: `v3 = add.i32 v1, v2` has the wrong types");

    let undominated = module(|b, address| {
        let (is_null, join) = (b.compare_with(CmpOp::Eq, address.base, 0), b.new_block(&[]));
        b.exit_if(is_null, join);
        let word = b.load(I32.into(), address, None);
        b.jump(join);
        b.start(join);
        word
    });
    assert!(problem(&undominated, None).ends_with("has an operand that does not dominate it"));

    let raw = module(|b, address| {
        let word = b.load(I32.into(), address, None);
        b.emit(Op::Divide(BinOp::Div, word, word), I32.into())
    });
    assert!(problem(&raw, None).ends_with("belongs to the legal form"));

    let target = Target::x86(X86Level::Avx2);
    assert_eq!(verify(&raw, Some(&target)), Ok(()));
    assert_eq!(
        problem(&sum(None, 1), Some(&target)),
        "in `f`: `v2 = reduce_add.i32 v1` is not legal"
    );
}

#[test]
fn only_the_stated_regions_are_accessible() {
    assert_eq!(run(&sum(None, 1), 8), Ok(3 + 4 + 5 + 6));
    assert_eq!(run(&sum(None, 1), 12), Err("reads 4 bytes at 0x18, which it may not".into()));
    assert_eq!(run(&sum(Some(3), 1), 12), Ok(4 + 5 + 6));
    assert!(run(&sum(None, 1), -1).is_err());

    let store = module(|b, address| {
        let zero = b.constant(0i32, 1);
        b.store(address, zero, None);
        zero
    });
    assert_eq!(run(&store, 12), Ok(0));
    assert_eq!(run(&store, 13), Err("writes 4 bytes at 0xd, which it may not".into()));
}

#[test]
fn an_aligned_access_must_be_aligned() {
    assert_eq!(run(&sum(None, 16), 0), Ok(10));
    assert_eq!(run(&sum(None, 16), 8), Err("has the misaligned address 0x8".into()));
}

#[test]
fn unspecified_lanes_are_garbage() {
    let module = module(|b, address| {
        let words = b.load(WORDS, address, None);
        let mask = b.compare_with(CmpOp::Eq, words, 3);
        let front = b.emit(Op::Compress { value: words, mask }, WORDS);
        b.extract(front, 1)
    });
    assert!(!(0..=8).contains(&run(&module, 0).unwrap()));
}

#[test]
fn the_division_of_the_machine_traps() {
    let module = module(|b, address| {
        let (word, zero) = (b.load(I32.into(), address, None), b.constant(0i32, 1));
        b.emit(Op::Divide(BinOp::Rem, word, zero), I32.into())
    });
    assert_eq!(run(&module, 0), Err("traps on 1 and 0".into()));
}

#[test]
fn allocations_have_bounds_and_must_be_freed() {
    let last_byte = |offset: i32, frees: bool| {
        let module = module(|b, _| {
            let arguments = [b.int(2), b.int(5)];
            let start = b.emit(Op::Call(Callee::Calloc, arguments.into()), Type::I64);
            let byte = b.load(U8.into(), Address::new(start).advanced(offset), None);
            if frees {
                b.emit(Op::Call(Callee::Free, [start].into()), I32.into());
            }
            b.cast(byte, I32)
        });
        run(&module, 0)
    };
    assert_eq!(last_byte(9, true), Ok(0));
    assert!(last_byte(10, true).unwrap_err().starts_with("reads 1 bytes"));
    assert_eq!(last_byte(9, false), Err("leaves memory allocated".into()));
}
