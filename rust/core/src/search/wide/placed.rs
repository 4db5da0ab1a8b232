//! The donor tree in rough coordinates, laid out for scanning.

use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::ensure_fits;
use crate::search::frame::Frame;
use crate::search::lanes::BLOCK;
use crate::search::tree::Tree;

/// The most vectors of donors in one slab, which is measured at once.
pub const SLAB_VECTORS: usize = 4;
pub const SLAB: usize = SLAB_VECTORS * BLOCK;
const ORIGIN_SAMPLE: usize = 31;

/// One coordinate of sixteen donors, on one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Line(pub [f32; BLOCK]);

pub struct Placed {
    pub frame: Frame,
    bounds: Vec<[f32; 2]>,
    /// For each scanned node, slab after slab; in a slab, axis after axis.
    /// Spare lanes are infinitely far away.
    lines: Vec<Line>,
    first_line: Vec<usize>,
}

impl Placed {
    pub fn new(tree: &Tree, mut frame: Frame, scan_size: usize, cancel: &Cancel) -> Result<Self> {
        for (index, axis) in frame.axes.iter_mut().enumerate() {
            axis.origin = typical_value(&tree.column(index)[..tree.len()]);
        }
        let nodes = tree.nodes();
        let mut bounds = Vec::with_capacity(nodes.len() * tree.dim());
        let (mut first_line, mut scanned) = (vec![0; nodes.len()], Vec::new());
        let (mut line_count, mut covered) = (0, 0);
        for (index, node) in nodes.iter().enumerate() {
            let boxes = tree.bounds(index).iter().zip(&frame.axes);
            bounds.extend(boxes.map(|(ends, axis)| ends.map(|end| axis.place(end))));
            if node.is_scanned(scan_size) && node.positions().start == covered {
                first_line[index] = line_count;
                line_count += node.positions().len().div_ceil(BLOCK) * tree.dim();
                covered = node.positions().end;
                scanned.push(node.positions());
            }
        }
        ensure_fits(line_count, size_of::<Line>())?;
        let mut lines = Vec::with_capacity(line_count);
        for positions in scanned {
            cancel.check()?;
            for first in positions.clone().step_by(SLAB) {
                for (index, axis) in frame.axes.iter().enumerate() {
                    for values in
                        tree.column(index)[first..positions.end.min(first + SLAB)].chunks(BLOCK)
                    {
                        let mut line = [f32::INFINITY; BLOCK];
                        line.iter_mut().zip(values).for_each(|(to, &from)| *to = axis.place(from));
                        lines.push(Line(line));
                    }
                }
            }
        }
        Ok(Self { frame, bounds, lines, first_line })
    }

    #[inline(always)]
    pub fn bounds(&self, node: usize) -> &[[f32; 2]] {
        let dim = self.frame.axes.len();
        &self.bounds[node * dim..][..dim]
    }

    /// The lines from the start of one of a node's slabs.
    #[inline(always)]
    pub fn lines(&self, node: usize, slab: usize) -> &[Line] {
        &self.lines[self.first_line[node] + slab * SLAB_VECTORS * self.frame.axes.len()..]
    }
}

/// A median, so that outliers cannot drag the origin away from most of the points.
fn typical_value(values: &[f64]) -> f64 {
    let mut sample: [f64; ORIGIN_SAMPLE] =
        std::array::from_fn(|i| values[i * values.len() / ORIGIN_SAMPLE]);
    *sample.select_nth_unstable_by(ORIGIN_SAMPLE / 2, f64::total_cmp).1
}
