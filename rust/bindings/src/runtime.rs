//! Runs a kernel off the interpreter: on its own threads, and open to Ctrl-C.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::available_parallelism;
use std::time::Duration;

use cfmatch_core::cancel::Cancel;
use cfmatch_core::error::{Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

pyo3::import_exception!(cfmatch.errors, CfmatchError);
pyo3::import_exception!(cfmatch.errors, InputError);

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `work` without the GIL, on at most `threads` threads (`None`: all cores).
///
/// The pool lasts for this call only, because a lasting one would hang a forked child.
/// A panic in `work` reaches Python as a `CfmatchError`.
pub fn run<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    work: impl FnOnce(&Cancel) -> Result<T> + Send,
) -> PyResult<T> {
    let pool = fresh_pool(threads)?;
    let cancel = &Cancel::default();
    let outcome = detached(py, || {
        pool.in_place_scope(|scope| {
            let (sender, receiver) = channel();
            // Nobody listens after an interrupt, so the send may fail.
            scope.spawn(move |_| drop(sender.send(work(cancel))));
            wait(&receiver).inspect_err(|_| cancel.request())
        })
    });
    outcome??.map_err(to_python)
}

/// Runs `work` on this thread, without the GIL.
///
/// PyO3's own exception for a panic escapes `except Exception`, and so would end most programs.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        CfmatchError::new_err(format!("cfmatch's core failed ({cause}). This is a bug: report it."))
    })
}

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        _ => InputError::new_err(error.to_string()),
    }
}

fn fresh_pool(threads: Option<usize>) -> PyResult<ThreadPool> {
    // Counting cores reads several files, which would dominate a small call.
    static CORES: OnceLock<usize> = OnceLock::new();
    let cores = *CORES.get_or_init(|| available_parallelism().map_or(1, NonZero::get));
    if threads == Some(0) {
        return Err(InputError::new_err("`threads` is 0. Use 1 or more, or None for all cores."));
    }
    let builder = ThreadPoolBuilder::new().num_threads(threads.map_or(cores, |n| n.min(cores)));
    builder.build().map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

/// Python runs signal handlers on the calling thread only, so that thread stays free for them.
fn wait<T>(receiver: &Receiver<T>) -> PyResult<T> {
    loop {
        match receiver.recv_timeout(SIGNAL_INTERVAL) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())?,
            // The scope raises the worker's panic in place of this error.
            Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("panic")),
        }
    }
}
