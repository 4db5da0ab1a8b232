//! The nearest few donors of each lane, kept sorted without branches.
//!
//! A key is a rough power whose lowest bits are replaced by a ticket, which stands for a donor.
//! Keys sort as integers, so one `min` and one `max` move a distance and its donor together.

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::search::lanes::BLOCK;

const NO_DONOR: u32 = f32::INFINITY.to_bits();
/// Donors offered at once: enough independent sums to hide the latency of each.
pub const TILE: usize = 8;
/// Offers inserted in one pass over the slots.
const BATCH: usize = 4;
/// The most donors that may be offered between two calls of `settle`.
pub const MAX_OFFERS: usize = 128;

pub struct Shortlist<S: Simd> {
    slots: Vec<u32x16<S>>,
    offers: Vec<f32x16<S>>,
    offer_count: usize,
    /// The position in the donor tree that each ticket stands for.
    positions: Vec<u32>,
    tickets_used: usize,
    ticket_mask: u32,
}

impl<S: Simd> Shortlist<S> {
    #[inline(always)]
    pub fn new(simd: S, slots: usize) -> Self {
        let tickets = (slots * BLOCK + 3 * MAX_OFFERS).next_power_of_two();
        let empty = u32x16::splat(simd, NO_DONOR);
        Self {
            slots: vec![empty; slots],
            offers: vec![f32x16::splat(simd, 0.0); MAX_OFFERS + BATCH],
            offer_count: 0,
            positions: vec![0; tickets],
            tickets_used: 0,
            ticket_mask: tickets as u32 - 1,
        }
    }

    #[inline(always)]
    pub fn clear(&mut self, simd: S) {
        self.slots.fill(u32x16::splat(simd, NO_DONOR));
        self.tickets_used = 0;
    }

    /// The powers in the last two slots, rounded down. No donor that dropped out is nearer.
    #[inline(always)]
    pub fn last_two_powers(&self) -> [f32x16<S>; 2] {
        let last = &self.slots[self.slots.len() - 2..];
        [
            f32x16::from_bits(last[0] & !self.ticket_mask),
            f32x16::from_bits(last[1] & !self.ticket_mask),
        ]
    }

    /// Offers the donors from position `first` on. `settle` takes in those that are below the
    /// threshold in any lane.
    #[inline(always)]
    pub fn offer(&mut self, powers: [f32x16<S>; TILE], threshold: f32x16<S>, first: usize) {
        let positions = &mut self.positions[self.tickets_used + self.offer_count..][..TILE];
        let offers = &mut self.offers[self.offer_count..][..TILE];
        let mut taken = 0;
        for (index, power) in powers.into_iter().enumerate() {
            // Always written, and kept only by moving on: a branch here would be unpredictable.
            offers[taken % TILE] = power;
            positions[taken % TILE] = (first + index) as u32;
            taken += usize::from(power.simd_lt(threshold).any_true());
        }
        self.offer_count += taken;
    }

    #[inline(always)]
    pub fn settle(&mut self, simd: S) {
        let count = std::mem::take(&mut self.offer_count);
        self.offers[count..count + BATCH].fill(f32x16::splat(simd, f32::INFINITY));
        for batch in 0..count.div_ceil(BATCH) {
            self.insert(simd, self.offers.as_chunks::<BATCH>().0[batch]);
        }
        if self.tickets_used + MAX_OFFERS + BLOCK > self.positions.len() {
            self.reissue_tickets(simd);
        }
    }

    /// The donors get the next tickets.
    #[inline(always)]
    fn insert(&mut self, simd: S, powers: [f32x16<S>; BATCH]) {
        let mut keys = [self.slots[0]; BATCH];
        let first_ticket = u32x16::splat(simd, self.tickets_used as u32);
        for (index, (key, power)) in keys.iter_mut().zip(powers).enumerate() {
            *key = power.to_bits() & !self.ticket_mask | (first_ticket + index as u32);
        }
        self.tickets_used += BATCH;
        for slot in &mut self.slots {
            let mut kept = *slot;
            for key in &mut keys {
                (kept, *key) = (kept.min(*key), kept.max(*key));
            }
            *slot = kept;
        }
    }

    /// The position of each lane's donor in a slot.
    #[inline(always)]
    pub fn donors(&self, slot: usize) -> [u32; BLOCK] {
        let mut donors = (self.slots[slot] & self.ticket_mask).to_array();
        for donor in &mut donors {
            *donor = self.positions[*donor as usize];
        }
        donors
    }

    /// Frees the tickets of donors that have dropped out.
    #[inline(always)]
    fn reissue_tickets(&mut self, simd: S) {
        let live: Vec<u32> = (0..self.slots.len()).flat_map(|slot| self.donors(slot)).collect();
        self.positions[..live.len()].copy_from_slice(&live);
        self.tickets_used = live.len();
        let lanes = u32x16::from_fn(simd, |lane| lane as u32);
        for (index, slot) in self.slots.iter_mut().enumerate() {
            *slot = *slot & !self.ticket_mask | (lanes + (index * BLOCK) as u32);
        }
    }
}
