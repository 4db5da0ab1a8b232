//! Coordinates in f32, measured from the middle of one block of queries.
//!
//! With the origin so close, f32 resolves near neighbours whatever the data's offset.

use fearless_simd::{f32x16, f64x8, prelude::*};

use super::lanes::{add_rough, load, root};
use super::tree::Tree;
use crate::metric::{Metric, Norm};

/// The greatest distance becomes this, so its square still fits in f32.
const DIAMETER: f64 = 1e18;
/// Covers every underflow on the way to a rough distance.
const ROUGH_UNDERFLOW: f64 = 1e-12;
const ROUGH_EPSILON: f64 = f32::EPSILON as f64;

#[derive(Clone, Copy)]
pub struct Axis {
    origin: f64,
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
        let values = &values[at..at + 16];
        let low = (load(simd, values, 0) - self.origin) * self.factor;
        let high = (load(simd, values, 8) - self.origin) * self.factor;
        low.narrow(high)
    }
}

pub struct Frame<S: Simd> {
    pub axes: Vec<Axis>,
    /// One vector per axis, one query per lane.
    pub queries: Vec<f32x16<S>>,
    /// Rough units per true unit.
    pub scale: f64,
    /// The most that underflow can take from a distance computed in f64.
    exact_underflow: f64,
}

impl<S: Simd> Frame<S> {
    #[inline(always)]
    pub fn new(simd: S, metric: &Metric, diameter: f64) -> Self {
        let lost: f64 = metric.weights().iter().map(|w| (w + 1.0) * f64::MIN_POSITIVE).sum();
        let exact_underflow = if metric.norm() == Norm::L2 { lost.sqrt() } else { lost };
        let scale = (DIAMETER / (diameter + exact_underflow)).min(1e300);
        // A capped factor only understates distances, which the proof allows.
        let axis = |weight: &f64| Axis { origin: 0.0, factor: (weight * scale).min(f64::MAX) };
        let axes: Vec<_> = metric.scales().iter().map(axis).collect();
        Self { queries: vec![f32x16::splat(simd, 0.0); axes.len()], axes, scale, exact_underflow }
    }

    /// Lanes past the end of the leaf hold values that mean nothing.
    #[inline(always)]
    pub fn center_on(&mut self, simd: S, tree: &Tree, leaf: usize) {
        let start = tree.nodes()[leaf].start as usize;
        for (index, &[low, high]) in tree.bounds(leaf).iter().enumerate() {
            self.axes[index].origin = low + (high - low) / 2.0;
            self.queries[index] = self.axes[index].place_block(simd, tree.column(index), start);
        }
    }

    /// For each lane, a true distance that no donor of at least this rough power can be within.
    ///
    /// Placing a query and a donor moves them by at most half an epsilon of their lengths, and
    /// the donor's length is at most the query's plus their distance. The sum over the axes adds
    /// half an epsilon each. Both margins are doubled here.
    #[inline(always)]
    pub fn true_floor<const SQUARED: bool>(&self, simd: S, power: f32x16<S>) -> [f64x8<S>; 2] {
        let mut length = f32x16::splat(simd, 0.0);
        for &query in &self.queries {
            length = add_rough::<S, SQUARED>(length, query);
        }
        let (lengths, roughs) =
            (root::<S, _, SQUARED>(length).widen(), root::<S, _, SQUARED>(power).widen());
        let kept = (1.0 - (self.axes.len() + 8) as f64 * ROUGH_EPSILON).max(ROUGH_EPSILON);
        let mut floors = [roughs.0, roughs.1];
        for (floor, length) in floors.iter_mut().zip([lengths.0, lengths.1]) {
            let rough = *floor * kept - length * (2.0 * ROUGH_EPSILON) - ROUGH_UNDERFLOW;
            *floor = rough * self.scale.recip() - self.exact_underflow;
        }
        floors
    }
}
