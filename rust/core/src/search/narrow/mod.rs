//! The search in few dimensions, with a query in each lane.
//!
//! There the queries of a block share nearly all their neighbours. `filter` finds a
//! `shortlist` in f32, and `confirm` measures it in f64. A list stands if every donor left out
//! is provably farther; otherwise that query is searched again exactly.

mod confirm;
mod filter;
mod shortlist;

use fearless_simd::prelude::*;

use super::engine::{Engine, Sink, Task};
use super::exact::Exact;
use super::lanes::OCTET;
use crate::error::Result;
use confirm::Confirmed;
use filter::Filter;

/// From this k on, distances crowd the k-th enough to repay a spare candidate.
const CROWDED_K: usize = 16;

pub const MAX_DIM: usize = 4;

pub fn run<S: Simd, const SQUARED: bool>(
    simd: S,
    engine: &Engine,
    task: Task,
    sink: &mut dyn Sink,
) -> Result<()> {
    match engine.donors.dim() {
        1 => run_in::<S, SQUARED, 1>(simd, engine, task, sink),
        2 => run_in::<S, SQUARED, 2>(simd, engine, task, sink),
        3 => run_in::<S, SQUARED, 3>(simd, engine, task, sink),
        MAX_DIM => run_in::<S, SQUARED, MAX_DIM>(simd, engine, task, sink),
        _ => unreachable!("the engine sends more columns to the wide search"),
    }
}

fn run_in<S: Simd, const SQUARED: bool, const DIM: usize>(
    simd: S,
    engine: &Engine,
    task: Task,
    sink: &mut dyn Sink,
) -> Result<()> {
    simd.vectorize(
        #[inline(always)]
        || search_blocks::<S, SQUARED, DIM>(simd, engine, task, sink),
    )
}

#[inline(always)]
fn search_blocks<S: Simd, const SQUARED: bool, const DIM: usize>(
    simd: S,
    engine: &Engine,
    task: Task,
    sink: &mut dyn Sink,
) -> Result<()> {
    let k = engine.k;
    let candidates = k + usize::from(k >= CROWDED_K);
    let mut filter = Filter::<S, SQUARED, DIM>::new(simd, engine, candidates + 1);
    let mut confirmed = Confirmed::new(candidates.min(engine.donors.len()));
    let (mut exact, mut waiting) = (Exact::<SQUARED>::new(engine), Vec::new());
    for block in task {
        let positions = engine.begin_block(block, sink)?;
        filter.run(positions.clone(), &mut waiting);
        confirmed.measure::<S, SQUARED, DIM>(simd, engine, positions.start, &filter.shortlist);
        let floors = filter.floors();
        for (lane, position) in positions.enumerate() {
            let hits = confirmed.sorted(lane);
            let radius = hits[k - 1].distance + engine.tolerance;
            if floors[lane / OCTET][lane % OCTET] + engine.request.slack > radius {
                let ties = hits[k..].iter().filter(|hit| hit.distance <= radius).count();
                sink.accept(engine.queries.label(position), &hits[..k + ties])?;
            } else {
                exact.answer(simd, position, radius, sink)?;
            }
        }
    }
    Ok(())
}
