//! The address space of the interpreter.

use std::collections::BTreeMap;
use std::ops::Range;

/// Where the addresses of tables, stack slots and allocations begin.
const FIRST_OWN_ADDRESS: u64 = 1 << 44;
/// An allocation of more bytes fails.
const ALLOCATION_LIMIT: u64 = 1 << 30;
/// What memory holds before it is written.
const GARBAGE: u8 = 0xa5;

/// The caller's bytes, at addresses from zero, of which only the stated regions may be touched.
pub struct Memory<'a> {
    bytes: &'a mut [u8],
    /// Each with whether it is writable. They may overlap.
    regions: Vec<(Range<usize>, bool)>,
    own: BTreeMap<u64, Piece>,
    next: u64,
}

struct Piece {
    bytes: Vec<u8>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Constant,
    Stack,
    Heap,
}

impl<'a> Memory<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Memory<'a> {
        Memory { bytes, regions: Vec::new(), own: BTreeMap::new(), next: FIRST_OWN_ADDRESS }
    }

    /// Lets the code read these bytes, and write them too if they are `writable`.
    pub fn allow(&mut self, region: Range<usize>, writable: bool) {
        assert!(region.end <= self.bytes.len(), "a region must lie within the memory");
        self.regions.push((region, writable));
    }

    pub(super) fn read(&mut self, address: u64, size: u64) -> Result<&[u8], String> {
        let bytes = self.find(address, size, false).map(|bytes| &*bytes);
        bytes.ok_or_else(|| format!("reads {size} bytes at {address:#x}, which it may not"))
    }

    pub(super) fn write(&mut self, address: u64, size: u64) -> Result<&mut [u8], String> {
        let bytes = self.find(address, size, true);
        bytes.ok_or_else(|| format!("writes {size} bytes at {address:#x}, which it may not"))
    }

    fn find(&mut self, address: u64, size: u64, writes: bool) -> Option<&mut [u8]> {
        let from = |start: u64| {
            Some((address - start) as usize..(address - start).checked_add(size)? as usize)
        };
        if let Some((&start, piece)) = self.own.range_mut(..=address).next_back() {
            return piece
                .bytes
                .get_mut(from(start)?)
                .filter(|_| !writes || piece.kind != Kind::Constant);
        }
        let wanted = from(0)?;
        let allows = |(region, writable): &(Range<usize>, bool)| {
            region.start <= wanted.start && wanted.end <= region.end && (*writable || !writes)
        };
        self.regions.iter().any(allows).then(|| &mut self.bytes[wanted])
    }

    /// Gives new bytes an address that is far from all others, and no better aligned than promised.
    fn map(&mut self, bytes: Vec<u8>, kind: Kind) -> u64 {
        let address = self.next + if kind == Kind::Constant { 64 } else { 16 };
        self.next += 4 * ALLOCATION_LIMIT;
        self.own.insert(address, Piece { bytes, kind });
        address
    }

    pub(super) fn map_constant(&mut self, bytes: &[u8]) -> u64 {
        self.map(bytes.to_vec(), Kind::Constant)
    }

    pub(super) fn map_stack(&mut self, size: u32) -> u64 {
        self.map(vec![GARBAGE; size as usize], Kind::Stack)
    }

    pub(super) fn unmap(&mut self, address: u64) {
        self.own.remove(&address);
    }

    /// Gives the null address if the size is too large.
    pub(super) fn allocate(&mut self, size: u64, zeroed: bool) -> u64 {
        match size {
            ..=ALLOCATION_LIMIT => {
                self.map(vec![if zeroed { 0 } else { GARBAGE }; size as usize], Kind::Heap)
            }
            _ => 0,
        }
    }

    pub(super) fn free(&mut self, address: u64) -> Result<(), String> {
        match self.own.remove(&address) {
            Some(Piece { kind: Kind::Heap, .. }) => Ok(()),
            None if address == 0 => Ok(()),
            _ => Err(format!("frees {address:#x}, which is not allocated")),
        }
    }

    pub(super) fn has_allocations(&self) -> bool {
        self.own.values().any(|piece| piece.kind == Kind::Heap)
    }
}
