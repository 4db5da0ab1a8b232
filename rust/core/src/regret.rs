//! True distances to chosen neighbours, from which regret follows.

use rayon::prelude::*;

use crate::error::{Result, require};
use crate::metric::Metric;
use crate::points::Points;

/// The distance from each point to each of the `k` rows that `indices` lists for it.
pub fn distances_to(
    points: Points,
    metric: &Metric,
    indices: &[i64],
    k: usize,
) -> Result<Vec<f64>> {
    let rows = points.len();
    require(indices.len() == rows * k, || "`indices` must have one row per unit.".into())?;
    require(indices.iter().all(|&row| (0..rows as i64).contains(&row)), || {
        format!("`indices` must hold row positions, at least 0 and under {rows}.")
    })?;
    let distance =
        |(at, &row): (usize, &i64)| metric.distance(points.row(at / k), points.row(row as usize));
    Ok(indices.par_iter().enumerate().map(distance).collect())
}
