//! Translates Cranelift's account of a prologue into ours.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::isa::unwind::UnwindInst;
use regalloc2::{PReg, RegClass};
use stripmine_ir::target::Arch;

use crate::unwind::{Prologue, Step};

pub(super) fn of(code: &CompiledCode, arch: Arch) -> Prologue {
    // `rbp` below the return address that the call pushed, or `x29` below `x30`.
    let frame_record: &[usize] = if arch == Arch::X86_64 { &[5] } else { &[30, 29] };
    let mut prologue = Prologue::default();
    for (end, inst) in &code.buffer.unwind_info {
        let mut record = |step| prologue.record(*end as usize, step);
        match *inst {
            UnwindInst::PushFrameRegs { .. } => frame_record
                .iter()
                .for_each(|&number| record(Step::Push(PReg::new(number, RegClass::Int)))),
            // The stack pointer has yet to move, but from here on only the frame pointer is read.
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers: saved_bytes, .. } => {
                if saved_bytes > 0 {
                    record(Step::Allocate(saved_bytes));
                }
                record(Step::SetFramePointer(saved_bytes));
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                record(Step::Save(reg.into(), clobber_offset))
            }
            UnwindInst::StackAlloc { .. }
            | UnwindInst::Aarch64SetPointerAuth { return_addresses: false } => {}
            ref other => unreachable!("no prologue with our settings has {other:?}"),
        }
    }
    prologue
}
