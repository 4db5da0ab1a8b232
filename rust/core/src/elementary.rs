//! The logarithm and the exponential in plain arithmetic, so that loops over them vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this leaves a number's nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Of a positive, normal number, to about 12 digits.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let biased = (x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> 52;
    let near_one = f64::from_bits(x.to_bits() + 1f64.to_bits() - (biased << 52));
    let power = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0);
    let s = (near_one - 1.0) / (near_one + 1.0);
    let mut series = 0.0;
    for odd in [15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (s * s) + 2.0 / odd;
    }
    power * LN_2 + s * series
}

/// Of a number between -700 and 700, to about 12 digits.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let rounded = x * LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * LN_2;
    let mut series = 1.0;
    for order in [10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        series = 1.0 + series * (rest * (1.0 / order));
    }
    f64::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 52))
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_agree_with_the_standard_library() {
        for x in (-50_000..50_000).map(|step| f64::from(step) * 0.0137) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-12);
            assert!((super::ln(x.exp()) - x).abs() < 1e-12);
        }
    }
}
