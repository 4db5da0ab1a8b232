//! Measures a block's shortlist in f64.

use fearless_simd::{f64x8, prelude::*};

use super::shortlist::Shortlist;
use crate::search::engine::Engine;
use crate::search::lanes::{BLOCK, OCTET, add_exact, load, root};
use crate::search::{Hit, sort_nearly_sorted};

pub struct Confirmed {
    /// `per_query` hits for each lane in turn.
    hits: Vec<Hit>,
    per_query: usize,
    /// A bit for each lane whose rough order is not strictly its true order.
    unsorted: u64,
}

impl Confirmed {
    pub fn new(per_query: usize) -> Self {
        Self { hits: vec![Hit::default(); BLOCK * per_query], per_query, unsorted: 0 }
    }

    /// `start` is the position of the block's first query.
    #[inline(always)]
    pub fn measure<S: Simd, const SQUARED: bool, const DIM: usize>(
        &mut self,
        simd: S,
        engine: &Engine,
        start: usize,
        shortlist: &Shortlist<S>,
    ) {
        let mut previous = [f64x8::splat(simd, -1.0); 2];
        self.unsorted = 0;
        for slot in 0..self.per_query {
            let donors = shortlist.donors(slot);
            let mut powers = [f64x8::splat(simd, 0.0); 2];
            for (axis, &weight) in engine.request.metric.weights()[..DIM].iter().enumerate() {
                let (queries, column) = (engine.queries.column(axis), engine.donors.column(axis));
                let mut values = [0.0; BLOCK];
                for (value, &donor) in values.iter_mut().zip(&donors) {
                    *value = column[donor as usize];
                }
                for (half, power) in powers.iter_mut().enumerate() {
                    let gap = load(simd, queries, start + half * OCTET)
                        - load(simd, &values, half * OCTET);
                    *power = add_exact::<S, SQUARED>(*power, gap, weight);
                }
            }
            let mut distances = [0.0; BLOCK];
            for half in 0..2 {
                let distance = root::<S, _, SQUARED>(powers[half]);
                self.unsorted |= distance.simd_le(previous[half]).to_bitmask() << (half * OCTET);
                previous[half] = distance;
                distance.store_slice(&mut distances[half * OCTET..][..OCTET]);
            }
            for lane in 0..BLOCK {
                let label = engine.donors.label(donors[lane] as usize);
                self.hits[lane * self.per_query + slot] = Hit { distance: distances[lane], label };
            }
        }
    }

    /// One query's hits, nearest first.
    #[inline(always)]
    pub fn sorted(&mut self, lane: usize) -> &[Hit] {
        let hits = &mut self.hits[lane * self.per_query..][..self.per_query];
        if self.unsorted >> lane & 1 == 1 {
            sort_nearly_sorted(hits);
        }
        hits
    }
}
