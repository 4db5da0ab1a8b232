//! A k-d tree whose points are stored by column, in tree order.

mod build;
mod split;
mod stock;

use std::ops::Range;

use rayon::prelude::*;

use super::Request;
use super::lanes::{BLOCK, OCTET};
use super::scatter::prefetch;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::ensure_fits;
use crate::points::Points;
pub use split::extent;
pub use stock::{Stock, Waiting};

/// The leaf size at which a tree is also divided into blocks, and the least allowed.
pub const QUERY_LEAF: usize = 2 * BLOCK;

/// Nodes are in preorder, so a left child follows its parent.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub start: u32,
    pub len: u32,
    /// How many places later the right child comes; 0 in a leaf.
    pub right: u32,
    pub axis: u32,
    /// Only guides the order of a search. Pruning relies on the boxes.
    pub cut: f64,
}

impl Node {
    /// Whether a search reads all its points, in place of visiting its children.
    #[inline(always)]
    pub fn is_scanned(&self, scan_size: usize) -> bool {
        self.right == 0 || self.len as usize <= scan_size
    }

    #[inline(always)]
    pub fn positions(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// What a tree calls each of its points.
#[derive(Clone, Copy)]
pub enum Labels {
    /// Its row in the table.
    Row,
    /// Its place among the chosen rows.
    Place,
}

pub struct Tree {
    dim: usize,
    /// Longer than the point count, so that a whole vector can be loaded at any point.
    stride: usize,
    /// The coordinates, then the labels as raw bits, so one routine reorders them all.
    columns: Vec<f64>,
    outline: build::Outline,
}

impl Tree {
    /// A tree of the given rows, of which there must be at least one.
    pub fn new(
        points: Points,
        rows: &[u32],
        labels: Labels,
        leaf_size: usize,
        request: &Request,
        cancel: &Cancel,
    ) -> Result<Self> {
        Self::with_calipers(points, rows, labels, leaf_size, &[], request, cancel)
    }

    /// The points have a further column for each of the `widths`, which the metric leaves out.
    fn with_calipers(
        points: Points,
        rows: &[u32],
        labels: Labels,
        leaf_size: usize,
        widths: &[f64],
        request: &Request,
        cancel: &Cancel,
    ) -> Result<Self> {
        let (dim, stride) = (points.dim(), rows.len() + BLOCK);
        ensure_fits(stride * (dim + 2), size_of::<f64>())?;
        let mut columns = vec![0.0; stride * (dim + 1)];
        let mut slices: Vec<_> =
            columns.chunks_mut(stride).map(|column| &mut column[..rows.len()]).collect();
        transpose(points, rows, labels, &mut slices, cancel)?;
        let outline = build::arrange(slices, leaf_size, widths, request, cancel)?;
        Ok(Self { dim, stride, columns, outline })
    }

    pub fn len(&self) -> usize {
        self.stride - BLOCK
    }

    #[inline(always)]
    pub fn dim(&self) -> usize {
        self.dim
    }

    #[inline(always)]
    pub fn column(&self, axis: usize) -> &[f64] {
        &self.columns[axis * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn label(&self, position: usize) -> u32 {
        self.columns[self.dim * self.stride + position].to_bits() as u32
    }

    /// Starts to load sixteen points and their labels, if the tree has them.
    #[inline(always)]
    pub fn prefetch<const DIM: usize>(&self, position: usize) {
        for column in 0..=DIM {
            let first = self.columns.as_ptr().wrapping_add(column * self.stride + position);
            prefetch(first);
            prefetch(first.wrapping_add(OCTET));
        }
    }

    #[inline(always)]
    pub fn nodes(&self) -> &[Node] {
        &self.outline.nodes
    }

    /// The least and greatest value of each coordinate under a node.
    #[inline(always)]
    pub fn bounds(&self, node: usize) -> &[[f64; 2]] {
        &self.outline.bounds[node * self.dim..][..self.dim]
    }

    /// The `bounds` of every node in turn.
    pub fn all_bounds(&self) -> &[[f64; 2]] {
        &self.outline.bounds
    }

    /// Runs of nearby points, none longer than `BLOCK`. They cover the tree if its leaf size is
    /// `QUERY_LEAF`.
    pub fn blocks(&self) -> &[Range<u32>] {
        &self.outline.blocks
    }

    /// Whether more points coincide than a block can hold.
    pub fn has_pile(&self) -> bool {
        self.outline.has_pile
    }
}

fn transpose(
    points: Points,
    rows: &[u32],
    labels: Labels,
    columns: &mut [&mut [f64]],
    cancel: &Cancel,
) -> Result<()> {
    // A band of rows stays in cache while each of its columns is copied.
    let band = (32_768 / points.dim()).max(64);
    let mut bands: Vec<Vec<&mut [f64]>> = rows.chunks(band).map(|_| Vec::new()).collect();
    for column in columns {
        bands.iter_mut().zip(column.chunks_mut(band)).for_each(|(band, part)| band.push(part));
    }
    bands.par_iter_mut().zip(rows.par_chunks(band)).enumerate().try_for_each(
        |(index, (parts, rows))| {
            let (values, dim) = (points.values(), points.dim());
            for (axis, part) in parts[..dim].iter_mut().enumerate() {
                for (value, &row) in part.iter_mut().zip(rows) {
                    *value = values[row as usize * dim + axis];
                }
            }
            for ((value, &row), place) in parts[dim].iter_mut().zip(rows).zip(index * band..) {
                *value = f64::from_bits(match labels {
                    Labels::Row => row.into(),
                    Labels::Place => place as u64,
                });
            }
            cancel.check()
        },
    )
}
