//! A tree that honours calipers, and from which points can be taken.
//!
//! Boxes shrink as points leave, so a search never wades through a used-up region. Each node
//! also knows its lowest label, so a search for one point never lists those that tie with it.

use fearless_simd::{dispatch, prelude::*};

use super::{Labels, Tree, extent};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::metric::Norm;
use crate::points::Points;
use crate::search::engine::scan_size;
use crate::search::exact::{block_powers, box_power, gap_to, power_above};
use crate::search::lanes::{BLOCK, OCTET, each_lane, first_lanes, load};
use crate::search::{Hit, Request};

const NONE: u32 = u32::MAX;
const EMPTY_BOX: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

/// Nodes yet to be visited, each with the best hit that it could hold.
pub type Waiting = Vec<(usize, Hit)>;

pub struct Stock<'a> {
    /// A leaf's `len` counts the points that it has left, which come first.
    tree: Tree,
    request: &'a Request,
    widths: &'a [f64],
    /// By node: the lowest label left, or `NONE`.
    lowest: Vec<u32>,
    parent: Vec<u32>,
    /// By label: the leaf, or `NONE`.
    leaf: Vec<u32>,
}

impl<'a> Stock<'a> {
    /// Points are coordinates and then caliper values. Each is labelled by its row.
    pub fn new(
        points: Points,
        rows: &[u32],
        widths: &'a [f64],
        request: &'a Request,
        cancel: &Cancel,
    ) -> Result<Self> {
        let leaf_size = scan_size(points.dim() - widths.len());
        let tree =
            Tree::with_calipers(points, rows, Labels::Row, leaf_size, widths, request, cancel)?;
        let (mut lowest, mut parent) =
            (vec![NONE; tree.nodes().len()], vec![NONE; tree.nodes().len()]);
        let mut leaf = vec![NONE; points.len()];
        for (index, node) in tree.nodes().iter().enumerate().rev() {
            if node.right == 0 {
                for label in node.positions().map(|position| tree.label(position)) {
                    leaf[label as usize] = index as u32;
                    lowest[index] = lowest[index].min(label);
                }
            } else {
                for child in [index + 1, index + node.right as usize] {
                    parent[child] = index as u32;
                    lowest[index] = lowest[index].min(lowest[child]);
                }
            }
        }
        Ok(Self { tree, request, widths, lowest, parent, leaf })
    }

    pub fn holds(&self, label: u32) -> bool {
        self.leaf[label as usize] != NONE
    }

    /// The labels left, with nearby points together.
    pub fn labels(&self) -> Vec<u32> {
        let leaves = self.tree.nodes().iter().filter(|node| node.right == 0);
        leaves.flat_map(|node| node.positions()).map(|position| self.tree.label(position)).collect()
    }

    pub fn take(&mut self, label: u32) {
        let mut index = std::mem::replace(&mut self.leaf[label as usize], NONE) as usize;
        dispatch!(self.request.instructions, simd => self.take_from_leaf(simd, index, label));
        let (dim, outline) = (self.tree.dim, &mut self.tree.outline);
        let mut changed = true;
        while changed && index > 0 {
            index = self.parent[index] as usize;
            let (left, right) = (index + 1, index + outline.nodes[index].right as usize);
            changed = self.lowest[index] == label;
            self.lowest[index] = self.lowest[left].min(self.lowest[right]);
            for axis in 0..dim {
                let (a, b) =
                    (outline.bounds[left * dim + axis], outline.bounds[right * dim + axis]);
                let both = [a[0].min(b[0]), a[1].max(b[1])];
                changed |= std::mem::replace(&mut outline.bounds[index * dim + axis], both) != both;
            }
        }
    }

    #[inline(always)]
    fn take_from_leaf<S: Simd>(&mut self, simd: S, index: usize, label: u32) {
        let tree = &mut self.tree;
        let mut left = tree.nodes()[index].positions();
        let at = left.clone().find(|&at| tree.label(at) == label).expect("its leaf holds it");
        left.end -= 1;
        tree.outline.nodes[index].len -= 1;
        for axis in 0..=tree.dim {
            let column = &mut tree.columns[axis * tree.stride..];
            let gone = column[at];
            column[at] = column[left.end];
            if axis < tree.dim {
                let bounds = &mut tree.outline.bounds[index * tree.dim + axis];
                if left.is_empty() {
                    *bounds = EMPTY_BOX;
                } else if bounds.contains(&gone) {
                    *bounds = extent(simd, &column[left.start..], left.len());
                }
            }
        }
        if self.lowest[index] == label {
            self.lowest[index] = left.map(|at| tree.label(at)).min().unwrap_or(NONE);
        }
    }

    /// Offers each point within the calipers that ranks before `limit`. `offer` gives the next limit.
    pub fn visit(
        &self,
        query: &[f64],
        limit: Hit,
        waiting: &mut Waiting,
        offer: impl FnMut(Hit) -> Hit,
    ) {
        let instructions = self.request.instructions;
        match self.request.metric.norm() {
            Norm::L1 => {
                dispatch!(instructions, simd => self.walk::<_, false>(simd, query, limit, waiting, offer))
            }
            Norm::L2 => {
                dispatch!(instructions, simd => self.walk::<_, true>(simd, query, limit, waiting, offer))
            }
        }
    }

    #[inline(always)]
    fn walk<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        query: &[f64],
        mut limit: Hit,
        waiting: &mut Waiting,
        mut offer: impl FnMut(Hit) -> Hit,
    ) {
        let weights = self.request.metric.weights();
        waiting.push((0, self.best_case::<SQUARED>(0, query)));
        while let Some((mut index, mut best)) = waiting.pop() {
            while best.rank() < limit.rank() && self.tree.nodes()[index].right != 0 {
                let (left, right) = (index + 1, index + self.tree.nodes()[index].right as usize);
                let a = (left, self.best_case::<SQUARED>(left, query));
                let b = (right, self.best_case::<SQUARED>(right, query));
                let (near, far) = if a.1.rank() < b.1.rank() { (a, b) } else { (b, a) };
                waiting.push(far);
                (index, best) = near;
            }
            if best.rank() >= limit.rank() {
                continue;
            }
            let positions = self.tree.nodes()[index].positions();
            for first in positions.clone().step_by(BLOCK) {
                let powers = block_powers::<S, SQUARED>(simd, &self.tree, first, query, weights);
                let threshold = power_above::<SQUARED>(limit.distance);
                let mut near = first_lanes(positions.end - first)
                    & (powers[0].simd_le(threshold).to_bitmask()
                        | powers[1].simd_le(threshold).to_bitmask() << OCTET);
                for (axis, &width) in (weights.len()..).zip(self.widths) {
                    let mut within = 0;
                    for half in [0, OCTET] {
                        let gaps = load(simd, self.tree.column(axis), first + half) - query[axis];
                        within |= gaps.abs().simd_le(width).to_bitmask() << half;
                    }
                    near &= within;
                }
                for lane in each_lane(near) {
                    let power = powers[lane / OCTET][lane % OCTET];
                    let distance = if SQUARED { power.sqrt() } else { power };
                    let hit = Hit { distance, label: self.tree.label(first + lane) };
                    if hit.rank() < limit.rank() {
                        limit = offer(hit);
                    }
                }
            }
        }
    }

    /// No eligible point under the node ranks before this.
    #[inline(always)]
    fn best_case<const SQUARED: bool>(&self, node: usize, query: &[f64]) -> Hit {
        let (weights, bounds) = (self.request.metric.weights(), self.tree.bounds(node));
        let mut calipers = (weights.len()..).zip(self.widths);
        if self.lowest[node] == NONE
            || calipers.any(|(axis, &width)| gap_to(query[axis], bounds[axis]).abs() > width)
        {
            return Hit::beyond(f64::INFINITY);
        }
        let power = box_power::<SQUARED>(query, bounds, weights);
        Hit { distance: if SQUARED { power.sqrt() } else { power }, label: self.lowest[node] }
    }
}
