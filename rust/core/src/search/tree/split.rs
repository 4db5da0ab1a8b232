//! The passes over one node's points: measure, choose a cut, divide.
//!
//! Functions that take `values` and `len` look at the first `len` values. They may load, and
//! then ignore, a few more.

use std::ops::Range;

use fearless_simd::{f64x8, mask32x8, mask64x8, prelude::*, u32x8};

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

/// Working space for dividing a node: the places of the points on the wrong side of its cut.
pub struct Partition {
    too_high: Vec<u32>,
    too_low: Vec<u32>,
}

impl Partition {
    pub fn new(len: usize) -> Self {
        Self { too_high: vec![0; len / 2 + OCTET], too_low: vec![0; len / 2 + OCTET] }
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
        let keys = &columns[axis][range.start..];
        let left = count_below(simd, keys, range.len(), cut);
        let strays = find::<S, false>(simd, keys, 0..left, cut, &mut self.too_high);
        find::<S, true>(simd, keys, left..range.len(), cut, &mut self.too_low);
        for column in columns {
            let values = &mut column[range.clone()];
            for (&high, &low) in self.too_high[..strays].iter().zip(&self.too_low) {
                values.swap(high as usize, low as usize);
            }
        }
        left
    }
}

/// Lists the places in `range` whose values are, or are not, below the cut, and counts them.
#[inline(always)]
fn find<S: Simd, const BELOW: bool>(
    simd: S,
    values: &[f64],
    range: Range<usize>,
    cut: f64,
    found: &mut [u32],
) -> usize {
    let mut places = u32x8::from_fn(simd, |lane| lane as u32) + range.start as u32;
    let (mut count, flip) = (0, if BELOW { 0 } else { first_lanes(OCTET) });
    for octet in values[range.clone()].chunks_exact(OCTET) {
        let bits = f64x8::from_slice(simd, octet).simd_lt(cut).to_bitmask() ^ flip;
        places
            .compress(mask32x8::from_bitmask(simd, bits))
            .store_slice(&mut found[count..count + OCTET]);
        count += bits.count_ones() as usize;
        places += OCTET as u32;
    }
    let rest = range.len() % OCTET;
    let tail = load_tail(simd, values, range.end - rest, range.end, cut);
    let bits = (tail.simd_lt(cut).to_bitmask() ^ flip) & first_lanes(rest);
    places
        .compress(mask32x8::from_bitmask(simd, bits))
        .store_slice(&mut found[count..count + OCTET]);
    count + bits.count_ones() as usize
}
