//! Sums over ragged neighbour lists, and the choice of their length.

use std::ops::Range;

use rayon::prelude::*;

use crate::cancel::Cancel;
use crate::error::{Result, require};

/// Query `i` has the groups of tied donors `groups[start[i]..stop[i]]`, nearest first.
#[derive(Debug, Clone, Copy)]
pub struct Stretches<'a> {
    pub start: &'a [i64],
    pub stop: &'a [i64],
    pub groups: &'a [u32],
    pub distances: &'a [f64],
}

/// The squared error of a neighbourhood: `gap² + (slope * mean distance + offset)² + noise / k`.
#[derive(Debug, Clone, Copy)]
pub struct Risk {
    pub slope: f64,
    pub offset: f64,
    /// A list is never cut between distances this close.
    pub tolerance: f64,
}

impl Stretches<'_> {
    fn span(&self, query: usize) -> Range<usize> {
        self.start[query] as usize..self.stop[query] as usize
    }

    fn require_one_per_query(&self, count: usize) -> Result<()> {
        require(count == self.start.len(), || "Give one value per query.".into())
    }

    /// For each query, the sum of its groups' values.
    pub fn gather(&self, values: &[f64], times_distance: bool) -> Vec<f64> {
        let term = |at: usize| {
            values[self.groups[at] as usize] * if times_distance { self.distances[at] } else { 1.0 }
        };
        (0..self.start.len())
            .into_par_iter()
            .map(|query| self.span(query).map(term).sum())
            .collect()
    }

    /// For each group, the sum of its queries' values. Serial, so that the order is fixed.
    pub fn scatter(&self, values: &[f64], group_count: usize, cancel: &Cancel) -> Result<Vec<f64>> {
        self.require_one_per_query(values.len())?;
        let mut totals = vec![0.0; group_count];
        for (query, value) in values.iter().enumerate() {
            cancel.check()?;
            for &group in &self.groups[self.span(query)] {
                totals[group as usize] += value;
            }
        }
        Ok(totals)
    }

    /// Where to cut each list so that its risk is least, and that risk.
    ///
    /// A donor group is `[weight, squared weight, mean prediction]`. A query is
    /// `[prediction to reach, noise variance, own weight if it is among its donors]`.
    pub fn shorten(
        &self,
        donors: &[[f64; 3]],
        queries: &[[f64; 3]],
        risk: Risk,
    ) -> Result<(Vec<i64>, Vec<f64>)> {
        self.require_one_per_query(queries.len())?;
        let best = |(query, &[target, noise, own]): (usize, &[f64; 3])| {
            let span = self.span(query);
            let (mut mass, mut squares, mut gap, mut distance) = (-own, -own * own, 0.0, 0.0);
            let mut best = (span.end as i64, f64::NAN);
            for at in span.clone() {
                let [weight, squared, prediction] = donors[self.groups[at] as usize];
                mass += weight;
                squares += squared;
                gap += weight * (prediction - target);
                distance += weight * self.distances[at];
                let tied = at + 1 < span.end
                    && self.distances[at + 1] - self.distances[at] <= risk.tolerance;
                if tied || mass <= 1e-9 * own {
                    continue;
                }
                let reach = risk.slope * distance + risk.offset * mass;
                let error = (gap * gap + reach * reach + noise * squares) / (mass * mass);
                if best.1.is_nan() || error < best.1 {
                    best = (at as i64 + 1, error);
                }
            }
            best
        };
        Ok(queries.par_iter().enumerate().map(best).unzip())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: Stretches = Stretches {
        start: &[0],
        stop: &[4],
        groups: &[0, 1, 2, 3],
        distances: &[1.0, 2.0, 2.0, 3.0],
    };
    const DONORS: [[f64; 3]; 4] = [[1.0, 1.0, 1.0], [1.0, 1.0, -1.0], [1.0, 1.0, 9.0], [1.0; 3]];

    fn cut(tolerance: f64) -> (Vec<i64>, Vec<f64>) {
        let risk = Risk { slope: 0.0, offset: 0.0, tolerance };
        LIST.shorten(&DONORS, &[[0.0, 1.0, 0.0]], risk).unwrap()
    }

    #[test]
    fn gaps_that_cancel_earn_a_longer_list() {
        assert_eq!(cut(-1.0), (vec![2], vec![0.5]));
    }

    #[test]
    fn a_list_is_never_cut_inside_a_tie() {
        assert_eq!(cut(0.0), (vec![1], vec![2.0]));
    }
}
