//! Finds the list of every point of one tree among the points of another.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::exact::Exact;
use super::frame::Frame;
use super::tree::Tree;
use super::wide::Placed;
use super::{Hit, Request, narrow, wide};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::metric::Norm;

/// The filters pay k for each insertion, so beyond this the exact search is faster.
const MAX_FILTERED_K: usize = 400;

/// Some blocks of queries, by position in their tree.
pub type Task<'a> = &'a [Range<u32>];

enum Method {
    Narrow,
    Wide(Placed),
    Exact,
}

/// Receives lists. Each query comes exactly once, by its label.
pub trait Sink {
    /// Tells of queries whose lists will come soon.
    fn announce(&self, _queries: &Tree, _positions: Range<usize>) {}
    /// The k nearest donors and all within the tolerance of the last, ordered by `Hit::rank`.
    fn accept(&mut self, query: u32, hits: &[Hit]) -> Result<()>;
}

pub struct Engine<'a> {
    /// Its leaf size must be `QUERY_LEAF`.
    pub queries: &'a Tree,
    pub donors: &'a Tree,
    pub request: &'a Request,
    /// The requested k, or the number of donors if that is less.
    pub k: usize,
    pub tolerance: f64,
    pub frame: Frame,
    pub scan_size: usize,
    pub cancel: &'a Cancel,
    method: Method,
}

/// The node size below which scanning beats testing boxes, which prune less in more dimensions.
pub fn scan_size(dim: usize) -> usize {
    match dim {
        0..=2 => 32,
        3..=4 => 64,
        5..=12 => 128,
        _ => 512,
    }
}

impl<'a> Engine<'a> {
    pub fn new(
        queries: &'a Tree,
        donors: &'a Tree,
        request: &'a Request,
        tolerance: f64,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let boxes = queries.bounds(0).iter().zip(donors.bounds(0));
        let (low, high): (Vec<_>, Vec<_>) =
            boxes.map(|(a, b)| (a[0].min(b[0]), a[1].max(b[1]))).unzip();
        let diameter = request.metric.distance(&low, &high);
        if !diameter.is_finite() {
            return Err(Error::Overflow);
        }
        let (k, scan_size) = (request.k.min(donors.len()), scan_size(donors.dim()));
        let frame = Frame::new(&request.metric, diameter);
        let method = if k > MAX_FILTERED_K {
            Method::Exact
        } else if donors.dim() <= narrow::MAX_DIM {
            Method::Narrow
        } else {
            Method::Wide(Placed::new(donors, frame.clone(), scan_size, cancel)?)
        };
        Ok(Self { queries, donors, request, k, tolerance, frame, scan_size, cancel, method })
    }

    /// The blocks, in runs short enough to share out evenly between threads.
    pub fn tasks(&self) -> Vec<Task<'_>> {
        let wanted = 32 * rayon::current_num_threads();
        self.queries.blocks().chunks((self.queries.blocks().len() / wanted).clamp(2, 64)).collect()
    }

    pub fn run(&self, task: Task, sink: &mut dyn Sink) -> Result<()> {
        let instructions = self.request.instructions;
        match self.request.metric.norm() {
            Norm::L1 => {
                dispatch!(instructions, simd => self.run_with::<_, false>(simd, task, sink))
            }
            Norm::L2 => dispatch!(instructions, simd => self.run_with::<_, true>(simd, task, sink)),
        }
    }

    /// Each method is compiled apart from the others, so they do not compete for registers.
    fn run_with<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        task: Task,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        match &self.method {
            Method::Narrow => narrow::run::<S, SQUARED>(simd, self, task, sink),
            Method::Wide(donors) => simd.vectorize(
                #[inline(always)]
                || wide::run::<S, SQUARED>(simd, self, donors, task, sink),
            ),
            Method::Exact => {
                let mut exact = Exact::<SQUARED>::new(self);
                let mut positions = task.iter().cloned().flatten();
                positions.try_for_each(|position| {
                    exact.answer(simd, position as usize, f64::INFINITY, sink)
                })
            }
        }
    }

    /// Announces the queries of a block, and gives their positions.
    pub fn begin_block(&self, block: &Range<u32>, sink: &dyn Sink) -> Result<Range<usize>> {
        self.cancel.check()?;
        let positions = block.start as usize..block.end as usize;
        sink.announce(self.queries, positions.clone());
        Ok(positions)
    }
}
