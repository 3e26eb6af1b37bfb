//! A prologue as the `UNWIND_INFO` of Windows on x86-64, which Microsoft specifies in "x64 exception
//! handling".

use regalloc2::RegClass;

use super::{Prologue, Step};

const VERSION: u8 = 1;
const RBP: u8 = 5;

// The operations of an `UNWIND_CODE`.
const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_XMM128: u8 = 8;

/// It must be aligned to four bytes.
pub(super) fn unwind_info(prologue: &Prologue) -> Vec<u8> {
    let offset = |end: u32| u8::try_from(end).expect("a prologue is shorter than 256 bytes");
    let (mut codes, mut frame) = (Vec::new(), 0);
    for &(end, step) in prologue.steps.iter().rev() {
        let (operation, info, operand) = match step {
            Step::Push(register) => (PUSH_NONVOL, register.hw_enc() as u8, None),
            Step::Allocate(bytes @ ..=128) => (ALLOC_SMALL, (bytes / 8 - 1) as u8, None),
            Step::Allocate(bytes) => (ALLOC_LARGE, 0, Some(bytes / 8)),
            Step::SetFramePointer(above) => {
                assert!(above <= 240 && above % 16 == 0, "{above} is no offset of a frame pointer");
                frame = RBP | above as u8;
                (SET_FPREG, 0, None)
            }
            Step::Save(register, above) if register.class() == RegClass::Int => {
                (SAVE_NONVOL, register.hw_enc() as u8, Some(above / 8))
            }
            Step::Save(register, above) => (SAVE_XMM128, register.hw_enc() as u8, Some(above / 16)),
        };
        codes.extend([offset(end), operation | info << 4]);
        codes.extend(operand.into_iter().flat_map(|scaled| (scaled as u16).to_le_bytes()));
    }
    let length = prologue.steps.last().map_or(0, |&(end, _)| offset(end));
    let mut info = [&[VERSION, length, (codes.len() / 2) as u8, frame][..], &codes].concat();
    info.resize(info.len().next_multiple_of(4), 0);
    info
}
