//! The dense form: k neighbours in the other arm for every row.

use std::ops::Range;

use rayon::prelude::*;

use super::distinct::{Groups, Members};
use super::engine::{Engine, Sink};
use super::scatter::SharedRows;
use super::tree::{Labels, QUERY_LEAF, Tree};
use super::{Hit, Request};
use crate::cancel::Cancel;
use crate::error::{Result, require};
use crate::memory::ensure_fits;
use crate::points::Points;

/// Two rows-by-k tables, nearest first.
#[derive(Debug, PartialEq)]
pub struct Table {
    pub indices: Vec<i64>,
    pub distances: Vec<f64>,
}

/// The k nearest rows of the other arm, for every row. Of equally near rows, the earlier wins.
pub fn opposite_arm_knn(
    points: Points,
    arm: &[bool],
    request: &Request,
    cancel: &Cancel,
) -> Result<Table> {
    let (len, k) = (points.len(), request.k);
    request.check(points.dim())?;
    require(arm.len() == len, || {
        format!("`arm` has {} values for {len} rows. Give one per row.", arm.len())
    })?;
    let treated = arm.iter().filter(|&&treated| treated).count();
    require(k <= treated.min(len - treated), || {
        format!(
            "`k` is {k}, but the arms have {} and {treated} rows. It cannot exceed the smaller.",
            len - treated
        )
    })?;
    ensure_fits(len.saturating_mul(k), size_of::<i64>() + size_of::<f64>())?;

    let build = |side| Arm::new(points, &rows_of(arm, side), request, cancel);
    let ((control, treated), (indices, distances)) = rayon::join(
        || rayon::join(|| build(false), || build(true)),
        || (resident_zeros(len * k, cancel), resident_zeros(len * k, cancel)),
    );
    let (control, treated) = (control?, treated?);
    let mut table = Table { indices: indices?, distances: distances? };

    let indices = &SharedRows::new(&mut table.indices, k);
    let distances = &SharedRows::new(&mut table.distances, k);
    let fill = |queries: &Arm, donors: &Arm| {
        let engine = Engine::new(&queries.tree, &donors.tree, request, 0.0, cancel)?;
        engine.tasks().into_par_iter().with_max_len(1).try_for_each(|task| {
            let expanded = Vec::new();
            let mut writer = Writer { queries, donors, k, indices, distances, cancel, expanded };
            engine.run(task, &mut writer)
        })
    };
    let (one_way, other_way) =
        rayon::join(|| fill(&control, &treated), || fill(&treated, &control));
    one_way.and(other_way)?;
    Ok(table)
}

/// Touches each page in order, since scattered first writes make threads fault on the same ones.
fn resident_zeros<T: Copy + Default + Send>(len: usize, cancel: &Cancel) -> Result<Vec<T>> {
    const PAGE: usize = 4096;
    let (mut zeros, per_page) = (vec![T::default(); len], PAGE / size_of::<T>());
    zeros.par_chunks_mut(1024 * per_page).try_for_each(|part| {
        for cell in part.iter_mut().step_by(per_page) {
            *std::hint::black_box(cell) = T::default();
        }
        cancel.check()
    })?;
    Ok(zeros)
}

fn rows_of(arm: &[bool], side: bool) -> Vec<u32> {
    let (mut rows, mut count) = (vec![0; arm.len() + 1], 0);
    for (row, &value) in arm.iter().enumerate() {
        rows[count] = row as u32;
        count += usize::from(value == side);
    }
    rows.truncate(count);
    rows
}

/// The tree's labels are groups if there are `members`, and otherwise rows.
struct Arm {
    tree: Tree,
    members: Option<Members>,
}

impl Arm {
    /// Grouping costs a good part of a narrow search, so it waits until the tree shows a need.
    fn new(points: Points, rows: &[u32], request: &Request, cancel: &Cancel) -> Result<Self> {
        let tree = Tree::new(points, rows, Labels::Row, QUERY_LEAF, request, cancel)?;
        if !tree.has_pile() {
            return Ok(Self { tree, members: None });
        }
        drop(tree);
        let groups = Groups::new(points, rows, request.metric.weights(), cancel)?;
        let tree =
            Tree::new(points, &groups.first_row, Labels::Place, QUERY_LEAF, request, cancel)?;
        Ok(Self { tree, members: Some(groups.members(rows)) })
    }

    fn rows<'a>(&'a self, label: &'a u32) -> &'a [u32] {
        self.members.as_ref().map_or(std::slice::from_ref(label), |members| members.of(*label))
    }
}

struct Writer<'a> {
    queries: &'a Arm,
    donors: &'a Arm,
    k: usize,
    indices: &'a SharedRows<'a, i64>,
    distances: &'a SharedRows<'a, f64>,
    cancel: &'a Cancel,
    expanded: Vec<Hit>,
}

impl Sink for Writer<'_> {
    fn announce(&self, queries: &Tree, positions: Range<usize>) {
        for position in positions {
            let row = self.queries.rows(&queries.label(position))[0] as usize;
            self.indices.prefetch(row);
            self.distances.prefetch(row);
        }
    }

    fn accept(&mut self, query: u32, hits: &[Hit]) -> Result<()> {
        let mut hits = hits;
        if let Some(members) = &self.donors.members {
            expand(hits, members, self.k, &mut self.expanded);
            hits = &self.expanded;
        }
        for &row in self.queries.rows(&query) {
            self.cancel.check()?;
            // SAFETY: a row belongs to one query of one arm, and each query is accepted once.
            unsafe {
                self.indices.write(row as usize, hits.iter().map(|hit| hit.label.into()));
                self.distances.write(row as usize, hits.iter().map(|hit| hit.distance));
            }
        }
        Ok(())
    }
}

/// Turns hits on groups into hits on at least their k best rows.
fn expand(hits: &[Hit], members: &Members, k: usize, rows: &mut Vec<Hit>) {
    rows.clear();
    for tied in hits[..k.min(hits.len())].chunk_by(|a, b| a.distance == b.distance) {
        let (start, missing) = (rows.len(), k.saturating_sub(rows.len()));
        for &Hit { distance, label } in tied {
            rows.extend(
                members.of(label).iter().take(missing).map(|&label| Hit { distance, label }),
            );
        }
        rows[start..].sort_unstable_by_key(|hit| hit.label);
    }
}
