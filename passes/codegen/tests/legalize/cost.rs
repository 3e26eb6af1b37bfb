//! The prices of small loops.

use stripmine_codegen::legalize::{LoopCost, cost};
use stripmine_ir::Scalar::{F32, U8};
use stripmine_ir::target::{Target, X86Level};
use stripmine_ir::vector::{Edge, Module, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp};

use crate::harness::{Case, legalized, module};

/// The cost with AVX2 of a counted loop that carries one value through `body`.
fn price(ty: Type, body: impl Fn(&mut Case, Val) -> Val) -> LoopCost {
    let module = module(|case| {
        let (start, count) = (case.input(ty), case.input(Type::I64));
        let header = case.b.start_loop(&[start, count]);
        let &[carried, count] = case.b.params(header) else { unreachable!() };
        let (next, count) = (body(case, carried), case.b.binary_with(BinOp::Sub, count, 1));
        let (more, done) = (case.b.compare_with(CmpOp::Gt, count, 0), case.b.new_block(&[]));
        case.b.branch(more, Edge::new(header, [next, count]), done);
        case.b.end_loop();
        case.b.start(done);
        case.output(next);
    });
    let target = Target::x86(X86Level::Avx2);
    let costs = cost(&legalized(&module, &target).functions[Module::ENTRY], &target);
    assert_eq!(costs.len(), 1);
    costs[0].clone()
}

fn sum(lanes: u32) -> LoopCost {
    let ty = Type::new(F32, lanes);
    price(ty, |case, total| {
        let term = case.input(ty);
        case.b.binary(BinOp::Add, total, term)
    })
}

#[test]
fn a_sum_waits_for_its_additions_until_it_has_enough_accumulators() {
    assert_eq!([1, 8, 32].map(|lanes| sum(lanes).cycles), [3.0; 3]);
    assert_eq!((sum(64).throughput, sum(64).latency, sum(64).cycles), (4.0, 3.0, 4.0));
}

#[test]
fn accumulators_that_do_not_fit_the_registers_cost_more_for_each_lane() {
    assert!(sum(256).vector_registers > 32);
    assert!(sum(256).cycles > 4.0 * sum(64).cycles);
}

#[test]
fn a_masked_store_without_an_instruction_is_dear() {
    let store = |masked: bool| {
        let ty = Type::new(U8, 32);
        price(ty, move |case, value| {
            let (address, mask) = (case.memory(ty), case.mask(ty));
            case.b.store(address, value, Some(mask).filter(|_| masked));
            value
        })
    };
    assert_eq!(store(false).cycles, 1.0);
    assert!(store(true).cycles > 10.0);
}

#[test]
fn the_parts_of_a_long_value_are_computed_one_after_another() {
    let ty = Type::new(F32, 64);
    let cost = price(ty, |case, total| {
        let [x, y, z] = [(); 3].map(|_| case.input(ty));
        let product = case.b.emit(Op::Fma(x, y, z), ty);
        case.b.binary(BinOp::Add, total, product)
    });
    assert_eq!(cost.vector_registers, 8 + 3);
}
