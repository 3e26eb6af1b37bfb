//! The check of `restrict` for a kernel with many arrays, as loops over a table of their memory.
//!
//! A test for each pair, as in [`Kernel::restrict_checks`], is quicker to run. But that code grows as
//! the square of the arrays.
//!
//! [`Kernel::restrict_checks`]: stripmine_ir::loops::Kernel::restrict_checks

use stripmine_ir::loops::Place;
use stripmine_ir::vector::{Address, Val};
use stripmine_ir::{BinOp, CmpOp, FaultKind, FaultSite, Scalar};

use super::Lowerer;

const WORD_BYTES: i32 = 8;
/// An entry is the start of an array and its end.
const ENTRY_BYTES: i32 = 2 * WORD_BYTES;

impl Lowerer<'_> {
    pub(super) fn check_restrict_by_table(&mut self) {
        let kernel = self.kernel;
        // A read-only array need only be apart from the writable ones, so those come first.
        let (mut arrays, read_only): (Vec<_>, Vec<_>) =
            kernel.array_params().partition(|&array| kernel.arrays[array].is_writable());
        let writable = arrays.len();
        arrays.extend(read_only);
        let offset = |index: usize| index as i32 * ENTRY_BYTES;
        let table = Address::new(self.stack_memory(offset(arrays.len()) as u32));
        for (index, &array) in arrays.iter().enumerate() {
            let whole = Place::new(array, [], kernel.arrays[array].span);
            let [start, bytes] = self.footprint(&whole);
            let end = self.b.binary(BinOp::Add, start, bytes);
            self.b.store(table.advanced(offset(index)), start, None);
            self.b.store(table.advanced(offset(index) + WORD_BYTES), end, None);
        }

        let declared = arrays.iter().map(|&array| &kernel.arrays[array]).enumerate();
        for (index, array) in declared.filter(|(_, array)| array.is_restrict()) {
            let own = self.load_entry(table.advanced(offset(index)));
            let rivals = if array.is_writable() { arrays.len() } else { writable };
            let (first, last) = (self.b.int(0), self.b.int(offset(rivals).into()));
            self.repeat(first, last, ENTRY_BYTES as u32, |this, at| {
                let other = this.load_entry(Address { index: Some((at, 1)), ..table });
                let start = this.b.binary(BinOp::Max, own[0], other[0]);
                let end = this.b.binary(BinOp::Min, own[1], other[1]);
                let share_a_byte = this.b.compare(CmpOp::Lt, start, end);
                let is_another = this.b.compare_with(CmpOp::Ne, at, offset(index));
                let overlaps = this.b.binary(BinOp::And, share_a_byte, is_another);
                let (span, subject) = (array.span, array.name.clone());
                let site = FaultSite { kind: FaultKind::Overlap, span, subject };
                this.fail_if(overlaps, |_| (site, Vec::new()));
            });
        }
    }

    fn load_entry(&mut self, entry: Address) -> [Val; 2] {
        [0, WORD_BYTES].map(|offset| self.load_scalar(Scalar::U64, entry.advanced(offset)))
    }
}
