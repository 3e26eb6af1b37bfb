//! Local arrays.

use stripmine_ir::loops::{ArrayId, Expr, MAX_EXTENT, Place, Storage};
use stripmine_ir::vector::{Address, BlockId, Callee, Edge, Function, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, FaultKind, FaultSite, Scalar};

use super::Lowerer;

/// The most bytes of one array, and of all arrays, that go on the stack.
const STACK_ARRAY_BYTES: i64 = 4 << 10;
const STACK_BYTES: u32 = 64 << 10;
/// Heap arrays start on a cache line, so that no vector access to them splits one needlessly.
const HEAP_ALIGN: i64 = 64;
const WORD_BYTES: i64 = 8;
/// More stores than this clear an array in a loop.
const UNROLLED_STORES: i64 = 16;

pub(super) struct Allocation {
    memory: Val,
    /// Frees it, and goes on to the one before. All faults share this, or the code would be quadratic.
    on_return: Option<BlockId>,
}

impl Lowerer<'_> {
    pub(super) fn allocate(&mut self, array: ArrayId, zeroed: bool) {
        let kernel = self.kernel;
        kernel.extent_checks(array).for_each(|check| self.stmt(&check));
        if let Storage::View { address } = kernel.arrays[array].storage {
            let base = self.uniform(&kernel.read(address));
            self.bases.insert(array, base);
            return;
        }
        let bytes = self.checked_size(array);
        let bytes = self.b.binary_with(BinOp::Mul, bytes, self.copies_of(array));
        let stack_used: u32 = self.b.function().slots.values().sum();
        let base = match self.b.as_const(bytes).map(|bytes| bytes.as_i64()) {
            Some(bytes @ 0..=STACK_ARRAY_BYTES) if stack_used < STACK_BYTES => {
                self.allocate_on_stack(array, bytes, zeroed)
            }
            _ => self.allocate_on_heap(array, bytes, zeroed),
        };
        self.bases.insert(array, base);
        self.known.forget_loads(|read| read == array);
    }

    /// Frees all but the first `count` live allocations, on this path.
    pub(super) fn free_down_to(&mut self, count: usize) {
        (count..self.heap.len()).rev().for_each(|at| self.free(self.heap[at].memory));
    }

    /// Frees all live allocations, and returns `status`.
    pub(super) fn free_and_return(&mut self, status: Val) {
        let Some(last) = self.heap.last_mut() else { return self.b.ret(status) };
        let new_block = || self.b.new_cold_block(&[Function::RESULT.into()]);
        let block = *last.on_return.get_or_insert_with(new_block);
        self.b.jump(Edge::new(block, [status]));
    }

    /// Ends the scope of all but the first `count` live allocations.
    pub(super) fn end_allocations(&mut self, count: usize) {
        self.free_down_to(count);
        while self.heap.len() > count
            && let Some(Allocation { memory, on_return }) = self.heap.pop()
        {
            let Some(block) = on_return else { continue };
            let rest = self.b.new_block(&[]);
            self.b.jump(rest);
            self.b.start(block);
            self.free(memory);
            self.free_and_return(self.b.params(block)[0]);
            self.b.start(rest);
        }
    }

    fn free(&mut self, memory: Val) {
        self.b.emit(Op::Call(Callee::Free, [memory].into()), Function::RESULT.into());
    }

    /// Records the range of a size that has passed its check.
    pub(super) fn trust_extent(&mut self, extent: &Expr) {
        let value = self.uniform(extent);
        self.assume_range(value, (0, MAX_EXTENT.into()));
    }

    /// The address of `bytes` new bytes of stack.
    pub(super) fn stack_memory(&mut self, bytes: u32) -> Val {
        let slot = self.b.new_slot(bytes);
        self.b.emit(Op::SlotAddress(slot), Type::I64)
    }

    /// The size of `array` in bytes, or a fault if it overflows.
    fn checked_size(&mut self, array: ArrayId) -> Val {
        let declared = &self.kernel.arrays[array];
        let layout = self.kernel.layout(&Place::new(array, [], declared.span));
        let mut bytes = self.b.int(layout.element.size() as i64);
        let mut overflows = self.b.constant(false, 1);
        let mut filled = self.b.constant(true, 1);
        for extent in &declared.shape {
            let extent = self.uniform(extent);
            let product = self.b.binary(BinOp::Mul, bytes, extent);
            let wraps = self.wraps(BinOp::Mul, bytes, extent, product);
            let nonzero = self.b.compare_with(CmpOp::Ne, extent, 0);
            overflows = self.b.binary(BinOp::Or, overflows, wraps);
            filled = self.b.binary(BinOp::And, filled, nonzero);
            bytes = product;
        }
        let too_large = self.b.binary(BinOp::And, overflows, filled);
        self.fail_if(too_large, |this| (this.allocation_fault(array), vec![this.b.int(-1)]));
        bytes
    }

    fn allocation_fault(&self, array: ArrayId) -> FaultSite {
        let array = &self.kernel.arrays[array];
        FaultSite { kind: FaultKind::Allocation, span: array.span, subject: array.name.clone() }
    }

    fn allocate_on_stack(&mut self, array: ArrayId, bytes: i64, zeroed: bool) -> Val {
        let widest = i64::from(self.job.target.vector_bits.clamp(64, 256) / 8);
        let step = widest.min((bytes as u64).next_power_of_two() as i64).max(WORD_BYTES);
        let steps = (bytes + step - 1) / step;
        let base = self.stack_memory((steps.max(1) * step) as u32);
        let ty = Type::new(Scalar::I64, (step / WORD_BYTES) as u32);
        let clear = |this: &mut Self, at: Val| {
            let address = match this.b.as_const(at) {
                Some(at) => Address::new(base).advanced(at.as_i64() as i32),
                None => Address { index: Some((at, 1)), ..Address::new(base) },
            };
            let value = this.b.integer(ty, 0);
            this.access(array, Op::Store { address, value, mask: None }, ty);
        };
        if zeroed && steps > UNROLLED_STORES {
            let (first, end) = (self.b.int(0), self.b.int(steps * step));
            self.repeat(first, end, step as u32, clear);
        } else if zeroed {
            for at in 0..steps {
                let at = self.b.int(at * step);
                clear(self, at);
            }
        }
        base
    }

    fn allocate_on_heap(&mut self, array: ArrayId, bytes: Val, zeroed: bool) -> Val {
        let padded = self.b.binary_with(BinOp::Add, bytes, HEAP_ALIGN);
        let call = match zeroed {
            true => Op::Call(Callee::Calloc, [padded, self.b.int(1)].into()),
            false => Op::Call(Callee::Malloc, [padded].into()),
        };
        let memory = self.b.emit(call, Type::I64);
        let failed = self.b.compare_with(CmpOp::Eq, memory, 0);
        self.fail_if(failed, |this| (this.allocation_fault(array), vec![bytes]));
        self.heap.push(Allocation { memory, on_return: None });
        let beyond = self.b.binary_with(BinOp::Add, memory, HEAP_ALIGN - 1);
        self.b.binary_with(BinOp::And, beyond, -HEAP_ALIGN)
    }
}
