//! The code as text.

use stripmine_ir::CmpOp;
use stripmine_ir::vector::Edge;
use stripmine_jit::{assembly, clif};

use super::*;

/// Multiplies the vector at the start of the frame by 1.5, forever or until slot 2 is zero.
fn scale(align: u32) -> Module {
    let entry = function(&[Type::I64], |b, params| {
        let done = b.new_block(&[]);
        let header = b.start_loop(&[]);
        let address = Address { align, ..slot(params[0], 0) };
        let x = b.load(Type::new(Scalar::F32, 4), address, None);
        let factor = b.constant(1.5f32, 4);
        let product = b.binary(BinOp::Mul, factor, x);
        b.store(address, product, None);
        let flag = b.load(Type::I64, slot(params[0], 2), None);
        let again = b.compare_with(CmpOp::Ne, flag, 0);
        b.branch(again, Edge::from(header), done);
        b.end_loop();
        b.start(done);
    });
    module("scale", [entry])
}

#[test]
fn x86_assembly_has_labels_constants_and_symbols() {
    let target = Target::x86(X86Level::Sse2);
    let text = assembly(&scale(1), &target).unwrap();
    for expected in ["scale:\n", "\n.L0:\n", " .L0\n", "mulps", "[.C", "0x00, 0x00, 0xc0, 0x3f"] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
    let text = assembly(&uses_every_symbol("k"), &target).unwrap();
    for expected in ["call    k.helper.1", "[calloc]", "[fma]", "[k.table0]", "k.helper.1:\n"] {
        assert!(text.contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn an_unaligned_load_is_never_the_operand_of_an_sse_instruction() {
    let text = assembly(&scale(8), &Target::x86(X86Level::Sse4)).unwrap();
    let mut accesses = text.lines().filter(|line| line.contains("[rdi]")).peekable();
    let tolerates = |line: &str| line.contains("movups") || line.contains("movdqu");
    assert!(accesses.peek().is_some() && accesses.all(tolerates), "{text}");
}

#[test]
fn a_large_frame_is_probed() {
    let entry = function(&[Type::I64], |b, params| {
        let memory = Op::SlotAddress(b.new_slot(1 << 16));
        let address = b.emit(memory, Type::I64);
        b.store(slot(params[0], 0), address, None);
    });
    let text = assembly(&module("large", [entry]), &Target::x86(X86Level::Sse2)).unwrap();
    assert!(text.contains("sub     rsp, 0x1000\n"), "{text}");
}

#[test]
fn other_listings_show_the_operations() {
    let text = clif(&scale(1), &host()).unwrap();
    assert!(text.starts_with("; scale\n") && text.contains("fmul"), "{text}");
    let text = assembly(&scale(1), &Target::aarch64()).unwrap();
    assert!(text.starts_with("scale:\n") && text.contains("fmul v"), "{text}");
}
