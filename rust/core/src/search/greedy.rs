//! Matching without replacement, in rounds that give each query one more donor.

use rayon::prelude::*;

use super::opposite::{Table, opposite_arm_knn};
use super::rules::{Part, Rules};
use super::tree::{Stock, Waiting};
use super::{Hit, Request, narrow};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::points::Points;

/// How many neighbours of each point the block search lists in advance.
const LISTED: usize = 8;
const MIN_LISTED_POINTS: usize = 256;
/// If one side is this many times the other, most of its lists would go unread.
const MAX_LISTED_RATIO: usize = 8;

const QUERIES: usize = 0;
const DONORS: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub query: u32,
    pub donor: u32,
    pub distance: f64,
}

/// Pairs by query, and then nearest first.
///
/// In each of `k` rounds the queries choose in turn or, with `closest_first`, the closest pair
/// left goes next. Ties go to the lowest query, then the lowest donor.
pub fn greedy(
    rules: &Rules,
    request: &Request,
    closest_first: bool,
    cancel: &Cancel,
) -> Result<Vec<Pair>> {
    let strata = rules.each_stratum(request, cancel, |queries, donors| {
        let mut pairs = Vec::new();
        if queries.rows.is_empty() {
            return Ok(pairs);
        }
        let stock = |part: &Part, rows: &[u32]| {
            Stock::new(part.points, rows, rules.widths, request, cancel)
        };
        let (mut seeking, mut free) = (queries.places(), stock(&donors, &donors.places())?);
        let mut finder =
            Finder::new([queries.points, donors.points], rules.widths, request, cancel)?;
        for _ in 0..request.k {
            let before = pairs.len();
            if closest_first {
                let mut seeking = stock(&queries, &seeking)?;
                closest_round(&mut finder, [&mut seeking, &mut free], &mut pairs)?;
            } else {
                ordered_round(&mut finder, &seeking, &mut free, &mut pairs)?;
            }
            // A query that found nobody in this round would find nobody in the next.
            seeking = pairs[before..].iter().map(|pair| pair.query).collect();
            if seeking.is_empty() {
                break;
            }
        }
        for pair in &mut pairs {
            pair.query = queries.rows[pair.query as usize];
            pair.donor = donors.rows[pair.donor as usize];
        }
        Ok(pairs)
    })?;
    let mut pairs = strata.concat();
    // Stable, and a later round never finds a nearer donor.
    pairs.par_sort_by_key(|pair| pair.query);
    Ok(pairs)
}

fn ordered_round(
    finder: &mut Finder,
    seeking: &[u32],
    free: &mut Stock,
    pairs: &mut Vec<Pair>,
) -> Result<()> {
    for &query in seeking {
        if let Some(hit) = finder.nearest(QUERIES, query, free, None)? {
            free.take(hit.label);
            pairs.push(Pair { query, donor: hit.label, distance: hit.distance });
        }
    }
    Ok(())
}

/// Two points that are each other's nearest end up paired, whatever else is paired before them.
/// A chain of nearest neighbours ends in two such, and the rest of the chain stays valid once
/// they leave. So a pair costs about three searches, however many queries want the same donor.
fn closest_round(
    finder: &mut Finder,
    stocks: [&mut Stock; 2],
    pairs: &mut Vec<Pair>,
) -> Result<()> {
    // Queries and donors by turns, each with its distance from the one before.
    let mut chain = Vec::new();
    for first in stocks[QUERIES].labels() {
        while stocks[QUERIES].holds(first) {
            if chain.is_empty() {
                chain.push(Hit { distance: 0.0, label: first });
            }
            let (side, last) = ((chain.len() - 1) % 2, chain[chain.len() - 1]);
            let before = chain.iter().nth_back(1).map(|before| Hit { label: before.label, ..last });
            match finder.nearest(side, last.label, stocks[1 - side], before)? {
                Some(hit) if before.is_some_and(|before| before.label == hit.label) => {
                    let [query, donor] = if side == QUERIES {
                        [last.label, hit.label]
                    } else {
                        [hit.label, last.label]
                    };
                    stocks[QUERIES].take(query);
                    stocks[DONORS].take(donor);
                    pairs.push(Pair { query, donor, distance: hit.distance });
                    chain.truncate(chain.len() - 2);
                }
                Some(hit) => chain.push(hit),
                None => {
                    stocks[QUERIES].take(first);
                    chain.clear();
                }
            }
        }
    }
    Ok(())
}

struct Finder<'a> {
    sides: [Points<'a>; 2],
    widths: &'a [f64],
    /// Neighbours without regard to calipers, for the queries and then the donors.
    lists: Option<Table>,
    waiting: Waiting,
    cancel: &'a Cancel,
}

impl<'a> Finder<'a> {
    fn new(
        sides: [Points<'a>; 2],
        widths: &'a [f64],
        request: &Request,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let (dim, [queries, donors]) =
            (request.metric.weights().len(), sides.map(|side| side.len()));
        let enough = MIN_LISTED_POINTS.max(queries.max(donors) / MAX_LISTED_RATIO);
        let mut lists = None;
        if dim > narrow::MAX_DIM && queries.min(donors) >= enough {
            let rows = sides.iter().flat_map(|side| side.values().chunks(side.dim()));
            let z: Vec<f64> = rows.flat_map(|row| &row[..dim]).copied().collect();
            let arm: Vec<bool> = (0..queries + donors).map(|row| row < queries).collect();
            let request = Request { k: LISTED, slack: 0.0, ..request.clone() };
            lists = Some(opposite_arm_knn(Points::new("z", &z, dim)?, &arm, &request, cancel)?);
        }
        Ok(Self { sides, widths, lists, waiting: Vec::new(), cancel })
    }

    /// The nearest eligible point of `others`, of which `known` is one.
    fn nearest(
        &mut self,
        side: usize,
        row: u32,
        others: &Stock,
        known: Option<Hit>,
    ) -> Result<Option<Hit>> {
        self.cancel.check()?;
        let (point, mut best) = (self.sides[side].row(row as usize), known);
        if let Some(lists) = &self.lists {
            let offsets = [0, self.sides[QUERIES].len()];
            let first = (offsets[side] + row as usize) * LISTED;
            for at in first..first + LISTED {
                let label = lists.indices[at] as usize - offsets[1 - side];
                let values = point.iter().zip(self.sides[1 - side].row(label)).rev();
                let mut calipers = values.zip(self.widths.iter().rev());
                if others.holds(label as u32)
                    && calipers.all(|((a, b), &width)| (a - b).abs() <= width)
                {
                    return Ok(Some(Hit { distance: lists.distances[at], label: label as u32 }));
                }
            }
        }
        let limit = known.unwrap_or(Hit::beyond(f64::INFINITY));
        others.visit(point, limit, &mut self.waiting, |hit| *best.insert(hit));
        Ok(best)
    }
}
