//! Which donors a query may have, and the division of a problem into its strata.

use std::ops::Range;

use rayon::prelude::*;

use super::Request;
use crate::cancel::Cancel;
use crate::error::{Error, Result, require};
use crate::points::Points;

#[derive(Debug, Clone, Copy)]
pub struct Side<'a> {
    pub points: Points<'a>,
    pub strata: &'a [i64],
    /// A value for each caliper, row after row.
    pub values: &'a [f64],
}

/// A pair shares a stratum, and its values differ by at most each caliper's width.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    pub queries: Side<'a>,
    pub donors: Side<'a>,
    pub widths: &'a [f64],
}

/// One side of one stratum.
pub(super) struct Part<'a> {
    /// Where its points come from, in rising order.
    pub rows: &'a [u32],
    /// Coordinates, then caliper values.
    pub points: Points<'a>,
}

impl Part<'_> {
    pub fn places(&self) -> Vec<u32> {
        (0..self.rows.len() as u32).collect()
    }
}

impl Rules<'_> {
    /// Runs `work` on the queries and donors of each stratum that has donors, in parallel.
    pub(super) fn each_stratum<T: Send>(
        &self,
        request: &Request,
        cancel: &Cancel,
        work: impl Fn(Part, Part) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.check(request)?;
        let ((query_rows, query_values), (donor_rows, donor_values)) =
            rayon::join(|| self.arrange(self.queries), || self.arrange(self.donors));
        let dim = self.donors.points.dim() + self.widths.len();
        let (mut strata, mut query, mut donor) = (Vec::new(), 0, 0);
        let of_donor = |row: &u32| self.donors.strata[*row as usize];
        let of_query = |row: &&u32| self.queries.strata[**row as usize];
        for donors in donor_rows.chunk_by(|a, b| of_donor(a) == of_donor(b)) {
            let stratum = of_donor(&donors[0]);
            query += query_rows[query..].iter().take_while(|row| of_query(row) < stratum).count();
            let len = query_rows[query..].iter().take_while(|row| of_query(row) == stratum).count();
            strata.push((query..query + len, donor..donor + donors.len()));
            (query, donor) = (query + len, donor + donors.len());
        }
        let run = |(q, d): (Range<usize>, Range<usize>)| {
            cancel.check()?;
            let queries = Points::new("queries", &query_values[q.start * dim..q.end * dim], dim)?;
            let donors = Points::new("donors", &donor_values[d.start * dim..d.end * dim], dim)?;
            work(
                Part { rows: &query_rows[q], points: queries },
                Part { rows: &donor_rows[d], points: donors },
            )
        };
        strata.into_par_iter().map(run).collect()
    }

    /// The rows by stratum, and their coordinates and caliper values in that order.
    fn arrange(&self, side: Side) -> (Vec<u32>, Vec<f64>) {
        let mut rows: Vec<u32> = (0..side.points.len() as u32).collect();
        rows.par_sort_by_key(|&row| side.strata[row as usize]);
        let calipers = self.widths.len();
        let mut values = Vec::with_capacity(side.points.values().len() + side.values.len());
        for row in rows.iter().map(|&row| row as usize) {
            values.extend(
                side.points.row(row).iter().chain(&side.values[row * calipers..][..calipers]),
            );
        }
        (rows, values)
    }

    fn check(&self, request: &Request) -> Result<()> {
        request.check_sides(self.queries.points, self.donors.points)?;
        require(self.widths.iter().all(|width| *width >= 0.0), || {
            format!("`widths` is {:?}. Use numbers, 0 or more.", self.widths)
        })?;
        let dim = self.donors.points.dim();
        let (mut low, mut high) = (vec![f64::INFINITY; dim], vec![f64::NEG_INFINITY; dim]);
        for (name, side) in [("query_values", self.queries), ("donor_values", self.donors)] {
            let len = side.points.len();
            require(
                side.strata.len() == len && side.values.len() == len * self.widths.len(),
                || "Give each row one stratum, and one value for each caliper width.".into(),
            )?;
            Points::new(name, side.values, self.widths.len().max(1))?;
            for point in side.points.values().chunks(dim) {
                for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(point) {
                    (*low, *high) = (low.min(value), high.max(value));
                }
            }
        }
        let fits = low[0] > high[0] || request.metric.distance(&low, &high).is_finite();
        if fits { Ok(()) } else { Err(Error::Overflow) }
    }
}
