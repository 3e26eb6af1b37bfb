//! The memory that the host gives to one call.
//!
//! Whatever is left when the call ends is freed, however it ends, unless it has become a result.
//! Within a loop, each iteration first [releases](Heap::release) what earlier ones no longer need.
#![expect(unsafe_code)]

use smallvec::SmallVec;

/// A large array starts on a cache line, so that no vector access to it splits one needlessly.
const CACHE_LINE: usize = 64;
const LEAST_ALIGNED_BYTES: usize = 1024;
/// A result that leaves this much of its memory unused, and half, gives that back.
const LEAST_RETURNED_BYTES: usize = 4096;

/// Memory from the C library, which can zero pages lazily and grow them in place.
pub struct Allocation {
    start: *mut u8,
    /// From there to the first element.
    padding: usize,
    bytes: usize,
}

// SAFETY: it owns its memory, and any thread may free that.
unsafe impl Send for Allocation {}

impl Allocation {
    fn new(bytes: usize, zeroed: bool) -> Option<Allocation> {
        let is_large = bytes >= LEAST_ALIGNED_BYTES;
        // Even an empty array has an address of its own, by which it is known.
        let whole = bytes.checked_add(if is_large { CACHE_LINE } else { 1 })?;
        // SAFETY: these take any size.
        let start = unsafe { if zeroed { libc::calloc(whole, 1) } else { libc::malloc(whole) } };
        let start = Some(start.cast::<u8>()).filter(|start| !start.is_null())?;
        let padding = if is_large { start.align_offset(CACHE_LINE) } else { 0 };
        advise_huge_pages(start, whole);
        Some(Allocation { start, padding, bytes })
    }

    /// What to pass to `free`.
    pub fn start(&self) -> *mut std::ffi::c_void {
        self.start.cast()
    }

    pub fn address(&self) -> usize {
        self.start.expose_provenance() + self.padding
    }

    /// Keeps the contents, but may move them.
    fn resize(&mut self, bytes: usize) -> Option<()> {
        // SAFETY: `start` came from this allocator, and stays valid if this fails.
        let start =
            unsafe { libc::realloc(self.start.cast(), bytes.checked_add(self.padding + 1)?) };
        (!start.is_null()).then(|| (self.start, self.bytes) = (start.cast(), bytes))
    }

    /// Gives back what lies past the first `used` bytes, if that is much. The rest may move.
    pub fn trim(&mut self, used: usize) {
        if self.bytes.saturating_sub(used) >= used.max(LEAST_RETURNED_BYTES) {
            self.resize(used);
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `start` came from this allocator, and nothing else frees it.
        unsafe { libc::free(self.start.cast()) }
    }
}

/// As NumPy does, since first touching small pages takes longer than most loops over them.
#[cfg(target_os = "linux")]
fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const LEAST_BYTES: usize = 4 << 20;
    const LARGEST_PAGE: usize = 64 << 10;
    if bytes >= LEAST_BYTES {
        let skipped = start.align_offset(LARGEST_PAGE);
        // SAFETY: the range lies in this allocation, and the advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: *mut u8, _: usize) {}

#[derive(Default)]
pub struct Heap {
    /// In the order of allocation.
    entries: SmallVec<[Entry; 4]>,
}

struct Entry {
    /// What the code knows it by.
    owner: usize,
    memory: Option<Allocation>,
    /// The items, if that is the header of a list.
    items: Option<Allocation>,
    is_kept: bool,
}

impl Heap {
    /// Gives the address, which is also the owner.
    pub fn allocate(&mut self, bytes: usize, zeroed: bool) -> Option<usize> {
        let memory = Allocation::new(bytes, zeroed)?;
        let owner = memory.address();
        self.entries.push(Entry { owner, memory: Some(memory), items: None, is_kept: false });
        Some(owner)
    }

    /// Gives the new address of the items of a list.
    pub fn resize_items(&mut self, owner: usize, bytes: usize) -> Option<usize> {
        let items = &mut self.find(owner)?.items;
        match items {
            Some(items) => items.resize(bytes)?,
            None => *items = Some(Allocation::new(bytes, false)?),
        }
        items.as_ref().map(Allocation::address)
    }

    /// Hands over the memory of an array, or the items of a list.
    pub fn take(&mut self, owner: usize) -> Option<Allocation> {
        let entry = self.find(owner)?;
        entry.items.take().or_else(|| entry.memory.take())
    }

    pub fn mark(&self) -> usize {
        self.entries.len()
    }

    /// Spares `owner` from the next release.
    pub fn keep(&mut self, owner: usize) {
        self.find(owner).into_iter().for_each(|entry| entry.is_kept = true);
    }

    /// Frees what was allocated since `mark`, but for what is kept.
    pub fn release(&mut self, mark: usize) {
        let mut position = 0;
        self.entries.retain(|entry| {
            position += 1;
            std::mem::take(&mut entry.is_kept) || position <= mark
        });
    }

    fn find(&mut self, owner: usize) -> Option<&mut Entry> {
        self.entries.iter_mut().rfind(|entry| entry.owner == owner && entry.memory.is_some())
    }
}
