//! The search in many dimensions, with a donor in each lane.
//!
//! There a leaf of donors matters to only a few queries of a block, and only those scan it.
//! `filter` keeps every donor that rounding to f32 leaves in doubt, and f64 then decides.

mod candidates;
mod filter;
mod placed;

use fearless_simd::{f64x8, prelude::*};

use super::engine::{Engine, Sink, Task};
use super::exact::Exact;
use super::lanes::{OCTET, add_exact, load, root};
use super::{Hit, sort_nearly_sorted};
use crate::error::Result;
use filter::Filter;
pub use placed::Placed;

#[inline(always)]
pub fn run<S: Simd, const SQUARED: bool>(
    simd: S,
    engine: &Engine,
    donors: &Placed,
    task: Task,
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut filter = Filter::<S, SQUARED>::new(simd, engine, donors);
    let mut exact = Exact::<SQUARED>::new(engine);
    let (mut waiting, mut candidates, mut hits) = (Vec::new(), Vec::new(), Vec::new());
    for block in task {
        let positions = engine.begin_block(block, sink)?;
        filter.run(positions.clone(), &mut waiting);
        for (lane, position) in positions.enumerate() {
            if !filter.list(lane, &mut candidates) {
                exact.answer(simd, position, f64::INFINITY, sink)?;
                continue;
            }
            measure::<S, SQUARED>(simd, engine, position, &candidates, &mut hits);
            sort_nearly_sorted(&mut hits);
            let radius = hits[engine.k - 1].distance + engine.tolerance;
            let ties = hits[engine.k..].iter().take_while(|hit| hit.distance <= radius).count();
            sink.accept(engine.queries.label(position), &hits[..engine.k + ties])?;
        }
    }
    Ok(())
}

/// The exact distances from one query to some donors, all given by position.
#[inline(always)]
fn measure<S: Simd, const SQUARED: bool>(
    simd: S,
    engine: &Engine,
    query: usize,
    donors: &[u32],
    hits: &mut Vec<Hit>,
) {
    hits.clear();
    for some in donors.chunks(OCTET) {
        let padded: [usize; OCTET] =
            std::array::from_fn(|lane| some[lane.min(some.len() - 1)] as usize);
        let mut power = f64x8::splat(simd, 0.0);
        for (axis, &weight) in engine.request.metric.weights().iter().enumerate() {
            let (column, mut values) = (engine.donors.column(axis), [0.0; OCTET]);
            for (value, donor) in values.iter_mut().zip(padded) {
                *value = column[donor];
            }
            power = add_exact::<S, SQUARED>(
                power,
                load(simd, &values, 0) - engine.queries.column(axis)[query],
                weight,
            );
        }
        let distances = root::<S, _, SQUARED>(power).to_array();
        hits.extend(some.iter().zip(distances).map(|(&donor, distance)| Hit {
            distance,
            label: engine.donors.label(donor as usize),
        }));
    }
}
