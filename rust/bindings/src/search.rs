//! Arrays in and out of the neighbour search.

use cfmatch_core::cancel::Cancel;
use cfmatch_core::error::Result;
use cfmatch_core::metric::Metric;
use cfmatch_core::points::Points;
use cfmatch_core::search::{self as core, Neighbors, Request, Rules, Side};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::runtime::{run, to_python};

/// Below this many coordinates, starting more threads costs more than they save.
const SMALL_INPUT: usize = 2048;

pub fn register(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(opposite_arm_knn, m)?)?;
    m.add_function(wrap_pyfunction!(search_eligible, m)?)?;
    m.add_function(wrap_pyfunction!(greedy, m)?)?;
    m.add_function(wrap_pyfunction!(search, m)?)
}

/// Coordinates, strata and caliper values.
type SideArrays<'py> =
    (PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, i64>, PyReadonlyArray2<'py, f64>);
/// The queries, the donors and the caliper widths.
type RuleArrays<'py> = (SideArrays<'py>, SideArrays<'py>, Vec<f64>);

fn side<'a>(name: &'static str, (points, strata, values): &'a SideArrays) -> PyResult<Side<'a>> {
    let points = Points::new(name, points.as_slice()?, points.shape()[1]).map_err(to_python)?;
    Ok(Side { points, strata: strata.as_slice()?, values: values.as_slice()? })
}

fn threads_for(values: usize, threads: Option<usize>) -> Option<usize> {
    if values < SMALL_INPUT { Some(threads.unwrap_or(1).min(1)) } else { threads }
}

#[pyfunction]
fn opposite_arm_knn<'py>(
    z: PyReadonlyArray2<'py, f64>,
    arm: PyReadonlyArray1<'py, bool>,
    k: usize,
    metric: &str,
    weights: Option<Vec<f64>>,
    slack: f64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, dim) = (z.py(), z.shape()[1]);
    let (z, arm) = (z.as_slice()?, arm.as_slice()?);
    let table = run(py, threads_for(z.len(), threads), |cancel| {
        let points = Points::new("z", z, dim)?;
        let metric = Metric::new(metric.parse()?, weights.as_deref(), dim)?;
        core::opposite_arm_knn(points, arm, &Request::new(k, metric, slack), cancel)
    })?;
    (table.indices.into_pyarray(py), table.distances.into_pyarray(py)).into_pyobject(py)
}

#[pyfunction]
fn search<'py>(
    queries: PyReadonlyArray2<'py, f64>,
    donors: PyReadonlyArray2<'py, f64>,
    k: usize,
    metric: &str,
    tolerance: f64,
    slack: f64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, query_dim, dim) = (queries.py(), queries.shape()[1], donors.shape()[1]);
    let (queries, donors) = (queries.as_slice()?, donors.as_slice()?);
    let found = run(py, threads_for(queries.len() + donors.len(), threads), |cancel| {
        let queries = Points::new("queries", queries, query_dim)?;
        let donors = Points::new("donors", donors, dim)?;
        let metric = Metric::new(metric.parse()?, None, dim)?;
        core::search(queries, donors, &Request::new(k, metric, slack), tolerance, cancel)
    })?;
    arrays(py, found)
}

#[pyfunction]
fn search_eligible<'py>(
    py: Python<'py>,
    rules: RuleArrays<'py>,
    k: usize,
    metric: &str,
    tolerance: f64,
    slack: f64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let found = run_under(&rules, metric, threads, |rules, metric, cancel| {
        core::search_eligible(rules, &Request::new(k, metric, slack), tolerance, cancel)
    })?;
    arrays(py, found)
}

#[pyfunction]
fn greedy<'py>(
    py: Python<'py>,
    rules: RuleArrays<'py>,
    k: usize,
    metric: &str,
    closest_first: bool,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let pairs = run_under(&rules, metric, threads, |rules, metric, cancel| {
        core::greedy(rules, &Request::new(k, metric, 0.0), closest_first, cancel)
    })?;
    let (query, donor, distance): (Vec<i64>, Vec<i64>, Vec<f64>) = pairs
        .iter()
        .map(|pair| (i64::from(pair.query), i64::from(pair.donor), pair.distance))
        .collect();
    (query.into_pyarray(py), donor.into_pyarray(py), distance.into_pyarray(py)).into_pyobject(py)
}

fn run_under<T: Send>(
    (queries, donors, widths): &RuleArrays,
    metric: &str,
    threads: Option<usize>,
    work: impl FnOnce(&Rules, Metric, &Cancel) -> Result<T> + Send,
) -> PyResult<T> {
    let (py, size) = (queries.0.py(), queries.0.len() + donors.0.len());
    let rules =
        Rules { queries: side("queries", queries)?, donors: side("donors", donors)?, widths };
    run(py, threads_for(size, threads), |cancel| {
        work(&rules, Metric::new(metric.parse()?, None, rules.donors.points.dim())?, cancel)
    })
}

fn arrays(py: Python<'_>, found: Neighbors) -> PyResult<Bound<'_, PyTuple>> {
    (
        found.donor_group.into_pyarray(py),
        found.start.into_pyarray(py),
        found.stop.into_pyarray(py),
        found.groups.into_pyarray(py),
        found.distances.into_pyarray(py),
    )
        .into_pyobject(py)
}
