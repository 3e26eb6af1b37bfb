//! The vector IR: SSA over scalars, vectors and raw addresses.
//!
//! It has two forms. Lowering produces the *abstract* form, in which a vector has any power of two
//! of lanes, a mask is a vector of `bool`, and every operation exists for every type. Unrolling a
//! vector loop is then just using more lanes. Legalizing produces the *legal* form, in which every
//! value fits one register and every operation is one that the target has.

mod builder;
mod dead_code;
mod dominators;
mod fold;
mod function;
pub mod interpret;
mod op;
pub mod print;
mod query;
mod spill;
mod types;
pub mod verify;

pub use builder::Builder;
pub use dominators::Dominators;
pub use function::{
    Backend, Block, BlockId, Convention, Edge, FuncId, Function, Inst, Module, SlotId, TableId,
    Terminator, Val,
};
pub use op::{Address, Callee, Op};
pub use query::Loop;
pub use spill::spill_long_lived;
pub use types::Type;
