//! Exact nearest-neighbour search.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::cancel::Cancel;
use crate::error::{Error, Result, require};
use crate::memory::ensure_fits;
use crate::metric::Metric;
use crate::points::Points;

/// What to look for.
#[derive(Debug, Clone)]
pub struct Request {
    pub k: usize,
    pub metric: Metric,
    /// Each distance may exceed the true one of its rank by this much.
    pub slack: f64,
}

/// Two rows-by-k tables, nearest first.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub indices: Vec<i64>,
    pub distances: Vec<f64>,
}

/// Query `i` has the donor groups `groups[start[i]..stop[i]]`, nearest first.
#[derive(Debug, Default, PartialEq)]
pub struct Neighbors {
    pub donor_group: Vec<u32>,
    pub start: Vec<i64>,
    pub stop: Vec<i64>,
    pub groups: Vec<u32>,
    pub distances: Vec<f64>,
}

fn ranked(
    query: &[f64],
    donors: Points,
    rows: &[usize],
    metric: &Metric,
) -> Result<Vec<(f64, usize)>> {
    let all: Vec<_> =
        rows.iter().map(|&row| metric.distance(query, donors.row(row))).zip(0..).collect();
    if all.iter().all(|pair| pair.0.is_finite()) { Ok(all) } else { Err(Error::Overflow) }
}

fn order(a: &(f64, usize), b: &(f64, usize)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}

/// The k nearest rows of the other arm, for every row.
pub fn opposite_arm_knn(
    points: Points,
    arm: &[bool],
    request: &Request,
    cancel: &Cancel,
) -> Result<Table> {
    let k = request.k;
    require(arm.len() == points.len(), || "`arm` needs one value per row.".into())?;
    let arms =
        [false, true].map(|side| (0..arm.len()).filter(|&i| arm[i] == side).collect::<Vec<_>>());
    require(k >= 1 && arms.iter().all(|rows| k <= rows.len()), || {
        "`k` exceeds the smaller arm.".into()
    })?;
    ensure_fits(arm.len().saturating_mul(k), 16)?;
    let mut table = Table { indices: vec![0; arm.len() * k], distances: vec![0.0; arm.len() * k] };
    let rows = table.indices.par_chunks_mut(k).zip(table.distances.par_chunks_mut(k));
    rows.enumerate().try_for_each(|(row, (indices, distances))| {
        cancel.check()?;
        let pool = &arms[usize::from(!arm[row])];
        let mut all = ranked(points.row(row), points, pool, &request.metric)?;
        all.select_nth_unstable_by(k - 1, order);
        all[..k].sort_by(order);
        for rank in 0..k {
            (distances[rank], indices[rank]) = (all[rank].0, pool[all[rank].1] as i64);
        }
        Ok(())
    })?;
    Ok(table)
}

fn distinct(points: Points) -> (Vec<u32>, Vec<usize>, Vec<usize>) {
    let (mut seen, mut first, mut sizes) = (HashMap::new(), Vec::new(), Vec::new());
    let group = (0..points.len()).map(|row| {
        let key: Vec<u64> = points.row(row).iter().map(|value| (value + 0.0).to_bits()).collect();
        let group = *seen.entry(key).or_insert(first.len());
        if group == first.len() {
            first.push(row);
            sizes.push(0);
        }
        sizes[group] += 1;
        group as u32
    });
    (group.collect(), first, sizes)
}

/// The distinct donors that cover each query's k nearest, and all that tie with the last.
pub fn search(
    queries: Points,
    donors: Points,
    request: &Request,
    tolerance: f64,
    cancel: &Cancel,
) -> Result<Neighbors> {
    require(queries.dim() == donors.dim(), || "The column counts differ.".into())?;
    require(request.k >= 1, || "`k` must be at least 1.".into())?;
    let (query_group, query_rows, _) = distinct(queries);
    let (donor_group, donor_rows, sizes) = distinct(donors);
    let lists = query_rows.par_iter().map(|&row| {
        cancel.check()?;
        let mut all = ranked(queries.row(row), donors, &donor_rows, &request.metric)?;
        if request.k < all.len() {
            let reach = all.select_nth_unstable_by(request.k - 1, order).1.0 + tolerance;
            all.retain(|pair| pair.0 <= reach);
        }
        all.sort_by(order);
        let mut covered = 0;
        let last = all.iter().find(|pair| {
            covered += sizes[pair.1];
            covered >= request.k
        });
        let reach = last.map_or(f64::INFINITY, |pair| pair.0 + tolerance);
        all.retain(|pair| pair.0 <= reach);
        all.shrink_to_fit();
        Ok(all)
    });
    let mut found = Neighbors { donor_group, ..Neighbors::default() };
    let mut offsets = vec![0];
    for list in lists.collect::<Result<Vec<_>>>()? {
        found.groups.extend(list.iter().map(|pair| pair.1 as u32));
        found.distances.extend(list.iter().map(|pair| pair.0));
        offsets.push(found.groups.len() as i64);
    }
    (found.start, found.stop) =
        query_group.iter().map(|&g| (offsets[g as usize], offsets[g as usize + 1])).unzip();
    Ok(found)
}
