//! Exact nearest-neighbour search. `docs/search.md` describes the algorithm.
//!
//! Both sides get a k-d `tree`. The `engine` takes a leaf of queries at a time: `filter` finds
//! a `shortlist` in f32, `confirm` measures it in f64 and proves that nothing nearer was left
//! out, and `exact` searches again for any query that lacks this proof.

mod confirm;
mod distinct;
mod engine;
mod exact;
mod filter;
mod frame;
mod lanes;
mod opposite;
mod ragged;
mod scatter;
mod shortlist;
mod tree;

pub use fearless_simd::Level as InstructionSet;
pub use opposite::{Table, opposite_arm_knn};
pub use ragged::{Neighbors, search};

use crate::error::{Result, require};
use crate::metric::Metric;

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
    /// Nearest first, then lowest label. Distances are not negative, so their bits sort alike.
    #[inline(always)]
    fn rank(&self) -> u128 {
        u128::from(self.distance.to_bits()) << 32 | u128::from(self.label)
    }
}
