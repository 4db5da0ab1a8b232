//! Arrays in and out of the neighbour search.

use cfmatch_core::metric::Metric;
use cfmatch_core::points::Points;
use cfmatch_core::search::{self as core, Request};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::runtime::run;

/// Below this many coordinates, starting more threads costs more than they save.
const SMALL_INPUT: usize = 2048;

pub fn register(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(opposite_arm_knn, m)?)?;
    m.add_function(wrap_pyfunction!(search, m)?)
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
    (
        found.donor_group.into_pyarray(py),
        found.start.into_pyarray(py),
        found.stop.into_pyarray(py),
        found.groups.into_pyarray(py),
        found.distances.into_pyarray(py),
    )
        .into_pyobject(py)
}
