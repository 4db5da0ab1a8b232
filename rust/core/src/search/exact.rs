//! Searches for one query in f64, with donors in the lanes. It takes any k and any ties.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};

use super::Hit;
use super::engine::{Engine, Sink};
use super::lanes::{BLOCK, OCTET, add_exact, each_lane, first_lanes, load};
use super::tree::Tree;
use crate::error::Result;

/// Boxes are tested one axis at a time, so below this size a scan is cheaper than a descent.
const SCAN_SIZE: usize = 64;

pub struct Exact<'a, const SQUARED: bool> {
    engine: &'a Engine<'a>,
    query: Vec<f64>,
    hits: Vec<Hit>,
    /// The hit count at which to drop the farthest.
    next_trim: usize,
    /// A donor of greater power is of no use.
    threshold: f64,
    /// The threshold less the slack: a box of greater power is skipped.
    reach: f64,
    waiting: Vec<usize>,
}

impl<'a, const SQUARED: bool> Exact<'a, SQUARED> {
    pub fn new(engine: &'a Engine<'a>) -> Self {
        let query = vec![0.0; engine.queries.dim()];
        Self {
            engine,
            query,
            hits: Vec::new(),
            next_trim: 0,
            threshold: 0.0,
            reach: 0.0,
            waiting: Vec::new(),
        }
    }

    /// Sends on the list of the query at `position`, which is known to lie within `radius`.
    #[inline(never)]
    pub fn answer<S: Simd>(
        &mut self,
        simd: S,
        position: usize,
        radius: f64,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.engine.cancel.check()?;
        simd.vectorize(
            #[inline(always)]
            || self.search(simd, position, radius),
        );
        sink.accept(self.engine.queries.label(position), &self.hits)
    }

    #[inline(always)]
    fn search<S: Simd>(&mut self, simd: S, position: usize, radius: f64) {
        for (axis, value) in self.query.iter_mut().enumerate() {
            *value = self.engine.queries.column(axis)[position];
        }
        self.hits.clear();
        self.next_trim = self.engine.k;
        self.threshold = power_above::<SQUARED>(radius);
        self.reach = self.threshold;
        self.waiting.push(0);
        while let Some(index) = self.waiting.pop() {
            let (bounds, weights) =
                (self.engine.donors.bounds(index), self.engine.request.metric.weights());
            if box_power::<SQUARED>(&self.query, bounds, weights) > self.reach {
                continue;
            }
            let node = &self.engine.donors.nodes()[index];
            if node.is_scanned(SCAN_SIZE) {
                self.scan(simd, node.positions());
            } else {
                let (left, right) = (index + 1, index + node.right as usize);
                let left_first = self.query[node.axis as usize] < node.cut;
                self.waiting.extend(if left_first { [right, left] } else { [left, right] });
            }
        }
        self.trim();
        self.hits.sort_unstable_by_key(Hit::rank);
    }

    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, positions: Range<usize>) {
        let (donors, weights) = (self.engine.donors, self.engine.request.metric.weights());
        for first in positions.clone().step_by(BLOCK) {
            let powers = block_powers::<S, SQUARED>(simd, donors, first, &self.query, weights);
            let near = powers[0].simd_le(self.threshold).to_bitmask()
                | powers[1].simd_le(self.threshold).to_bitmask() << OCTET;
            for lane in each_lane(near & first_lanes(positions.end - first)) {
                let power = powers[lane / OCTET][lane % OCTET];
                let distance = if SQUARED { power.sqrt() } else { power };
                self.hits.push(Hit { distance, label: donors.label(first + lane) });
            }
            if self.hits.len() >= self.next_trim {
                self.trim();
            }
        }
    }

    /// Keeps the k nearest hits and their ties.
    fn trim(&mut self) {
        let by_distance = |hit: &Hit| hit.distance.to_bits();
        let kth = self.hits.select_nth_unstable_by_key(self.engine.k - 1, by_distance).1.distance;
        let radius = kth + self.engine.tolerance;
        self.hits.retain(|hit| hit.distance <= radius);
        self.next_trim = 2 * self.hits.len();
        self.threshold = self.threshold.min(power_above::<SQUARED>(radius));
        self.reach =
            self.reach.min(power_above::<SQUARED>(radius - self.engine.request.usable_slack()));
    }
}

/// At least the greatest power whose root rounds to `distance`.
#[inline(always)]
pub fn power_above<const SQUARED: bool>(distance: f64) -> f64 {
    if SQUARED && distance >= 0.0 { distance.next_up().powi(2).next_up() } else { distance }
}

/// Rounds as a difference does, so it never exceeds the gap to a value within the bounds.
#[inline(always)]
pub fn gap_to(query: f64, [low, high]: [f64; 2]) -> f64 {
    let raised = if query > low { query } else { low };
    query - if raised < high { raised } else { high }
}

/// The powers from a query to the `BLOCK` points from `first` on.
#[inline(always)]
pub fn block_powers<S: Simd, const SQUARED: bool>(
    simd: S,
    tree: &Tree,
    first: usize,
    query: &[f64],
    weights: &[f64],
) -> [f64x8<S>; 2] {
    let mut powers = [f64x8::splat(simd, 0.0); 2];
    for (axis, (&query, &weight)) in query.iter().zip(weights).enumerate() {
        let values = &tree.column(axis)[first..first + BLOCK];
        for (half, power) in powers.iter_mut().enumerate() {
            *power =
                add_exact::<S, SQUARED>(*power, load(simd, values, half * OCTET) - query, weight);
        }
    }
    powers
}

/// Rounds as a distance does, so it never exceeds the power of a point in the box.
#[inline(always)]
pub fn box_power<const SQUARED: bool>(query: &[f64], bounds: &[[f64; 2]], weights: &[f64]) -> f64 {
    let mut power = 0.0;
    for ((&query, weight), &bounds) in query.iter().zip(weights).zip(bounds) {
        let gap = gap_to(query, bounds);
        power += if SQUARED { gap * gap } else { gap.abs() } * weight;
    }
    power
}
