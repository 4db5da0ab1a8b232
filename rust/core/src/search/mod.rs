//! Exact nearest-neighbour search. `docs/search.md` describes the algorithm.
//!
//! Both sides get a k-d `tree`. The `engine` takes one block of queries at a time on a `walk` of
//! the donor tree. The `narrow` and `wide` searches filter in f32 and confirm in f64; `exact`
//! works in f64 throughout, for the queries that they cannot settle.
//!
//! Under `rules`, each stratum is a problem of its own, for the `eligible` search or for `greedy`.

mod distinct;
mod eligible;
mod engine;
mod exact;
mod frame;
mod greedy;
mod lanes;
mod narrow;
mod opposite;
mod ragged;
mod rules;
mod scatter;
mod tree;
mod walk;
mod wide;

pub use eligible::search_eligible;
pub use fearless_simd::Level as InstructionSet;
pub use greedy::{Pair, greedy};
pub use opposite::{Table, opposite_arm_knn};
pub use ragged::{Neighbors, search};
pub use rules::{Rules, Side};

use crate::error::{Result, require};
use crate::metric::Metric;
use crate::points::Points;

/// What to look for.
#[derive(Debug, Clone)]
pub struct Request {
    pub k: usize,
    pub metric: Metric,
    /// Each distance may exceed the true one of its rank by this much.
    pub slack: f64,
    pub instructions: InstructionSet,
}

impl Request {
    /// Uses the best instruction set of this processor.
    pub fn new(k: usize, metric: Metric, slack: f64) -> Self {
        Self { k, metric, slack, instructions: InstructionSet::new() }
    }

    fn check(&self, dim: usize) -> Result<()> {
        require(self.k >= 1, || "`k` is 0. Use 1 or more.".into())?;
        require(self.metric.weights().len() == dim, || "Give one weight per column.".into())?;
        check_margin("slack", self.slack)
    }

    fn check_sides(&self, queries: Points, donors: Points) -> Result<()> {
        require(queries.dim() == donors.dim(), || {
            format!(
                "`queries` has {} columns and `donors` has {}. Give both the same columns.",
                queries.dim(),
                donors.dim()
            )
        })?;
        self.check(donors.dim())
    }

    /// The slack that pruning may spend. The rest absorbs rounding.
    fn usable_slack(&self) -> f64 {
        0.99 * self.slack
    }
}

fn check_margin(name: &str, value: f64) -> Result<()> {
    require(value.is_finite() && value >= 0.0, || {
        format!("`{name}` is {value}. Use a finite number, 0 or more.")
    })
}

/// A donor, by its label in the tree, and its distance from some query.
#[derive(Debug, Clone, Copy, Default)]
struct Hit {
    distance: f64,
    label: u32,
}

impl Hit {
    /// Ranks after every donor at this distance.
    fn beyond(distance: f64) -> Self {
        Self { distance, label: u32::MAX }
    }

    /// Nearest first, then lowest label. Distances are not negative, so their bits sort alike.
    #[inline(always)]
    fn rank(&self) -> u128 {
        u128::from(self.distance.to_bits()) << 32 | u128::from(self.label)
    }
}

/// For hits in rough order, which only ties and near ties can upset.
#[inline(always)]
fn sort_nearly_sorted(hits: &mut [Hit]) {
    if hits.len() > 64 {
        return hits.sort_unstable_by_key(Hit::rank);
    }
    for next in 1..hits.len() {
        let mut at = next;
        while at > 0 && hits[at].rank() < hits[at - 1].rank() {
            hits.swap(at, at - 1);
            at -= 1;
        }
    }
}
