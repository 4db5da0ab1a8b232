//! Puts columns in tree order, and records the nodes.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use super::split::{Partition, choose_cut, extent};
use super::{Node, QUERY_LEAF};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::search::Request;
use crate::search::lanes::BLOCK;

/// Sparse columns can peel off a few points at a time. Past this depth, nodes are just halved.
const MAX_CUT_DEPTH: usize = 64;
/// A node is cut along a caliper column while it spans more than this many widths.
const SLAB_WIDTHS: f64 = 2.0;
const MIN_PARALLEL_POINTS: usize = 4096;

#[derive(Default)]
pub struct Outline {
    pub nodes: Vec<Node>,
    pub bounds: Vec<[f64; 2]>,
    pub blocks: Vec<Range<u32>>,
    pub has_pile: bool,
}

/// The last column holds labels. The result does not depend on the thread count.
pub fn arrange(
    columns: Vec<&mut [f64]>,
    leaf_size: usize,
    widths: &[f64],
    request: &Request,
    cancel: &Cancel,
) -> Result<Outline> {
    let len = columns[0].len();
    let task_size = match rayon::current_num_threads() {
        1 => len,
        threads => (len / (3 * threads)).max(MIN_PARALLEL_POINTS).max(leaf_size),
    };
    let scales = request.metric.scales();
    let plan = Plan { request, cancel, leaf_size, task_size, scales, widths };
    plan.grow(columns, 0, 0)
}

struct Plan<'a> {
    request: &'a Request,
    cancel: &'a Cancel,
    leaf_size: usize,
    task_size: usize,
    scales: Vec<f64>,
    widths: &'a [f64],
}

impl Plan<'_> {
    fn grow(&self, columns: Vec<&mut [f64]>, offset: usize, depth: usize) -> Result<Outline> {
        let len = columns[0].len();
        let mut outline = Outline::default();
        let expected_nodes = 3 * len / self.leaf_size + 1;
        outline.nodes.reserve(expected_nodes);
        outline.bounds.reserve(expected_nodes * self.scales.len());
        let mut task =
            Task { plan: self, columns, offset, outline, partition: Partition::new(len) };
        if len <= self.task_size {
            dispatch!(self.request.instructions, simd => task.add_subtree(simd, depth))?;
            return Ok(task.outline);
        }
        self.cancel.check()?;
        let middle =
            dispatch!(self.request.instructions, simd => task.add_node(simd, 0..len, depth));
        let Task { columns, mut outline, partition, .. } = task;
        drop(partition);
        let Some(middle) = middle else { return Ok(outline) };
        let (left, right) = columns.into_iter().map(|column| column.split_at_mut(middle)).unzip();
        let (left, right) = rayon::join(
            || self.grow(left, offset, depth + 1),
            || self.grow(right, offset + middle, depth + 1),
        );
        let children = [left?, right?];
        outline.nodes[0].right = 1 + children[0].nodes.len() as u32;
        for child in children {
            outline.nodes.extend(child.nodes);
            outline.bounds.extend(child.bounds);
            outline.blocks.extend(child.blocks);
            outline.has_pile |= child.has_pile;
        }
        Ok(outline)
    }
}

/// One thread's share of the columns, which begins at `offset` in the whole.
struct Task<'a> {
    plan: &'a Plan<'a>,
    columns: Vec<&'a mut [f64]>,
    offset: usize,
    outline: Outline,
    partition: Partition,
}

impl Task<'_> {
    #[inline(always)]
    fn add_subtree<S: Simd>(&mut self, simd: S, depth: usize) -> Result<()> {
        let mut waiting = vec![(0..self.columns[0].len(), depth, None)];
        while let Some((mut range, mut depth, parent)) = waiting.pop() {
            self.plan.cancel.check()?;
            if let Some(parent) = parent {
                let nodes: &mut [Node] = &mut self.outline.nodes;
                let parent: usize = parent;
                nodes[parent].right = (nodes.len() - parent) as u32;
            }
            while let Some(middle) = self.add_node(simd, range.clone(), depth) {
                self.plan.cancel.check()?;
                depth += 1;
                waiting.push((middle..range.end, depth, Some(self.outline.nodes.len() - 1)));
                range.end = middle;
            }
        }
        Ok(())
    }

    /// Records a node and divides it. Unless it is a leaf, says where its right child begins.
    #[inline(always)]
    fn add_node<S: Simd>(&mut self, simd: S, range: Range<usize>, depth: usize) -> Option<usize> {
        let (mut axis, mut widest, mut span) = (0, 0.0, [0.0; 2]);
        for (index, (column, scale)) in self.columns.iter().zip(&self.plan.scales).enumerate() {
            let bounds = extent(simd, &column[range.start..], range.len());
            self.outline.bounds.push(bounds);
            let width = (bounds[1] - bounds[0]) * scale;
            if width > widest {
                (axis, widest, span) = (index, width, bounds);
            }
        }
        // Calipers go first, until a query's window meets only a few slabs. They also part ties.
        let mut most_windows = if widest == 0.0 { 0.0 } else { SLAB_WIDTHS };
        for (index, width) in (self.plan.scales.len()..).zip(self.plan.widths) {
            let bounds = extent(simd, &self.columns[index][range.start..], range.len());
            self.outline.bounds.push(bounds);
            let windows = (bounds[1] - bounds[0]) / width;
            if windows > most_windows {
                (axis, widest, span, most_windows) = (index, windows, bounds, windows);
            }
        }
        let (start, len) = ((self.offset + range.start) as u32, range.len());
        let is_leaf = len <= self.plan.leaf_size;
        let mut cut = span[0];
        let left = if len <= BLOCK || (is_leaf && len > QUERY_LEAF) {
            len
        } else if widest == 0.0 || depth >= MAX_CUT_DEPTH {
            self.outline.has_pile |= widest == 0.0;
            (len / 2).next_multiple_of(BLOCK)
        } else {
            cut = choose_cut(simd, &self.columns[axis][range.start..], len, span);
            self.partition.apply(simd, &mut self.columns, range.clone(), axis, cut)
        };
        self.outline.nodes.push(Node { start, len: len as u32, right: 0, axis: axis as u32, cut });
        if len <= BLOCK {
            self.outline.blocks.push(start..start + len as u32);
        } else if len <= QUERY_LEAF {
            let middle = start + left.clamp(len - BLOCK, BLOCK) as u32;
            self.outline.blocks.extend([start..middle, middle..start + len as u32]);
        }
        (!is_leaf).then_some(range.start + left)
    }
}
