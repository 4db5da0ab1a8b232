//! The Python module `cfmatch._core`: conversions only, no computation.

#[cfg(target_os = "linux")]
mod huge_pages;
mod learning;
mod neighborhoods;
mod optimal;
mod runtime;
mod search;

use pyo3::prelude::*;

#[pymodule]
fn _core(m: &Bound<'_, PyModule>) -> PyResult<()> {
    learning::register(m)?;
    neighborhoods::register(m)?;
    optimal::register(m)?;
    search::register(m)?;
    Ok(())
}
