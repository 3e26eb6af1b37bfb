//! `pshufb` as a function. Without SSSE3, Cranelift calls it for shuffles that SSE2 cannot do.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I8X16, I64};
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind,
};
use cranelift_codegen::isa::CallConv;

/// Byte `k` of the result is `table[indices[k] % 16]`, or zero where `indices[k]` is negative.
pub(super) fn build(function: &mut Function, convention: CallConv) {
    function.signature.call_conv = convention;
    function.signature.params = vec![AbiParam::new(I8X16); 2];
    function.signature.returns = vec![AbiParam::new(I8X16)];
    let slot =
        function.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 32, 4));
    let block = function.dfg.make_block();
    let [table, indices] = [I8X16; 2].map(|ty| function.dfg.append_block_param(block, ty));
    let mut at = FuncCursor::new(function);
    at.insert_block(block);

    let flags = MemFlagsData::trusted();
    let base = at.ins().stack_addr(I64, slot, 0);
    at.ins().store(flags, table, base, 0);
    at.ins().store(flags, indices, base, 16);
    for lane in 16..32 {
        let index = at.ins().uload8(I64, flags, base, lane);
        let index = at.ins().band_imm_u(index, 15);
        let source = at.ins().iadd(base, index);
        let byte = at.ins().load(I8, flags, source, 0);
        at.ins().store(flags, byte, base, lane);
    }
    let chosen = at.ins().load(I8X16, flags, base, 16);
    let zero = at.ins().bxor(indices, indices);
    let negative = at.ins().icmp(IntCC::SignedLessThan, indices, zero);
    let result = at.ins().band_not(chosen, negative);
    at.ins().return_(&[result]);
}
