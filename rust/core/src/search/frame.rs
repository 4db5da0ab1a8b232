//! Rough coordinates: shifted to a nearby origin, weighted, scaled and rounded to f32.

use fearless_simd::{f32x16, prelude::*};

use super::lanes::{BLOCK, OCTET, add_rough, load, root};
use crate::metric::{Metric, Norm};

/// The greatest distance becomes this, so its square still fits in f32.
const DIAMETER: f64 = 1e18;
const MAX_FACTOR: f64 = 1e300;
/// Covers every underflow on the way to a rough distance.
const ROUGH_UNDERFLOW: f64 = 1e-12;

#[derive(Clone, Copy)]
pub struct Axis {
    /// It must lie within the data.
    pub origin: f64,
    factor: f64,
}

impl Axis {
    /// Keeps order, so a box stays round its points.
    #[inline(always)]
    pub fn place(self, value: f64) -> f32 {
        ((value - self.origin) * self.factor) as f32
    }

    /// `place` for the sixteen values from `at`.
    #[inline(always)]
    pub fn place_block<S: Simd>(self, simd: S, values: &[f64], at: usize) -> f32x16<S> {
        let values = &values[at..at + BLOCK];
        let low = (load(simd, values, 0) - self.origin) * self.factor;
        let high = (load(simd, values, OCTET) - self.origin) * self.factor;
        low.narrow(high)
    }
}

/// In rough units, a rough and an exact distance differ by at most `relative_error` of the
/// rough one plus the query's `absolute_error`.
///
/// Placing a point moves it by at most half an epsilon of its length, and a donor's length is
/// at most the query's plus their distance. Each axis of the sum adds half an epsilon. Both
/// margins are doubled, which also covers the rounding of the bounds themselves.
#[derive(Clone)]
pub struct Frame {
    pub axes: Vec<Axis>,
    /// Rough units per true unit.
    pub scale: f64,
    pub relative_error: f32,
    underflow: f32,
}

impl Frame {
    /// No distance may exceed `diameter`.
    pub fn new(metric: &Metric, diameter: f64) -> Self {
        let lost: f64 = metric.weights().iter().map(|w| (w + 1.0) * f64::MIN_POSITIVE).sum();
        let exact_underflow = if metric.norm() == Norm::L2 { lost.sqrt() } else { lost };
        let scales = metric.scales();
        let heaviest = scales.iter().fold(1.0, |most, &scale| scale.max(most));
        let scale = (DIAMETER / (diameter + exact_underflow)).min(MAX_FACTOR / heaviest);
        Self {
            axes: scales
                .iter()
                .map(|weight| Axis { origin: 0.0, factor: weight * scale })
                .collect(),
            scale,
            relative_error: ((scales.len() + 16) as f32 * f32::EPSILON).min(1.0 - f32::EPSILON),
            underflow: (ROUGH_UNDERFLOW + 2.0 * exact_underflow * scale) as f32,
        }
    }

    /// A true length in rough units.
    pub fn length(&self, length: f64) -> f32 {
        (length * self.scale).min(2.0 * DIAMETER) as f32
    }

    /// `queries` has one vector per axis, and one placed query per lane.
    #[inline(always)]
    pub fn absolute_error<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        queries: &[f32x16<S>],
    ) -> f32x16<S> {
        let mut power = f32x16::splat(simd, 0.0);
        for &query in queries {
            power = add_rough::<S, SQUARED>(power, query);
        }
        root::<S, _, SQUARED>(power) * (2.0 * f32::EPSILON) + self.underflow
    }
}
