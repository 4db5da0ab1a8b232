//! The Python module `cfmatch._core`: conversions only, no computation.

#[cfg(target_os = "linux")]
mod huge_pages;
mod learning;
mod neighborhoods;
mod optimal;
mod runtime;
mod search;

use pyo3::prelude::*;

/// glibc keeps what each thread has freed, where a later, larger array cannot reuse it.
#[pyfunction]
fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it hands back only pages that no allocation uses.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[pymodule]
fn _core(m: &Bound<'_, PyModule>) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(release_freed_memory, m)?)?;
    learning::register(m)?;
    neighborhoods::register(m)?;
    optimal::register(m)?;
    search::register(m)?;
    Ok(())
}
