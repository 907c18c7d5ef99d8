//! Memory for large results and tiles.
//!
//! The system allocator hands large blocks back to the kernel, and faulting their pages in again on the
//! next training step takes several times longer than computing what goes in them. So the last few
//! freed blocks are kept, for requests of exactly their size.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

/// Below this many bytes the system allocator reuses memory well enough.
pub const SMALL: usize = 1 << 18;
/// At most this many bytes are kept in all.
const MOST: usize = 1 << 28;
/// A block's first bytes hold its size. This many keep what follows aligned for any vector.
const HEADER: usize = 64;

// Atomics, not a lock, which a fork could leave held.
static KEPT: [AtomicPtr<usize>; 24] = [const { AtomicPtr::new(null_mut()) }; 24];
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// A mapping that nothing else uses, given back to the system when dropped.
struct Mapping(*mut usize);

impl Mapping {
    fn new(bytes: usize) -> Option<Self> {
        let (length, flags) = (bytes.checked_add(HEADER)?, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing, and is at least as long as the header.
        unsafe {
            let start = libc::mmap(null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            (start != libc::MAP_FAILED).then(|| {
                libc::madvise(start, length, libc::MADV_HUGEPAGE);
                start.cast::<usize>().write(bytes);
                Self(start.cast())
            })
        }
    }

    fn bytes(&self) -> usize {
        // SAFETY: `new` wrote the header.
        unsafe { *self.0 }
    }

    /// Puts `mapping` in `slot`, and returns what was there.
    fn swap(slot: &AtomicPtr<usize>, mapping: Option<Self>) -> Option<Self> {
        KEPT_BYTES.fetch_add(mapping.as_ref().map_or(0, Self::bytes), Ordering::Relaxed);
        let before = slot.swap(mapping.map_or(null_mut(), Self::release), Ordering::AcqRel);
        let before = (!before.is_null()).then(|| Self(before))?;
        KEPT_BYTES.fetch_sub(before.bytes(), Ordering::Relaxed);
        Some(before)
    }

    fn release(self) -> *mut usize {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and its only owner.
        unsafe { libc::munmap(self.0.cast(), self.bytes() + HEADER) };
    }
}

/// `bytes` of arbitrary contents, or null.
#[unsafe(no_mangle)]
extern "C" fn pattn_allocate(bytes: usize) -> *mut c_void {
    let kept =
        KEPT.iter().filter(|slot| !slot.load(Ordering::Relaxed).is_null()).find_map(|slot| {
            match Mapping::swap(slot, None)? {
                found if found.bytes() == bytes => Some(found),
                other => Mapping::swap(slot, Some(other)).and(None),
            }
        });
    kept.or_else(|| Mapping::new(bytes))
        .map_or(null_mut(), |mapping| mapping.release().wrapping_byte_add(HEADER).cast())
}

/// Takes back a result of `pattn_allocate`. PyTorch calls this once the last tensor on it is gone.
#[unsafe(no_mangle)]
extern "C" fn pattn_release(data: *mut c_void) {
    let mapping = Mapping(data.wrapping_byte_sub(HEADER).cast());
    if mapping.bytes() > MOST {
        return;
    }
    let next = NEXT.fetch_add(1, Ordering::Relaxed);
    let slots = || (0..KEPT.len()).map(|i| &KEPT[next.wrapping_add(i) % KEPT.len()]);
    for slot in slots().take_while(|_| KEPT_BYTES.load(Ordering::Relaxed) + mapping.bytes() > MOST) {
        Mapping::swap(slot, None);
    }
    let free = slots().find(|slot| slot.load(Ordering::Relaxed).is_null());
    Mapping::swap(free.unwrap_or(&KEPT[next % KEPT.len()]), Some(mapping));
}

/// Recycled memory that no tensor owns.
pub struct Recycled(*mut [u8]);

// SAFETY: it is the only handle to its bytes.
unsafe impl Send for Recycled {}
// SAFETY: a shared one only reads them.
unsafe impl Sync for Recycled {}

impl Recycled {
    /// `bytes` of arbitrary contents, aligned for any vector.
    pub fn new(bytes: usize) -> Self {
        let data = pattn_allocate(bytes);
        assert!(!data.is_null(), "not enough memory for {bytes} bytes");
        Self(std::ptr::slice_from_raw_parts_mut(data.cast(), bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a mapping is initialised from the start, and this one lives until `self` is dropped.
        unsafe { &*self.0 }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is exclusive.
        unsafe { &mut *self.0 }
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        pattn_release(self.0.cast());
    }
}

/// Gives back the memory, at most 256 MB, that CPU operators keep for reuse.
pub fn empty_cache() {
    KEPT.iter().for_each(|slot| drop(Mapping::swap(slot, None)));
}

#[unsafe(no_mangle)]
extern "C" fn pattn_empty_cache() {
    empty_cache();
}
