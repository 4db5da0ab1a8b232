//! Refuses an answer that cannot fit, since a failed allocation would end the process.

use std::fs::read_to_string;

use crate::error::{Error, Result};

/// Below this, asking the system would cost more than the work does.
const ALWAYS_FITS: usize = 64 << 20;

/// Checks that `count` more items of `item_bytes` each can be held.
pub fn ensure_fits(count: usize, item_bytes: usize) -> Result<()> {
    let bytes = count.saturating_mul(item_bytes);
    if bytes <= ALWAYS_FITS {
        return Ok(());
    }
    // Linux grants more than it has, so a successful reservation alone proves little.
    let limits = [available_bytes(), container_limit()];
    let within_limits = limits.into_iter().flatten().all(|limit| bytes <= limit);
    if within_limits && can_reserve(bytes) { Ok(()) } else { Err(Error::OutOfMemory { bytes }) }
}

fn can_reserve(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes).is_ok();
    // An allocation that nothing looks at would be optimised away.
    std::hint::black_box(&trial);
    granted
}

fn available_bytes() -> Option<usize> {
    let report = read_to_string("/proc/meminfo").ok()?;
    let line = report.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    line.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1024)
}

fn container_limit() -> Option<usize> {
    read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}
