//! Arrays in and out of the learners' hot loops.

use cfmatch_core::selection::{self, Prior};
use cfmatch_core::terms;
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::runtime::{detached, to_python};

pub fn register(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(evaluate_terms, m)?)?;
    m.add_function(wrap_pyfunction!(predict_terms, m)?)?;
    m.add_function(wrap_pyfunction!(average_models, m)?)
}

/// Takes milliseconds on the thread of its own fit, so it needs no pool and no interrupt.
#[pyfunction]
fn average_models<'py>(
    gram: PyReadonlyArray2<'py, f64>,
    log_odds: PyReadonlyArray1<'py, f64>,
    variances: Vec<f64>,
    freedom: f64,
    start: PyReadonlyArray1<'py, f64>,
    sweeps: (usize, usize),
    seed: u64,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, gram, start) = (gram.py(), gram.as_slice()?, start.as_slice()?);
    let prior = Prior { log_odds: log_odds.as_slice()?, variances: &variances, freedom };
    let found = detached(py, || selection::average_models(gram, &prior, start, sweeps, seed))?
        .map_err(to_python)?;
    (
        found.coefficients.into_pyarray(py),
        found.inclusion.into_pyarray(py),
        found.variances.into_pyarray(py),
    )
        .into_pyobject(py)
}

#[pyfunction]
fn evaluate_terms<'py>(
    columns: PyReadonlyArray2<'py, f64>,
    factors: PyReadonlyArray3<'py, f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, shape) = (columns.py(), [factors.shape()[0], columns.shape()[1]]);
    let (columns, factors) = (columns.as_slice()?, factors.as_slice()?.as_chunks().0.as_chunks().0);
    let table = detached(py, || terms::evaluate(columns, shape[1], factors))?.map_err(to_python)?;
    table.into_pyarray(py).reshape(shape)
}

#[pyfunction]
fn predict_terms<'py>(
    x: PyReadonlyArray2<'py, f64>,
    factors: PyReadonlyArray3<'py, f64>,
    coefficients: PyReadonlyArray2<'py, f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, rows, width) = (x.py(), x.shape()[0], x.shape()[1]);
    let (x, factors) = (x.as_slice()?, factors.as_slice()?.as_chunks().0.as_chunks().0);
    let coefficients = coefficients.as_slice()?.as_chunks().0;
    let sums =
        detached(py, || terms::predict(x, width, factors, coefficients))?.map_err(to_python)?;
    sums.into_pyarray(py).reshape([rows, 2])
}
