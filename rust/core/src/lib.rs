//! The numerical kernels of cfmatch. Nothing here knows of Python.

pub mod cancel;
mod elementary;
pub mod error;
pub mod memory;
pub mod metric;
pub mod optimal;
pub mod points;
pub mod regret;
pub mod search;
pub mod selection;
pub mod stretches;
pub mod terms;
