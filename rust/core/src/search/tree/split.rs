//! The passes over one node's points: measure, choose a cut, divide.
//!
//! Functions that take `values` and `len` look at the first `len` values. They may load, and
//! then ignore, a few more.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::search::lanes::{BLOCK, OCTET, first_lanes, load};

/// Up to this size, a cut is placed so as to leave whole blocks.
const SMALL_NODE: usize = 256;
const MAX_REFINEMENTS: usize = 6;
const SAMPLE_SIZE: usize = 15;

/// The values from `at` up to `len`, fewer than eight, and then `filler`.
#[inline(always)]
fn load_tail<S: Simd>(simd: S, values: &[f64], at: usize, len: usize, filler: f64) -> f64x8<S> {
    if at + OCTET <= values.len() {
        let wanted = mask64x8::from_bitmask(simd, first_lanes(len - at));
        return wanted.select(load(simd, values, at), f64x8::splat(simd, filler));
    }
    let mut tail = [filler; OCTET];
    tail[..len - at].copy_from_slice(&values[at..len]);
    load(simd, &tail, 0)
}

#[inline(always)]
pub fn extent<S: Simd>(simd: S, values: &[f64], len: usize) -> [f64; 2] {
    let tail = load_tail(simd, values, len - len % OCTET, len, values[0]);
    let (mut low, mut high) = (tail, tail);
    for octet in values[..len].chunks_exact(OCTET) {
        let octet = f64x8::from_slice(simd, octet);
        (low, high) = (low.min(octet), high.max(octet));
    }
    [low.reduce_min(), high.reduce_max()]
}

#[inline(always)]
fn count_below<S: Simd>(simd: S, values: &[f64], len: usize, cut: f64) -> usize {
    let tail = load_tail(simd, values, len - len % OCTET, len, cut);
    let mut count = tail.simd_lt(cut).to_bitmask().count_ones();
    for octet in values[..len].chunks_exact(OCTET) {
        count += f64x8::from_slice(simd, octet).simd_lt(cut).to_bitmask().count_ones();
    }
    count as usize
}

/// A value near the median, with some values below it and some not.
#[inline(always)]
pub fn choose_cut<S: Simd>(simd: S, values: &[f64], len: usize, span: [f64; 2]) -> f64 {
    let cut = if len <= SMALL_NODE {
        cut_between_blocks(simd, values, len, span)
    } else {
        sample_median(simd, &values[..len])
    };
    cut.min(span[1]).max(span[0].next_up())
}

#[inline(always)]
fn sample_median<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let step = values.len() / SAMPLE_SIZE;
    let sample: [f64; 2 * OCTET] = std::array::from_fn(|i| {
        if i < SAMPLE_SIZE { values[i * step + step / 2] } else { f64::INFINITY }
    });
    let mut median = f64::NEG_INFINITY;
    for &value in &sample[..SAMPLE_SIZE] {
        let in_lower_half = count_below(simd, &sample, sample.len(), value) <= SAMPLE_SIZE / 2;
        median = median.max(if in_lower_half { value } else { f64::NEG_INFINITY });
    }
    median
}

/// Interpolates towards a cut that adds no block, because a half-empty block of queries costs
/// as much to search as a full one.
#[inline(always)]
fn cut_between_blocks<S: Simd>(simd: S, values: &[f64], len: usize, span: [f64; 2]) -> f64 {
    let blocks = len.div_ceil(BLOCK);
    let most = blocks / 2 * BLOCK;
    let fewest = most - (blocks * BLOCK - len);
    let target = (fewest + most) as f64 / 2.0;
    let (mut low, mut high) = ((span[0], 0.0), (span[1], len as f64));
    let mut cut = span[1];
    for _ in 0..MAX_REFINEMENTS {
        cut = low.0 + (high.0 - low.0) * ((target - low.1) / (high.1 - low.1));
        let below = count_below(simd, values, len, cut);
        if (fewest..=most).contains(&below) {
            break;
        }
        let probe = (cut, below as f64);
        (low, high) = if below < fewest { (probe, high) } else { (low, probe) };
    }
    cut
}

/// Working space for dividing a node.
pub struct Partition {
    goes_left: Vec<u8>,
    right: Vec<f64>,
}

impl Partition {
    pub fn new(len: usize) -> Self {
        Self { goes_left: vec![0; len / OCTET], right: vec![0.0; len + OCTET] }
    }

    /// Moves the points below `cut` to the front of `range`, and counts them.
    #[inline(always)]
    pub fn apply<S: Simd>(
        &mut self,
        simd: S,
        columns: &mut [&mut [f64]],
        range: Range<usize>,
        axis: usize,
        cut: f64,
    ) -> usize {
        let (len, whole) = (range.len(), range.len() - range.len() % OCTET);
        let keys = &columns[axis][range.start..];
        let goes_left = &mut self.goes_left[..len / OCTET];
        for (bits, octet) in goes_left.iter_mut().zip(keys.chunks_exact(OCTET)) {
            *bits = f64x8::from_slice(simd, octet).simd_lt(cut).to_bitmask() as u8;
        }
        let tail_left = load_tail(simd, keys, whole, len, cut).simd_lt(cut);
        let mut left = 0;
        for column in columns {
            let (values, spill) = (&mut column[range.start..], &mut self.right[..]);
            let tail = load_tail(simd, values, whole, len, 0.0);
            left = 0;
            for (index, &bits) in goes_left.iter().enumerate() {
                let at = index * OCTET;
                let (octet, mask) =
                    (load(simd, values, at), mask64x8::from_bitmask(simd, bits.into()));
                // Whole vectors are stored. Their spare lanes fall on values already read.
                octet.compress(mask).store_slice(&mut values[left..left + OCTET]);
                octet.compress(!mask).store_slice(&mut spill[at - left..at - left + OCTET]);
                left += bits.count_ones() as usize;
            }
            tail.compress(!tail_left).store_slice(&mut spill[whole - left..][..OCTET]);
            let (tail, count) =
                (tail.compress(tail_left), tail_left.to_bitmask().count_ones() as usize);
            if left + OCTET <= len {
                tail.store_slice(&mut values[left..left + OCTET]);
            } else {
                values[left..left + count].copy_from_slice(&tail.as_slice()[..count]);
            }
            left += count;
            values[left..len].copy_from_slice(&spill[..len - left]);
        }
        left
    }
}
