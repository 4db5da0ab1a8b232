//! Arrays in and out of the kernels behind optimal matching.

use cfmatch_core::optimal::{self as core, Side, Terms};
use cfmatch_core::points::Points;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::runtime::{run, to_python};

type SideArrays<'py> =
    (PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i64>);

pub fn register(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(match_on_line, m)?)?;
    m.add_function(wrap_pyfunction!(best_offers, m)?)
}

fn points<'a>(table: &'a PyReadonlyArray2<f64>) -> PyResult<Points<'a>> {
    Points::new("units", table.as_slice()?, table.shape()[1]).map_err(to_python)
}

fn side<'a>((table, money, limits): &'a SideArrays) -> PyResult<Side<'a>> {
    Ok(Side { points: points(table)?, money: money.as_slice()?, limits: limits.as_slice()? })
}

#[pyfunction]
fn match_on_line<'py>(
    units: PyReadonlyArray2<'py, f64>,
    is_query: PyReadonlyArray1<'py, bool>,
    widths: Vec<f64>,
    k: usize,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, units, is_query) = (units.py(), points(&units)?, is_query.as_slice()?);
    let pairs =
        run(py, Some(1), |cancel| core::match_on_line(units, is_query, &widths, k, cancel))?;
    let (queries, donors): (Vec<_>, Vec<_>) =
        pairs.into_iter().map(|(query, donor)| (query as i64, donor as i64)).unzip();
    (queries.into_pyarray(py), donors.into_pyarray(py)).into_pyobject(py)
}

#[pyfunction]
fn best_offers<'py>(
    buyers: SideArrays<'py>,
    sellers: SideArrays<'py>,
    metric: &str,
    widths: Vec<f64>,
    scale: f64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let (py, buyers, sellers) = (buyers.0.py(), side(&buyers)?, side(&sellers)?);
    let offers = run(py, threads, |cancel| {
        let terms = Terms { norm: metric.parse()?, widths: &widths, scale };
        core::best_offers(&buyers, &sellers, &terms, cancel)
    })?;
    (
        offers.buyers.into_pyarray(py),
        offers.sellers.into_pyarray(py),
        offers.distances.into_pyarray(py),
    )
        .into_pyobject(py)
}
