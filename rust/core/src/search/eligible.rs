//! The search among eligible donors only.

use std::sync::atomic::AtomicUsize;

use rayon::prelude::*;

use super::distinct::Groups;
use super::ragged::{Lists, Neighbors, covering_radius, search};
use super::rules::{Part, Rules};
use super::tree::{Stock, Waiting};
use super::{Hit, Request, check_margin};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::ensure_fits;

/// A stratum with fewer queries cannot repay the setting up of the block search.
const MIN_BLOCK_QUERIES: usize = 64;
const QUERIES_PER_TASK: usize = 256;

/// As `search`, but the donors of a group also share their stratum and caliper values.
pub fn search_eligible(
    rules: &Rules,
    request: &Request,
    tolerance: f64,
    cancel: &Cancel,
) -> Result<Neighbors> {
    check_margin("tolerance", tolerance)?;
    let mut weights = request.metric.weights().to_vec();
    weights.extend(rules.widths.iter().map(|_| 1.0));
    let job = Job {
        request,
        tolerance,
        widths: rules.widths,
        weights,
        entries: AtomicUsize::new(0),
        cancel,
    };
    let strata = rules.each_stratum(request, cancel, |queries, donors| {
        let found = if rules.widths.is_empty() && queries.rows.len() >= MIN_BLOCK_QUERIES {
            search(queries.points, donors.points, request, tolerance, cancel)?
        } else {
            job.search(&queries, &donors)?
        };
        Ok((queries.rows.to_vec(), donors.rows.to_vec(), found))
    })?;
    merge(rules, strata)
}

/// Joins the answers of the strata, each with its query rows and donor rows.
fn merge(rules: &Rules, strata: Vec<(Vec<u32>, Vec<u32>, Neighbors)>) -> Result<Neighbors> {
    let entries = strata.iter().map(|(.., found)| found.groups.len()).sum();
    ensure_fits(entries, size_of::<u32>() + size_of::<f64>())?;
    let mut all = Neighbors {
        donor_group: vec![0; rules.donors.points.len()],
        start: vec![0; rules.queries.points.len()],
        stop: vec![0; rules.queries.points.len()],
        groups: Vec::with_capacity(entries),
        distances: Vec::with_capacity(entries),
    };
    // At first a group goes by the row where it appears first.
    let mut first_rows = Vec::new();
    for (queries, donors, found) in strata {
        first_rows.clear();
        for (&row, &group) in donors.iter().zip(&found.donor_group) {
            if group as usize == first_rows.len() {
                first_rows.push(row);
            }
            all.donor_group[row as usize] = first_rows[group as usize];
        }
        for (place, &row) in queries.iter().enumerate() {
            all.start[row as usize] = all.groups.len() as i64 + found.start[place];
            all.stop[row as usize] = all.groups.len() as i64 + found.stop[place];
        }
        all.groups.extend(found.groups.iter().map(|&group| first_rows[group as usize]));
        all.distances.extend(found.distances);
    }
    let mut count = 0;
    for row in 0..all.donor_group.len() {
        let first = all.donor_group[row] as usize;
        all.donor_group[row] = if first == row { count } else { all.donor_group[first] };
        count += u32::from(first == row);
    }
    all.groups.par_iter_mut().for_each(|group| *group = all.donor_group[*group as usize]);
    Ok(all)
}

struct Job<'a> {
    request: &'a Request,
    tolerance: f64,
    widths: &'a [f64],
    /// Positive for each column that tells points apart.
    weights: Vec<f64>,
    entries: AtomicUsize,
    cancel: &'a Cancel,
}

impl Job<'_> {
    fn search(&self, queries: &Part, donors: &Part) -> Result<Neighbors> {
        let group =
            |part: &Part| Groups::new(part.points, &part.places(), &self.weights, self.cancel);
        let (query_groups, donor_groups) = (group(queries)?, group(donors)?);
        let mut lists = Lists::default();
        if !queries.rows.is_empty() {
            let stock = |part: &Part, groups: &Groups| {
                Stock::new(part.points, &groups.first_row, self.widths, self.request, self.cancel)
            };
            // Nearby queries go in turn, so that their donors stay in cache.
            let order = if queries.rows.len() > QUERIES_PER_TASK {
                stock(queries, &query_groups)?.labels()
            } else {
                query_groups.first_row.clone()
            };
            let stock = stock(donors, &donor_groups)?;
            let run = |rows: &[u32]| {
                let (mut lists, mut hits, mut waiting) = (Lists::default(), Vec::new(), Vec::new());
                for row in rows.iter().map(|&row| row as usize) {
                    self.cancel.check()?;
                    self.list(
                        queries.points.row(row),
                        &stock,
                        &donor_groups,
                        &mut hits,
                        &mut waiting,
                    );
                    lists.push(query_groups.of[row], &hits, 0, &self.entries)?;
                }
                Ok(lists)
            };
            lists.append(order.par_chunks(QUERIES_PER_TASK).map(run).collect::<Result<_>>()?);
        }
        Ok(lists.into_neighbors(&query_groups, donor_groups))
    }

    fn list(
        &self,
        query: &[f64],
        stock: &Stock,
        groups: &Groups,
        hits: &mut Vec<Hit>,
        waiting: &mut Waiting,
    ) {
        let trim = |hits: &mut Vec<Hit>| {
            hits.sort_unstable_by_key(Hit::rank);
            let radius = covering_radius(hits, &groups.sizes, self.request.k, self.tolerance);
            hits.truncate(hits.partition_point(|hit| hit.distance <= radius));
            Hit::beyond(radius)
        };
        hits.clear();
        let (mut limit, mut next_trim) = (Hit::beyond(f64::INFINITY), 1);
        stock.visit(query, limit, waiting, |hit| {
            hits.push(Hit { label: groups.of[hit.label as usize], ..hit });
            if hits.len() >= next_trim {
                limit = trim(hits);
                next_trim = 2 * hits.len();
            }
            limit
        });
        trim(hits);
    }
}
