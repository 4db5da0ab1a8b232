//! The Python module `cfmatch._core`: conversions only, no computation.

mod neighborhoods;
mod runtime;
mod search;

use pyo3::prelude::*;

#[pymodule]
fn _core(m: &Bound<'_, PyModule>) -> PyResult<()> {
    neighborhoods::register(m)?;
    search::register(m)?;
    Ok(())
}
