//! A k-d tree that finds the eligible points of least distance plus price.

use std::collections::BinaryHeap;

use fearless_simd::{Level, dispatch};

use crate::cancel::Cancel;
use crate::error::Result;
use crate::metric::Norm;
use crate::points::Points;

use super::Terms;

const LEAF: usize = 32;
/// The price of padding and of withdrawn points: above every budget, and safe to add to.
const NEVER: i64 = 1 << 62;
/// Exceeds the error of any price or budget as a float.
const MARGIN: i64 = 1 << 14;

/// Total cost, point and the bits of its distance; the dearest is on top.
pub type Found = BinaryHeap<(i64, usize, u64)>;

/// A complete binary tree: node 1 is the root, and the nodes from `leaves` on are leaves.
pub struct PricedTree<'a> {
    terms: &'a Terms<'a>,
    dim: usize,
    leaves: usize,
    boxes: Vec<(f64, f64)>,
    least_price: Vec<i64>,
    /// For each leaf, one row per column.
    blocks: Vec<[f64; LEAF]>,
    prices: Vec<[i64; LEAF]>,
    /// Prices in units of distance, rounded down by more than any later rounding.
    tolls: Vec<[f64; LEAF]>,
    points: Vec<[usize; LEAF]>,
    place: Vec<usize>,
}

impl<'a> PricedTree<'a> {
    pub fn new(points: Points, prices: &[i64], terms: &'a Terms, cancel: &Cancel) -> Result<Self> {
        let (dim, leaves) = (points.dim(), points.len().div_ceil(LEAF).next_power_of_two());
        let mut tree = Self {
            terms,
            dim,
            leaves,
            boxes: vec![(f64::INFINITY, f64::NEG_INFINITY); 2 * leaves * dim],
            least_price: vec![NEVER; 2 * leaves],
            blocks: vec![[0.0; LEAF]; leaves * dim],
            prices: vec![[NEVER; LEAF]; leaves],
            tolls: vec![[f64::INFINITY; LEAF]; leaves],
            points: vec![[0; LEAF]; leaves],
            place: vec![0; points.len()],
        };
        tree.build(1, &mut (0..points.len()).collect::<Vec<_>>(), points, prices, cancel)?;
        Ok(tree)
    }

    fn build(
        &mut self,
        node: usize,
        members: &mut [usize],
        points: Points,
        prices: &[i64],
        cancel: &Cancel,
    ) -> Result<()> {
        cancel.check()?;
        let bounds = &mut self.boxes[node * self.dim..][..self.dim];
        for &member in &*members {
            self.least_price[node] = self.least_price[node].min(prices[member]);
            for ((low, high), &value) in bounds.iter_mut().zip(points.row(member)) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
        if let Some(leaf) = node.checked_sub(self.leaves) {
            for (lane, &member) in members.iter().enumerate() {
                (self.prices[leaf][lane], self.points[leaf][lane]) = (prices[member], member);
                self.tolls[leaf][lane] = (prices[member] - MARGIN) as f64 / self.terms.scale;
                self.place[member] = leaf * LEAF + lane;
                for (axis, &value) in points.row(member).iter().enumerate() {
                    self.blocks[leaf * self.dim + axis][lane] = value;
                }
            }
        } else if !members.is_empty() {
            let axis = split_axis(bounds, self.terms.widths);
            // Full leaves waste no lanes.
            let half = members.len().div_ceil(2).next_multiple_of(LEAF).min(members.len());
            members.select_nth_unstable_by(half - 1, |&a, &b| {
                points.row(a)[axis].total_cmp(&points.row(b)[axis])
            });
            let (left, right) = members.split_at_mut(half);
            self.build(2 * node, left, points, prices, cancel)?;
            self.build(2 * node + 1, right, points, prices, cancel)?;
        }
        Ok(())
    }

    pub fn withdraw(&mut self, point: usize) {
        let (leaf, lane) = (self.place[point] / LEAF, self.place[point] % LEAF);
        self.prices[leaf][lane] = NEVER;
        let mut node = self.leaves + leaf;
        self.least_price[node] = self.prices[leaf].into_iter().fold(NEVER, i64::min);
        while node > 1 {
            node /= 2;
            self.least_price[node] = self.least_price[2 * node].min(self.least_price[2 * node + 1]);
        }
    }

    /// The `count` cheapest points among those that cost less than `budget`.
    pub fn cheapest(&self, query: &[f64], budget: i64, count: usize) -> Found {
        dispatch!(Level::new(), _simd => self.walk(query, budget, count))
    }

    #[inline(always)]
    fn walk(&self, query: &[f64], mut budget: i64, count: usize) -> Found {
        let (mut found, mut stack) = (Found::new(), vec![(self.bound(1, query), 1_usize)]);
        while let Some((bound, node)) = stack.pop() {
            if bound >= budget {
                continue;
            }
            let Some(leaf) = node.checked_sub(self.leaves) else {
                let [a, b] =
                    [2 * node, 2 * node + 1].map(|child| (self.bound(child, query), child));
                stack.extend([a.max(b), a.min(b)]);
                continue;
            };
            let block = &self.blocks[leaf * self.dim..][..self.dim];
            let sums = self.sums(block, query);
            // Most lanes fail this test, which needs no square root.
            let (limit, l2) = (budget as f64 / self.terms.scale, self.terms.norm == Norm::L2);
            let mut hopeful = 0_u32;
            for (lane, (&sum, toll)) in sums.iter().zip(&self.tolls[leaf]).enumerate() {
                let reach = limit - toll;
                hopeful |= u32::from(sum <= if l2 { reach * reach.abs() } else { reach }) << lane;
            }
            while hopeful != 0 {
                let lane = hopeful.trailing_zeros() as usize;
                hopeful &= hopeful - 1;
                let (sum, price) = (sums[lane], self.prices[leaf][lane]);
                let (distance, cost) = self.cost(sum);
                let mut rules = self.terms.widths.iter().zip(self.terms.coordinates(self.dim)..);
                if cost + price < budget
                    && rules.all(|(&width, axis)| (block[axis][lane] - query[axis]).abs() <= width)
                {
                    found.push((cost + price, self.points[leaf][lane], distance.to_bits()));
                    if found.len() > count {
                        found.pop();
                    }
                    if found.len() == count {
                        budget = found.peek().map_or(i64::MIN / 4, |dearest| dearest.0);
                    }
                }
            }
        }
        found
    }

    #[inline(always)]
    fn sums(&self, block: &[[f64; LEAF]], query: &[f64]) -> [f64; LEAF] {
        let mut sums = [0.0; LEAF];
        for (values, centre) in block.iter().zip(&query[..self.terms.coordinates(self.dim)]) {
            let gaps = sums.iter_mut().zip(values).map(|(sum, value)| (sum, value - centre));
            match self.terms.norm {
                Norm::L1 => gaps.for_each(|(sum, gap)| *sum += gap.abs()),
                Norm::L2 => gaps.for_each(|(sum, gap)| *sum += gap * gap),
            }
        }
        sums
    }

    fn cost(&self, sum: f64) -> (f64, i64) {
        let distance = if self.terms.norm == Norm::L2 { sum.sqrt() } else { sum };
        (distance, ((distance * self.terms.scale) as i64).min(NEVER - 1))
    }

    /// Adds in the order of `sums`, so rounding never lifts it above a member's cost.
    #[inline(always)]
    fn bound(&self, node: usize, query: &[f64]) -> i64 {
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let mut gaps = (self.boxes[node * self.dim..][..self.dim].iter().zip(query))
            .map(|(&(low, high), value)| larger(larger(low - value, value - high), 0.0));
        let along = gaps.by_ref().take(self.terms.coordinates(self.dim));
        let sum = match self.terms.norm {
            Norm::L1 => along.sum(),
            Norm::L2 => along.map(|gap| gap * gap).sum(),
        };
        let eligible = gaps.zip(self.terms.widths).all(|(gap, &width)| gap <= width);
        if eligible { self.cost(sum).1 + self.least_price[node] } else { NEVER }
    }
}

/// A rule that the node spans several times over comes first, then the widest coordinate.
fn split_axis(bounds: &[(f64, f64)], widths: &[f64]) -> usize {
    let first_rule = bounds.len() - widths.len();
    let merit = |axis: usize| {
        let spread = bounds[axis].1 - bounds[axis].0;
        match axis.checked_sub(first_rule).map(|rule| widths[rule]) {
            None => (1, spread),
            Some(width) if spread > 2.0 * width => (2, spread / width),
            Some(_) => (0, 0.0),
        }
    };
    (0..bounds.len()).fold(0, |best, axis| if merit(axis) > merit(best) { axis } else { best })
}
