//! Decides which loops run in vector lanes, and how.

mod describe;
mod plan;

use stripmine_ir::loops::Kernel;

pub(crate) use self::plan::*;
use crate::Context;

pub(crate) fn plan(_kernel: &mut Kernel, _context: &mut Context) -> Plans {
    Plans::default()
}
