//! Walks the donor tree once for a whole block of queries, in f32.

use std::ops::Range;

use fearless_simd::{f32x16, mask32x16, prelude::*};

use super::engine::Engine;
use super::frame::Frame;
use super::lanes::{BLOCK, add_rough, first_lanes, root};
use super::shortlist::{MAX_OFFERS, Shortlist};

/// Donors measured at once: enough independent sums to hide the latency of each.
const TILE: usize = 8;

pub struct Filter<'a, S: Simd, const SQUARED: bool> {
    simd: S,
    engine: &'a Engine<'a>,
    pub frame: Frame<S>,
    pub shortlist: Shortlist<S>,
    /// A donor of at least this power is of no use to its lane. Zero in idle lanes.
    threshold: f32x16<S>,
    /// The threshold less the slack: a box of at least this power is skipped.
    pub reach: f32x16<S>,
    slack: f32,
    placed_donors: Vec<[f32; BLOCK]>,
    waiting: Vec<usize>,
}

impl<'a, S: Simd, const SQUARED: bool> Filter<'a, S, SQUARED> {
    #[inline(always)]
    pub fn new(simd: S, engine: &'a Engine<'a>, slots: usize) -> Self {
        let frame = Frame::new(simd, &engine.request.metric, engine.diameter);
        Self {
            simd,
            engine,
            shortlist: Shortlist::new(simd, slots),
            threshold: f32x16::splat(simd, 0.0),
            reach: f32x16::splat(simd, 0.0),
            slack: ((engine.request.usable_slack() * frame.scale) as f32).min(f32::MAX),
            placed_donors: vec![[0.0; BLOCK]; frame.axes.len()],
            waiting: Vec::new(),
            frame,
        }
    }

    /// Fills the shortlist for one leaf of the query tree.
    #[inline(always)]
    pub fn run(&mut self, leaf: usize) {
        let (queries, nodes) = (self.engine.queries, self.engine.donors.nodes());
        let busy = first_lanes(queries.nodes()[leaf].len as usize);
        self.frame.center_on(self.simd, queries, leaf);
        self.shortlist.clear(self.simd);
        self.tighten(busy);
        self.waiting.push(0);
        let mut first_descent = true;
        while let Some(mut index) = self.waiting.pop() {
            loop {
                let wanted = if first_descent { busy } else { self.lanes_that_reach(index) };
                if wanted == 0 {
                    break;
                }
                let node = &nodes[index];
                if node.right == 0 || node.len as usize <= self.engine.scan_size {
                    self.scan(node.positions(), busy);
                    first_descent = false;
                    break;
                }
                // The side that holds most of the interested queries goes first.
                let axis = node.axis as usize;
                let cut = self.frame.axes[axis].place(node.cut);
                let on_left = self.frame.queries[axis].simd_lt(cut).to_bitmask() & wanted;
                let left_first = 2 * on_left.count_ones() > wanted.count_ones();
                let (left, right) = (index + 1, index + node.right as usize);
                index = std::hint::select_unpredictable(left_first, left, right);
                self.waiting.push(left + right - index);
            }
        }
    }

    #[inline(always)]
    fn lanes_that_reach(&self, node: usize) -> u64 {
        let zero = f32x16::splat(self.simd, 0.0);
        let mut power = zero;
        let axes = self.frame.axes.iter().zip(&self.frame.queries);
        for ((axis, &query), &[low, high]) in axes.zip(self.engine.donors.bounds(node)) {
            let nearest = query.max(axis.place(low)).min(axis.place(high));
            power = add_rough::<S, SQUARED>(power, query - nearest);
        }
        power.simd_lt(self.reach).to_bitmask()
    }

    #[inline(always)]
    fn scan(&mut self, positions: Range<usize>, busy: u64) {
        let mut at = positions.start;
        while at < positions.end {
            let end = positions.end.min(at + MAX_OFFERS);
            while at < end {
                self.offer_donors(at, end - at);
                at += BLOCK;
            }
            if self.shortlist.settle(self.simd) {
                self.tighten(busy);
            }
        }
    }

    /// Offers up to sixteen of the `count` donors from position `first`.
    #[inline(always)]
    fn offer_donors(&mut self, first: usize, count: usize) {
        for (index, (placed, axis)) in
            self.placed_donors.iter_mut().zip(&self.frame.axes).enumerate()
        {
            *placed =
                axis.place_block(self.simd, self.engine.donors.column(index), first).to_array();
        }
        for tile in 0..count.min(BLOCK).div_ceil(TILE) {
            let mut powers = [f32x16::splat(self.simd, 0.0); TILE];
            for (&query, placed) in self.frame.queries.iter().zip(&self.placed_donors) {
                for (power, &donor) in powers.iter_mut().zip(&placed.as_chunks::<TILE>().0[tile]) {
                    *power = add_rough::<S, SQUARED>(*power, query - donor);
                }
            }
            let mut least = powers[0];
            for &power in &powers[1..] {
                least = least.min(power);
            }
            // In many dimensions nearly every tile is useless. In few, the test would be a toss-up.
            if self.placed_donors.len() <= 3 || least.simd_lt(self.threshold).any_true() {
                self.shortlist.offer(
                    powers,
                    self.threshold,
                    first + tile * TILE,
                    count - tile * TILE,
                );
            }
        }
    }

    #[inline(always)]
    fn tighten(&mut self, busy: u64) {
        let zero = f32x16::splat(self.simd, 0.0);
        self.threshold =
            mask32x16::from_bitmask(self.simd, busy).select(self.shortlist.threshold(), zero);
        self.reach = self.threshold;
        if self.slack > 0.0 {
            let distance = (root::<S, _, SQUARED>(self.threshold) - self.slack).max(zero);
            self.reach = add_rough::<S, SQUARED>(zero, distance).min(self.threshold);
        }
    }
}
