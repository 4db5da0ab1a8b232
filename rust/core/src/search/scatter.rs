//! Writes to scattered rows of one table from many threads.

use std::marker::PhantomData;

const CACHE_LINE: usize = 64;
/// Past this many cells, the processor sees the pattern for itself.
const MAX_PREFETCHED: usize = 64;

/// Starts to load a cache line that will soon be needed.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

pub struct SharedRows<'a, T> {
    first: *mut T,
    rows: usize,
    width: usize,
    table: PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is `write`, whose callers keep threads on different rows.
unsafe impl<T: Send> Sync for SharedRows<'_, T> {}

impl<'a, T: Copy> SharedRows<'a, T> {
    pub fn new(table: &'a mut [T], width: usize) -> Self {
        Self { first: table.as_mut_ptr(), rows: table.len() / width, width, table: PhantomData }
    }

    #[inline]
    pub fn prefetch(&self, row: usize) {
        let start = self.first.wrapping_add(row * self.width);
        let mut at = 0;
        while at < self.width.min(MAX_PREFETCHED) {
            prefetch(start.wrapping_add(at));
            at += CACHE_LINE / size_of::<T>();
        }
        prefetch(start.wrapping_add(self.width - 1));
    }

    /// # Safety
    /// No other thread may be writing the same row.
    #[inline]
    pub unsafe fn write(&self, row: usize, values: impl Iterator<Item = T>) {
        assert!(row < self.rows);
        // SAFETY: the row is inside the borrowed table, and the caller has it to itself.
        let cells =
            unsafe { std::slice::from_raw_parts_mut(self.first.add(row * self.width), self.width) };
        cells.iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
    }
}
