//! Gathers, in f32, every donor that could be in the lists of a block's queries.

use std::ops::Range;

use fearless_simd::{f32x16, mask32x16, prelude::*};

use super::candidates::Candidates;
use super::placed::{Line, Placed, SLAB, SLAB_VECTORS};
use crate::search::engine::Engine;
use crate::search::lanes::{BLOCK, add_rough, each_lane, first_lanes, root};
use crate::search::tree::Node;
use crate::search::walk::{Visitor, walk};

pub struct Filter<'a, S: Simd, const SQUARED: bool> {
    simd: S,
    engine: &'a Engine<'a>,
    donors: &'a Placed,
    /// One vector per axis. Idle lanes hold values that mean nothing.
    queries: Vec<f32x16<S>>,
    /// The lanes that hold a query and have not given up.
    busy: u64,
    candidates: Vec<Candidates<S>>,
    kth_power: f32x16<S>,
    /// `growth * distance + margin` covers the errors of two rough distances, and the tolerance.
    growth: f32,
    margin: f32x16<S>,
    /// A donor of at least this power is of no use to its lane. Zero in idle lanes.
    threshold: f32x16<S>,
    /// The threshold less the slack: a box of at least this power is skipped.
    reach: f32x16<S>,
    slack: f32,
    /// The powers of one slab, for each lane.
    powers: [[f32x16<S>; SLAB_VECTORS]; BLOCK],
}

impl<'a, S: Simd, const SQUARED: bool> Filter<'a, S, SQUARED> {
    #[inline(always)]
    pub fn new(simd: S, engine: &'a Engine<'a>, donors: &'a Placed) -> Self {
        let (zero, error) = (f32x16::splat(simd, 0.0), donors.frame.relative_error);
        Self {
            simd,
            engine,
            donors,
            queries: vec![zero; engine.donors.dim()],
            busy: 0,
            candidates: (0..BLOCK).map(|_| Candidates::new(simd, engine.k)).collect(),
            kth_power: zero,
            growth: (1.0 + error) / (1.0 - error),
            margin: zero,
            threshold: zero,
            reach: zero,
            slack: donors.frame.length(engine.request.usable_slack()),
            powers: [[zero; SLAB_VECTORS]; BLOCK],
        }
    }

    /// Gathers the candidates of one block of queries.
    #[inline(always)]
    pub fn run(&mut self, positions: Range<usize>, waiting: &mut Vec<usize>) {
        let Engine { queries, donors, scan_size, tolerance, .. } = *self.engine;
        let frame = &self.donors.frame;
        for (index, axis) in frame.axes.iter().enumerate() {
            self.queries[index] =
                axis.place_block(self.simd, queries.column(index), positions.start);
        }
        for candidates in &mut self.candidates {
            candidates.clear(self.simd);
        }
        let error = frame.absolute_error::<S, SQUARED>(self.simd, &self.queries);
        self.margin = (error + error + frame.length(tolerance)) * self.growth;
        self.busy = first_lanes(positions.len());
        self.kth_power = f32x16::splat(self.simd, f32::INFINITY);
        self.tighten();
        walk(self, donors.nodes(), scan_size, self.busy, waiting);
    }

    /// Lists a lane's candidates, nearly in order. Gives false if the lane gave up.
    #[inline(always)]
    pub fn list(&self, lane: usize, positions: &mut Vec<u32>) -> bool {
        self.candidates[lane].positions_below(self.threshold[lane], positions);
        self.busy >> lane & 1 == 1
    }

    #[inline(always)]
    fn tighten(&mut self) {
        let zero = f32x16::splat(self.simd, 0.0);
        let distance = root::<S, _, SQUARED>(self.kth_power) * self.growth + self.margin;
        let distance = mask32x16::from_bitmask(self.simd, self.busy).select(distance, zero);
        self.threshold = add_rough::<S, SQUARED>(zero, distance);
        self.reach = add_rough::<S, SQUARED>(zero, (distance - self.slack).max(zero));
    }

    /// Measures a slab of `N` vectors for each of the lanes, and says which found a useful donor.
    #[inline(always)]
    fn measure<const N: usize>(&mut self, lines: &[Line], lanes: u64) -> u64 {
        let (mut improved, mut lanes) = (0, each_lane(lanes));
        // Two lanes at once share their loads, and hide each other's latency.
        while let Some(first) = lanes.next() {
            improved |= match lanes.next() {
                Some(second) => self.measure_together::<N, 2>(lines, [first, second]),
                None => self.measure_together::<N, 1>(lines, [first]),
            };
        }
        improved
    }

    #[inline(always)]
    fn measure_together<const N: usize, const Q: usize>(
        &mut self,
        lines: &[Line],
        lanes: [usize; Q],
    ) -> u64 {
        let lanes = lanes.map(|lane| lane % BLOCK);
        let mut powers = [[f32x16::splat(self.simd, 0.0); N]; Q];
        for (query, lines) in self.queries.iter().zip(lines.as_chunks::<N>().0) {
            for (powers, lane) in powers.iter_mut().zip(lanes) {
                for (power, line) in powers.iter_mut().zip(lines) {
                    let donors = f32x16::load_array_ref(self.simd, &line.0);
                    *power = add_rough::<S, SQUARED>(*power, donors - query[lane]);
                }
            }
        }
        let mut improved = 0;
        for (powers, lane) in powers.iter().zip(lanes) {
            let mut least = powers[0];
            for (index, &power) in powers.iter().enumerate() {
                self.powers[lane][index] = power;
                least = least.min(power);
            }
            improved |= u64::from(least.simd_lt(self.threshold[lane]).any_true()) << lane;
        }
        improved
    }

    /// Takes in a lane's useful donors among the `count` just measured, from position `first`.
    #[inline(always)]
    fn admit(&mut self, lane: usize, first: usize, count: usize) {
        let (candidates, threshold) = (&mut self.candidates[lane], self.threshold[lane]);
        if !candidates.prune(threshold) {
            self.busy &= !(1 << lane);
            return;
        }
        let mut useful = 0;
        for (index, power) in self.powers[lane].iter().enumerate() {
            useful |= power.simd_lt(threshold).to_bitmask() << (index * BLOCK);
        }
        for donor in each_lane(useful & u64::MAX >> (SLAB - count)) {
            let power = self.powers[lane][donor / BLOCK][donor % BLOCK];
            candidates.insert(self.simd, power, first + donor);
        }
        let here = mask32x16::from_bitmask(self.simd, 1 << lane);
        self.kth_power =
            here.select(f32x16::splat(self.simd, candidates.kth_power()), self.kth_power);
    }
}

impl<S: Simd, const SQUARED: bool> Visitor for Filter<'_, S, SQUARED> {
    #[inline(always)]
    fn lanes_that_reach(&self, node: usize) -> u64 {
        let mut power = f32x16::splat(self.simd, 0.0);
        for (&query, &[low, high]) in self.queries.iter().zip(self.donors.bounds(node)) {
            power = add_rough::<S, SQUARED>(power, query - query.max(low).min(high));
        }
        power.simd_lt(self.reach).to_bitmask()
    }

    #[inline(always)]
    fn prefers_left(&self, node: &Node, lanes: u64) -> bool {
        let axis = node.axis as usize;
        let on_left = self.queries[axis].simd_lt(self.donors.frame.axes[axis].place(node.cut));
        2 * (on_left.to_bitmask() & lanes).count_ones() > lanes.count_ones()
    }

    #[inline(always)]
    fn scan(&mut self, node: usize, lanes: u64) {
        let positions = self.engine.donors.nodes()[node].positions();
        for slab in 0..positions.len().div_ceil(SLAB) {
            let (first, lines) = (positions.start + slab * SLAB, self.donors.lines(node, slab));
            let count = SLAB.min(positions.end - first);
            let improved = match count.div_ceil(BLOCK) {
                1 => self.measure::<1>(lines, lanes),
                2 => self.measure::<2>(lines, lanes),
                3 => self.measure::<3>(lines, lanes),
                _ => self.measure::<4>(lines, lanes),
            };
            if improved != 0 {
                for lane in each_lane(improved) {
                    self.admit(lane, first, count);
                }
                self.tighten();
            }
        }
    }
}
