//! Finds a block's shortlist in f32.
//!
//! The origin moves to the middle of each block, so f32 resolves the closest of neighbours.

use std::ops::Range;

use fearless_simd::{f32x16, f64x8, mask32x16, prelude::*};

use super::shortlist::{MAX_OFFERS, Shortlist, TILE};
use crate::search::engine::Engine;
use crate::search::frame::Axis;
use crate::search::lanes::{BLOCK, add_rough, first_lanes, root};
use crate::search::tree::{Node, extent};
use crate::search::walk::{Visitor, walk};

/// How far past the last candidate to look, so that rounding seldom leaves a list in doubt.
const HEADROOM: f32 = 1.0 / 128.0;
/// Blocks come in tree order, so the points a little further on are wanted next.
const LOOKAHEAD: usize = 3 * BLOCK;

pub struct Filter<'a, S: Simd, const SQUARED: bool, const DIM: usize> {
    simd: S,
    engine: &'a Engine<'a>,
    columns: [&'a [f64]; DIM],
    bounds: &'a [[[f64; 2]; DIM]],
    axes: [Axis; DIM],
    /// Idle lanes hold values that mean nothing.
    queries: [f32x16<S>; DIM],
    busy: mask32x16<S>,
    pub shortlist: Shortlist<S>,
    absolute_error: f32x16<S>,
    /// The further power to allow for the tolerance and the absolute error.
    margin: f32x16<S>,
    /// A donor of at least this power is of no use to its lane. Zero in idle lanes.
    threshold: f32x16<S>,
    /// The threshold less the slack: a box of at least this power is skipped.
    reach: f32x16<S>,
    slack: f32,
}

impl<'a, S: Simd, const SQUARED: bool, const DIM: usize> Filter<'a, S, SQUARED, DIM> {
    #[inline(always)]
    pub fn new(simd: S, engine: &'a Engine<'a>, slots: usize) -> Self {
        let zero = f32x16::splat(simd, 0.0);
        Self {
            simd,
            engine,
            columns: std::array::from_fn(|axis| engine.donors.column(axis)),
            bounds: engine.donors.all_bounds().as_chunks().0,
            axes: std::array::from_fn(|axis| engine.frame.axes[axis]),
            queries: [zero; DIM],
            busy: mask32x16::splat(simd, false),
            shortlist: Shortlist::new(simd, slots),
            absolute_error: zero,
            margin: zero,
            threshold: zero,
            reach: zero,
            slack: engine.frame.length(engine.request.usable_slack()),
        }
    }

    /// Fills the shortlist for one block of queries.
    #[inline(always)]
    pub fn run(&mut self, positions: Range<usize>, waiting: &mut Vec<usize>) {
        let Engine { queries, donors, frame, scan_size, tolerance, .. } = self.engine;
        queries.prefetch::<DIM>(positions.start + LOOKAHEAD);
        for index in 0..DIM {
            let (axis, column) = (&mut self.axes[index], queries.column(index));
            let [low, high] = extent(self.simd, &column[positions.start..], positions.len());
            axis.origin = low + (high - low) / 2.0;
            self.queries[index] = axis.place_block(self.simd, column, positions.start);
        }
        self.absolute_error = frame.absolute_error::<S, SQUARED>(self.simd, &self.queries);
        let margin = self.absolute_error * 3.0 + frame.length(*tolerance) * (1.0 + HEADROOM);
        // (a + b)² is at most (1 + h) a² + (1 + 1/h) b², which spares a root at every leaf.
        self.margin = if SQUARED { margin * margin * (1.0 + 2.0 / HEADROOM) } else { margin };
        let busy = first_lanes(positions.len());
        self.busy = mask32x16::from_bitmask(self.simd, busy);
        self.shortlist.clear(self.simd);
        self.tighten();
        walk(self, donors.nodes(), *scan_size, busy, waiting);
    }

    /// For each lane, a true distance that no donor left out can be within.
    #[inline(always)]
    pub fn floors(&self) -> [f64x8<S>; 2] {
        let frame = &self.engine.frame;
        let rough = root::<S, _, SQUARED>(self.reach) * (1.0 - frame.relative_error);
        let (low, high) = (rough - self.absolute_error).widen();
        [low / frame.scale, high / frame.scale]
    }

    /// Offers up to sixteen of the `count` donors from position `first`.
    #[inline(always)]
    fn offer_donors(&mut self, first: usize, count: usize) {
        self.engine.donors.prefetch::<DIM>(first + LOOKAHEAD);
        let mut placed = [f32x16::splat(self.simd, f32::INFINITY); DIM];
        let real = mask32x16::from_bitmask(self.simd, first_lanes(count));
        for (index, placed) in placed.iter_mut().enumerate() {
            *placed = real.select(
                self.axes[index].place_block(self.simd, self.columns[index], first),
                *placed,
            );
        }
        // From memory a value is copied to all lanes for free; from a register it costs a shuffle.
        let placed = std::hint::black_box(&placed);
        for tile in 0..count.min(BLOCK).div_ceil(TILE) {
            let mut powers = [f32x16::splat(self.simd, -0.0); TILE];
            for (&query, placed) in self.queries.iter().zip(placed) {
                for (power, &donor) in powers.iter_mut().zip(&placed.as_chunks::<TILE>().0[tile]) {
                    *power = add_rough::<S, SQUARED>(*power, query - donor);
                }
            }
            self.shortlist.offer(powers, self.threshold, first + tile * TILE);
        }
    }

    /// The threshold never rises, so whatever was left out earlier is beyond the final one too.
    #[inline(always)]
    fn tighten(&mut self) {
        let zero = f32x16::splat(self.simd, 0.0);
        let [last_candidate, runner_up] = self.shortlist.last_two_powers();
        let far_enough = last_candidate * (1.0 + HEADROOM) + self.margin;
        self.threshold = self.busy.select(far_enough.min(runner_up), zero);
        self.reach = self.threshold;
        if self.slack > 0.0 {
            let distance = (root::<S, _, SQUARED>(self.threshold) - self.slack).max(zero);
            self.reach = add_rough::<S, SQUARED>(zero, distance).min(self.threshold);
        }
    }
}

impl<S: Simd, const SQUARED: bool, const DIM: usize> Visitor for Filter<'_, S, SQUARED, DIM> {
    #[inline(always)]
    fn lanes_that_reach(&self, node: usize) -> u64 {
        let mut power = f32x16::splat(self.simd, -0.0);
        for ((axis, &query), &[low, high]) in
            self.axes.iter().zip(&self.queries).zip(&self.bounds[node])
        {
            let nearest = query.max(axis.place(low)).min(axis.place(high));
            power = add_rough::<S, SQUARED>(power, query - nearest);
        }
        power.simd_lt(self.reach).to_bitmask()
    }

    #[inline(always)]
    fn prefers_left(&self, node: &Node, _lanes: u64) -> bool {
        self.axes[(node.axis as usize).min(DIM - 1)].origin < node.cut
    }

    #[inline(always)]
    fn scan(&mut self, node: usize, _lanes: u64) {
        let positions = self.engine.donors.nodes()[node].positions();
        let mut at = positions.start;
        while at < positions.end {
            let end = positions.end.min(at + MAX_OFFERS);
            while at < end {
                self.offer_donors(at, end - at);
                at += BLOCK;
            }
            self.shortlist.settle(self.simd);
            self.tighten();
        }
    }
}
