//! The general form: any queries, any donors, and lists that keep every tie.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::distinct::Groups;
use super::engine::{Engine, Sink, Task, scan_size};
use super::lanes::BLOCK;
use super::tree::{Labels, QUERY_LEAF, Tree};
use super::{Hit, Request, check_margin};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::ensure_fits;
use crate::points::Points;

const ENTRY_BYTES: usize = size_of::<u32>() + size_of::<f64>();
/// Ties can make lists of any length, so memory is checked again after this many.
const TIES_PER_CHECK: usize = 1 << 22;

/// Query `i` has the donor groups `groups[start[i]..stop[i]]`, nearest first.
#[derive(Debug, Default, PartialEq)]
pub struct Neighbors {
    /// Identical donors share a group. Groups are numbered in order of first appearance.
    pub donor_group: Vec<u32>,
    pub start: Vec<i64>,
    pub stop: Vec<i64>,
    pub groups: Vec<u32>,
    pub distances: Vec<f64>,
}

/// For each query, the nearest groups that cover k donors, and all within `tolerance` of the last.
pub fn search(
    queries: Points,
    donors: Points,
    request: &Request,
    tolerance: f64,
    cancel: &Cancel,
) -> Result<Neighbors> {
    request.check_sides(queries, donors)?;
    check_margin("tolerance", tolerance)?;
    // Few queries cannot repay a deep donor tree.
    let donor_leaf = (donors.len() / queries.len().max(1) / 4).clamp(scan_size(donors.dim()), 4096);
    let (query_side, donor_side) = rayon::join(
        || index(queries, QUERY_LEAF, request, cancel),
        || index(donors, donor_leaf, request, cancel),
    );
    let ((query_groups, query_tree), (donor_groups, donor_tree)) = (query_side?, donor_side?);

    let mut lists = Lists::default();
    if let (Some(queries), Some(donors)) = (query_tree, donor_tree) {
        // The trees end here, before the answer is at its largest.
        let engine = Engine::new(&queries, &donors, request, tolerance, cancel)?;
        lists = collect(&engine, &donor_groups)?;
    }
    Ok(lists.into_neighbors(&query_groups, donor_groups))
}

/// The groups of the points, and a tree of the groups if there are any.
fn index(
    points: Points,
    leaf_size: usize,
    request: &Request,
    cancel: &Cancel,
) -> Result<(Groups, Option<Tree>)> {
    let rows: Vec<u32> = (0..points.len() as u32).collect();
    let groups = Groups::new(points, &rows, request.metric.weights(), cancel)?;
    let build = || Tree::new(points, &groups.first_row, Labels::Place, leaf_size, request, cancel);
    let tree = (!rows.is_empty()).then(build).transpose()?;
    Ok((groups, tree))
}

/// Lists laid end to end.
#[derive(Default)]
pub struct Lists {
    /// Whose list comes next, and how long it is.
    lengths: Vec<(u32, u32)>,
    groups: Vec<u32>,
    distances: Vec<f64>,
}

impl Lists {
    fn with_capacity(queries: usize, each: usize) -> Self {
        Self {
            lengths: Vec::with_capacity(queries),
            groups: Vec::with_capacity(queries * each),
            distances: Vec::with_capacity(queries * each),
        }
    }

    /// `surplus` counts the entries, over all threads, of lists far longer than `usual_len`.
    pub fn push(
        &mut self,
        query: u32,
        hits: &[Hit],
        usual_len: usize,
        surplus: &AtomicUsize,
    ) -> Result<()> {
        if hits.len() > 2 * usual_len {
            let before = surplus.fetch_add(hits.len(), Ordering::Relaxed);
            if (before + hits.len()) / TIES_PER_CHECK > before / TIES_PER_CHECK {
                // They are yet to be copied, into vectors that grow by doubling.
                ensure_fits(before + hits.len(), 2 * ENTRY_BYTES)?;
            }
        }
        self.lengths.push((query, hits.len() as u32));
        self.groups.extend(hits.iter().map(|hit| hit.label));
        self.distances.extend(hits.iter().map(|hit| hit.distance));
        Ok(())
    }

    /// The lists must be labelled by group.
    pub fn into_neighbors(self, queries: &Groups, donors: Groups) -> Neighbors {
        let mut stretches = vec![(0, 0); queries.sizes.len()];
        let mut end = 0;
        for (query, len) in self.lengths {
            stretches[query as usize] = (end, end + i64::from(len));
            end += i64::from(len);
        }
        let of = queries.of.par_iter().with_min_len(1024);
        let (start, stop) = of.map(|&query| stretches[query as usize]).unzip();
        Neighbors {
            donor_group: donors.of,
            start,
            stop,
            groups: self.groups,
            distances: self.distances,
        }
    }

    pub fn append(&mut self, parts: Vec<Self>) {
        for part in parts {
            self.lengths.extend(part.lengths);
            self.groups.extend(part.groups);
            self.distances.extend(part.distances);
        }
    }
}

fn collect(engine: &Engine, donors: &Groups) -> Result<Lists> {
    let mean_size = donors.of.len() / donors.sizes.len();
    let usual_len = engine.request.k.div_ceil(mean_size).min(engine.k);
    ensure_fits(engine.queries.len().saturating_mul(usual_len), ENTRY_BYTES)?;
    let sizes = (donors.sizes.len() < donors.of.len()).then_some(&donors.sizes[..]);
    let surplus = &AtomicUsize::new(0);
    let run = |task: &Task| {
        let lists = Lists::with_capacity(task.len() * BLOCK, usual_len);
        let mut collector = Collector { engine, sizes, usual_len, surplus, lists };
        engine.run(task, &mut collector).map(|()| collector.lists)
    };
    // Each wave is copied out while the next is searched, so the answer is never held twice.
    let mut all = Lists::with_capacity(engine.queries.len(), usual_len);
    let mut finished = Vec::new();
    for wave in engine.tasks().chunks(16 * rayon::current_num_threads()) {
        let search = || wave.par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>>>();
        finished = rayon::join(|| all.append(finished), search).1?;
    }
    all.append(finished);
    all.groups.shrink_to_fit();
    all.distances.shrink_to_fit();
    Ok(all)
}

struct Collector<'a> {
    engine: &'a Engine<'a>,
    /// The donors in each group, unless that is always one.
    sizes: Option<&'a [u32]>,
    usual_len: usize,
    /// Entries, over all threads, beyond those known in advance to fit.
    surplus: &'a AtomicUsize,
    lists: Lists,
}

/// Where sorted hits first cover `k` donors: the distance there, plus the tolerance.
pub fn covering_radius(hits: &[Hit], sizes: &[u32], k: usize, tolerance: f64) -> f64 {
    let mut covered = 0;
    let last = hits.iter().find(|hit| {
        covered += sizes[hit.label as usize] as usize;
        covered >= k
    });
    last.map_or(f64::INFINITY, |hit| hit.distance + tolerance)
}

impl Sink for Collector<'_> {
    fn accept(&mut self, query: u32, mut hits: &[Hit]) -> Result<()> {
        // The engine counts groups, so it finds more than enough when some hold several donors.
        if let Some(sizes) = self.sizes {
            let radius = covering_radius(hits, sizes, self.engine.request.k, self.engine.tolerance);
            hits = &hits[..hits.partition_point(|hit| hit.distance <= radius)];
        }
        self.lists.push(query, hits, self.usual_len, self.surplus)
    }
}
