//! Arrays in and out of the kernels that work on found neighbours.

use cfmatch_core::metric::{Metric, Norm};
use cfmatch_core::points::Points;
use cfmatch_core::regret::distances_to;
use cfmatch_core::stretches::{Risk, Stretches};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::runtime::run;

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;

pub fn register(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(gather, m)?)?;
    m.add_function(wrap_pyfunction!(scatter, m)?)?;
    m.add_function(wrap_pyfunction!(shorten, m)?)?;
    m.add_function(wrap_pyfunction!(counterfactual_distance, m)?)
}

#[derive(FromPyObject)]
struct Lists<'py> {
    start: PyReadonlyArray1<'py, i64>,
    stop: PyReadonlyArray1<'py, i64>,
    groups: PyReadonlyArray1<'py, u32>,
    distances: PyReadonlyArray1<'py, f64>,
    threads: Option<usize>,
}

impl Lists<'_> {
    fn borrow(&self) -> PyResult<Stretches<'_>> {
        Ok(Stretches {
            start: self.start.as_slice()?,
            stop: self.stop.as_slice()?,
            groups: self.groups.as_slice()?,
            distances: self.distances.as_slice()?,
        })
    }
}

#[pyfunction]
fn gather<'py>(
    lists: Lists<'py>,
    values: PyReadonlyArray1<'py, f64>,
    times_distance: bool,
) -> PyResult<Vector<'py>> {
    let (py, stretches, values) = (values.py(), lists.borrow()?, values.as_slice()?);
    Ok(run(py, lists.threads, |_| Ok(stretches.gather(values, times_distance)))?.into_pyarray(py))
}

#[pyfunction]
fn scatter<'py>(
    lists: Lists<'py>,
    values: PyReadonlyArray1<'py, f64>,
    group_count: usize,
) -> PyResult<Vector<'py>> {
    let (py, stretches, values) = (values.py(), lists.borrow()?, values.as_slice()?);
    Ok(run(py, Some(1), |cancel| stretches.scatter(values, group_count, cancel))?.into_pyarray(py))
}

#[pyfunction]
fn shorten<'py>(
    lists: Lists<'py>,
    donors: PyReadonlyArray2<'py, f64>,
    queries: PyReadonlyArray2<'py, f64>,
    slope: f64,
    offset: f64,
    tolerance: f64,
) -> PyResult<(Vector<'py, i64>, Vector<'py>)> {
    let (py, stretches) = (donors.py(), lists.borrow()?);
    let (donors, queries) = (donors.as_slice()?.as_chunks().0, queries.as_slice()?.as_chunks().0);
    let risk = Risk { slope, offset, tolerance };
    let (stop, error) = run(py, lists.threads, |_| stretches.shorten(donors, queries, risk))?;
    Ok((stop.into_pyarray(py), error.into_pyarray(py)))
}

#[pyfunction]
fn counterfactual_distance<'py>(
    surfaces: PyReadonlyArray2<'py, f64>,
    weights: Vec<f64>,
    indices: PyReadonlyArray2<'py, i64>,
) -> PyResult<Vector<'py>> {
    let (py, dim, k) = (surfaces.py(), surfaces.shape()[1], indices.shape()[1]);
    let (surfaces, indices) = (surfaces.as_slice()?, indices.as_slice()?);
    let distances = run(py, None, |_| {
        let metric = Metric::new(Norm::L1, Some(&weights), dim)?;
        distances_to(Points::new("mu", surfaces, dim)?, &metric, indices, k)
    })?;
    Ok(distances.into_pyarray(py))
}
