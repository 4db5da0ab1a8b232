//! Finds the list of every point of one tree among the points of another.

use fearless_simd::{dispatch, prelude::*};

use super::confirm::Confirmed;
use super::exact::Exact;
use super::filter::Filter;
use super::lanes::OCTET;
use super::tree::Tree;
use super::{Hit, Request};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::metric::Norm;

/// The shortlist costs k per insertion, so beyond this the exact search is faster.
const MAX_FILTERED_K: usize = 200;
/// With more donors than this per query, a block's queries share too few donors to gain.
const MAX_FILTERED_RATIO: usize = 256;

/// Receives lists. Each query comes exactly once, by its label.
pub trait Sink {
    /// Tells of a query whose list will come soon.
    fn announce(&self, _query: u32) {}
    /// The k nearest donors and all within the tolerance of the last, ordered by `Hit::rank`.
    fn accept(&mut self, query: u32, hits: &[Hit]) -> Result<()>;
}

pub struct Engine<'a> {
    /// Its leaves must hold at most a block.
    pub queries: &'a Tree,
    pub donors: &'a Tree,
    pub request: &'a Request,
    /// The requested k, or the number of donors if that is less.
    pub k: usize,
    pub tolerance: f64,
    /// No distance is greater.
    pub diameter: f64,
    pub scan_size: usize,
    leaves: Vec<usize>,
    cancel: &'a Cancel,
}

/// The node size below which scanning beats testing boxes, which prune less in more dimensions.
pub fn scan_size(dim: usize) -> usize {
    match dim {
        0..=3 => 32,
        4..=12 => 64,
        _ => 256,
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
        let nodes = queries.nodes();
        let leaves = (0..nodes.len()).filter(|&index| nodes[index].right == 0).collect();
        let (k, scan_size) = (request.k.min(donors.len()), scan_size(donors.dim()));
        Ok(Self { queries, donors, request, k, tolerance, diameter, scan_size, leaves, cancel })
    }

    /// The query leaves, in runs short enough to share out evenly between threads.
    pub fn tasks(&self) -> Vec<&[usize]> {
        let wanted = 32 * rayon::current_num_threads();
        self.leaves.chunks((self.leaves.len() / wanted).clamp(2, 64)).collect()
    }

    pub fn run(&self, task: &[usize], sink: &mut dyn Sink) -> Result<()> {
        let instructions = self.request.instructions;
        match self.request.metric.norm() {
            Norm::L1 => {
                dispatch!(instructions, simd => self.run_with::<_, false>(simd, task, sink))
            }
            Norm::L2 => dispatch!(instructions, simd => self.run_with::<_, true>(simd, task, sink)),
        }
    }

    #[inline(always)]
    fn run_with<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        task: &[usize],
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let mut exact = Exact::<SQUARED>::new(self);
        if self.k > MAX_FILTERED_K || self.donors.len() / self.queries.len() > MAX_FILTERED_RATIO {
            for position in task.iter().flat_map(|&leaf| self.queries.nodes()[leaf].positions()) {
                self.search_alone(simd, &mut exact, position, f64::INFINITY, sink)?;
            }
            return Ok(());
        }
        // Long lists and wide data crowd the k-th distance, so they get a spare candidate.
        let candidates = self.k + usize::from(self.k * self.donors.dim() > 40);
        let mut filter = Filter::<S, SQUARED>::new(simd, self, candidates + 1);
        let mut confirmed = Confirmed::new(candidates.min(self.donors.len()));
        for &leaf in task {
            self.cancel.check()?;
            let positions = self.queries.nodes()[leaf].positions();
            positions.clone().for_each(|position| sink.announce(self.queries.label(position)));
            filter.run(leaf);
            confirmed.measure::<S, SQUARED>(simd, self, positions.start, &filter.shortlist);
            let floors = filter.frame.true_floor::<SQUARED>(simd, filter.reach);
            for (lane, position) in positions.enumerate() {
                let hits = confirmed.sorted(lane);
                let radius = hits[self.k - 1].distance + self.tolerance;
                if floors[lane / OCTET][lane % OCTET] + self.request.slack > radius {
                    let ties = hits[self.k..].iter().filter(|hit| hit.distance <= radius).count();
                    sink.accept(self.queries.label(position), &hits[..self.k + ties])?;
                } else {
                    self.search_alone(simd, &mut exact, position, radius, sink)?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn search_alone<S: Simd, const SQUARED: bool>(
        &self,
        simd: S,
        exact: &mut Exact<SQUARED>,
        position: usize,
        radius: f64,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        self.cancel.check()?;
        simd.vectorize(
            #[inline(always)]
            || sink.accept(self.queries.label(position), exact.run(simd, position, radius)),
        )
    }
}
