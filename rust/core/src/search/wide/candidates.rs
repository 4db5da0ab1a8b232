//! The donors that may belong to one query's list.
//!
//! A key is a rough power above a position in the donor tree, so keys sort by distance.

use fearless_simd::{prelude::*, u64x8};

use crate::search::lanes::OCTET;

const NO_DONOR: u64 = (f32::INFINITY.to_bits() as u64) << 32;
/// With more ties than this, f32 is not telling the donors apart.
const MAX_SPILLED: usize = 2048;

fn power_of(key: u64) -> f32 {
    f32::from_bits((key >> 32) as u32)
}

pub struct Candidates<S: Simd> {
    k: usize,
    /// The least keys, in order; more than k of them.
    sorted: Vec<u64x8<S>>,
    /// Keys pushed out of `sorted`; some may tie with the k-th.
    spilled: Vec<u64>,
}

impl<S: Simd> Candidates<S> {
    #[inline(always)]
    pub fn new(simd: S, k: usize) -> Self {
        Self { k, sorted: vec![u64x8::splat(simd, NO_DONOR); k / OCTET + 1], spilled: Vec::new() }
    }

    #[inline(always)]
    pub fn clear(&mut self, simd: S) {
        self.sorted.fill(u64x8::splat(simd, NO_DONOR));
        self.spilled.clear();
    }

    /// Infinite until k donors have been inserted.
    #[inline(always)]
    pub fn kth_power(&self) -> f32 {
        power_of(self.sorted[(self.k - 1) / OCTET][(self.k - 1) % OCTET])
    }

    #[inline(always)]
    pub fn insert(&mut self, simd: S, power: f32, position: usize) {
        let key = u64::from(power.to_bits()) << 32 | position as u64;
        let mut previous = u64x8::splat(simd, 0);
        for keys in &mut self.sorted {
            // Each place keeps its key, or takes the new one, or takes that of the place before.
            let shifted = previous.slide::<{ OCTET - 1 }>(*keys);
            previous = *keys;
            *keys = keys.min(key).max(shifted);
        }
        self.spilled.push(previous[OCTET - 1].max(key));
    }

    /// Forgets useless spilled keys. Gives false if too many remain to be worth keeping.
    #[inline(always)]
    pub fn prune(&mut self, threshold: f32) -> bool {
        if !self.is_full_below(threshold) {
            self.spilled.clear();
        }
        if self.spilled.len() < 2 * MAX_SPILLED {
            return true;
        }
        self.spilled.retain(|&key| power_of(key) < threshold);
        self.spilled.len() <= MAX_SPILLED
    }

    /// Lists the donors below the threshold, those in `sorted` first and in order.
    #[inline(always)]
    pub fn positions_below(&self, threshold: f32, positions: &mut Vec<u32>) {
        let (limit, mut count) = (u64::from(threshold.to_bits()) << 32, 0);
        positions.clear();
        for keys in &self.sorted {
            positions.extend(keys.to_array().map(|key| key as u32));
            count += keys.simd_lt(limit).to_bitmask().count_ones() as usize;
        }
        positions.truncate(count);
        if self.is_full_below(threshold) {
            positions
                .extend(self.spilled.iter().filter(|&&key| key < limit).map(|&key| key as u32));
        }
    }

    /// If not, no spilled key is below the threshold either. That is the case without ties.
    #[inline(always)]
    fn is_full_below(&self, threshold: f32) -> bool {
        power_of(self.sorted[self.sorted.len() - 1][OCTET - 1]) < threshold
    }
}
