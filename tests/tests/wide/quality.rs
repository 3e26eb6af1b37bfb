//! That the code is not only right, but what one would write by hand.

use iced_x86::{Decoder, Instruction};
use stripmine_ir::target::{Target, X86Level};
use stripmine_ir::vector::{Address, Builder, Callee, Edge, FuncId, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar};
use stripmine_jit::wide;

use crate::program::finish;

fn compile(b: Builder, level: X86Level) -> Vec<Instruction> {
    let code = wide::compile(&finish(b), &Target::x86(level)).unwrap();
    Decoder::new(64, &code.bytes[..code.text_len], 0).into_iter().collect()
}

fn mnemonics(code: &[Instruction]) -> String {
    let names: Vec<_> = code.iter().map(|one| format!("{:?}", one.mnemonic())).collect();
    names.join(" ").to_lowercase()
}

/// The instructions of a loop over the `f32`s at two addresses, with one vector carried round it.
fn loop_of(level: X86Level, body: impl Fn(&mut Builder, Type, [Address; 2], Val) -> Val) -> String {
    let ty = Type::new(Scalar::F32, Target::x86(level).vector_bits / 32);
    let mut b = Builder::new("test".to_owned(), &[Type::I64; 3]);
    let [x, y, n] = b.function().params().try_into().unwrap();
    let initial = [b.int(0), b.constant(0f32, ty.lanes)];
    let header = b.start_loop(&initial);
    let [i, carried] = b.params(header).try_into().unwrap();
    let addresses = [x, y].map(|base| Address { index: Some((i, 4)), ..Address::new(base) });
    let carried = body(&mut b, ty, addresses, carried);
    let i = b.binary_with(BinOp::Add, i, ty.lanes);
    let (again, exit) = (b.compare(CmpOp::Lt, i, n), b.new_block(&[]));
    b.branch(again, Edge::new(header, [i, carried]), exit);
    b.end_loop();
    b.start(exit);
    b.store(Address::new(x), carried, None);

    let code = compile(b, level);
    let end = code.iter().position(|one| one.near_branch_target() != 0).unwrap();
    let start = code.iter().position(|one| one.ip() == code[end].near_branch_target()).unwrap();
    assert_eq!(code[start].ip() / 64, (code[end].next_ip() - 1) / 64, "it is in one cache line");
    mnemonics(&code[start..=end])
}

#[test]
fn a_dot_product_folds_a_load_and_moves_nothing() {
    for level in crate::LEVELS {
        let code = loop_of(level, |b, ty, addresses, sum| {
            let [x, y] = addresses.map(|address| b.load(ty, address, None));
            b.emit(Op::Fma(x, y, sum), ty)
        });
        assert_eq!(code, "vmovups vfmadd231ps add cmp jl");
    }
}

#[test]
fn a_load_stays_before_a_store_and_constants_before_the_loop() {
    let code = loop_of(X86Level::Avx2, |b, ty, [x, y], product| {
        let (loaded, half) = (b.load(ty, x, None), b.constant(0.5f32, ty.lanes));
        b.store(Address { align: 32, ..y }, half, None);
        b.binary(BinOp::Mul, product, loaded)
    });
    assert_eq!(code, "vmovups vmovaps vmulps add cmp jl");
}

#[test]
fn a_selection_masks_the_operation_before_it() {
    let code = loop_of(X86Level::Avx512, |b, ty, [x, y], sum| {
        let (weight, zero) = (b.load(ty, y, None), b.constant(0f32, ty.lanes));
        let (positive, x) = (b.compare(CmpOp::Gt, weight, zero), b.load(ty, x, None));
        let added = b.binary(BinOp::Add, sum, x);
        b.select(positive, added, sum)
    });
    assert_eq!(code, "vcmpps vaddps add cmp jl");
}

#[test]
fn a_guard_costs_one_branch_for_each_comparison_and_no_stack_but_the_frame_record() {
    let mut b = Builder::new("test".to_owned(), &[Type::I64; 2]);
    let [x, y] = b.function().params().try_into().unwrap();
    let (first, second) = (b.compare(CmpOp::Lt, x, y), b.compare_with(CmpOp::Gt, x, 9));
    let (holds, fallback, fast) =
        (b.binary(BinOp::And, first, second), b.new_cold_block(&[]), b.new_block(&[]));
    b.branch(holds, fast, fallback);
    b.start(fallback);
    let status = b.emit(Op::Call(Callee::Function(FuncId(1)), [x, y].into()), Scalar::I32.into());
    b.ret(status);
    b.start(fast);
    let code = mnemonics(&compile(b, X86Level::Avx2));
    assert_eq!(code, "push mov cmp jge cmp jle xor vzeroupper pop ret vzeroupper pop jmp");
}

#[test]
fn shuffles_that_have_an_instruction_get_it() {
    use Scalar::{F32, F64, U16, U32};
    use X86Level::{Avx2, Avx512};
    let cases: [(X86Level, Scalar, &[u32], &str); 16] = [
        (Avx2, F32, &[0; 8], "vbroadcastss"),
        (Avx2, U32, &[1, 0, 3, 2, 5, 4, 7, 6], "vpshufd"),
        (Avx2, F32, &[0, 9, 2, 3, 12, 5, 6, 15], "vblendps"),
        (Avx2, F32, &[10, 2, 11, 3, 14, 6, 15, 7], "vunpckhps"),
        (Avx2, F32, &[0, 2, 8, 10, 4, 6, 12, 14], "vshufps"),
        (Avx2, F32, &[0, 2, 4, 6, 8, 10, 12, 14], "vshufps vpermpd"),
        (Avx2, U16, &[3, 4, 5, 6, 7, 8, 9, 10], "vpalignr"),
        (Avx2, U32, &[7, 8, 9, 10, 11, 12, 13, 14], "vperm2i128 vpalignr"),
        (Avx2, F64, &[0, 1, 4, 5], "vinsertf128"),
        (Avx2, F64, &[2, 3, 6, 7], "vperm2f128"),
        (Avx2, F64, &[3, 2, 1, 0], "vpermpd"),
        (Avx2, U32, &[7, 6, 5, 4, 3, 2, 1, 0], "vpshufd vperm2i128"),
        (Avx2, U32, &[7, 0, 5, 2, 3, 4, 1, 6], "vpermd"),
        (Avx512, F64, &[3, 4, 5, 6, 7, 8, 9, 10], "valignd"),
        (Avx512, F64, &[2, 3, 6, 7, 10, 11, 14, 15], "vshufi32x4"),
        (Avx512, F64, &[0, 8, 1, 9, 2, 10, 3, 11], "vpermt2ps"),
    ];
    for (level, scalar, pattern, expected) in cases {
        let mut b = Builder::new("test".to_owned(), &[Type::I64]);
        let address = Address::new(b.function().params()[0]);
        let ty = Type::new(scalar, pattern.len() as u32);
        let sources = [0, 64].map(|offset| b.load(ty, address.advanced(offset), None));
        let shuffled = b.shuffle(&sources, pattern.iter().copied());
        b.store(address, shuffled, None);
        let code = mnemonics(&compile(b, level));
        let around = ["push", "mov", "vmovups", "vmovaps", "xor", "vzeroupper", "pop", "ret"];
        let is_work = |name: &&str| !around.contains(name);
        assert_eq!(code.split(' ').filter(is_work).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn an_operation_that_is_not_legal_is_an_error() {
    let mut b = Builder::new("test".to_owned(), &[Type::I64]);
    let address = Address::new(b.function().params()[0]);
    let bytes = b.load(Type::new(Scalar::U8, 32), address, None);
    let squares = b.binary(BinOp::Mul, bytes, bytes);
    b.store(address, squares, None);
    let error = wide::compile(&finish(b), &Target::x86(X86Level::Avx2)).unwrap_err().to_string();
    assert!(error.contains("Mul") && error.contains("u8x32"), "{error}");
}

#[test]
fn a_carried_value_is_updated_after_its_last_use() {
    let code = loop_of(X86Level::Avx2, |b, ty, [x, _], present| {
        let one = b.constant(1f32, ty.lanes);
        let next = b.binary(BinOp::Add, present, one);
        b.store(x, present, None);
        next
    });
    assert_eq!(code, "vmovups add vaddps cmp jl");
}
