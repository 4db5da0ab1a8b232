//! The arithmetic of a distance, on SIMD lanes.
//!
//! A "power" is a distance before its root: itself in L1, and its square in L2. `SQUARED` is
//! true for L2. Everything that takes a `Simd` is inlined, since only then is it compiled for
//! the instruction set that was chosen at run time.

use fearless_simd::{f32x16, f64x8, prelude::*};

/// Queries searched together: the lanes of an `f32x16`.
pub const BLOCK: usize = 16;
/// The lanes of an `f64x8`.
pub const OCTET: usize = 8;

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64], at: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[at..at + OCTET])
}

/// A bit for each of the first `count` lanes.
#[inline(always)]
pub fn first_lanes(count: usize) -> u64 {
    (1 << count.min(BLOCK)) - 1
}

#[inline(always)]
pub fn add_rough<S: Simd, const SQUARED: bool>(power: f32x16<S>, gap: f32x16<S>) -> f32x16<S> {
    if SQUARED { gap.mul_add(gap, power) } else { power + gap.abs() }
}

/// Rounds exactly as `Metric::distance` does, on every instruction set.
#[inline(always)]
pub fn add_exact<S: Simd, const SQUARED: bool>(
    power: f64x8<S>,
    gap: f64x8<S>,
    weight: f64,
) -> f64x8<S> {
    power + if SQUARED { gap * gap } else { gap.abs() } * weight
}

#[inline(always)]
pub fn root<S: Simd, V: SimdFloat<S>, const SQUARED: bool>(power: V) -> V {
    if SQUARED { power.sqrt() } else { power }
}

/// The numbers of the set bits.
#[inline(always)]
pub fn each_lane(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then_some(lanes.trailing_zeros() as usize);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}
