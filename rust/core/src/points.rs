//! A borrowed table of coordinates.

use crate::error::{Error, Result, require};

/// Row numbers are held as `u32`, with room left for padding and markers.
pub const MAX_ROWS: usize = 1 << 31;

/// Finite coordinates, row after row.
#[derive(Debug, Clone, Copy)]
pub struct Points<'a> {
    values: &'a [f64],
    dim: usize,
}

impl<'a> Points<'a> {
    /// `name` is what error messages call the table.
    pub fn new(name: &'static str, values: &'a [f64], dim: usize) -> Result<Self> {
        require(dim > 0 && values.len().is_multiple_of(dim), || {
            format!("`{name}` must have at least one column, and rows of equal length.")
        })?;
        require(values.len() / dim <= MAX_ROWS, || {
            format!("`{name}` has more than {MAX_ROWS} rows. Search fewer at a time.")
        })?;
        // The first pass has no early exit, so it vectorises.
        let all_finite = values.iter().fold(true, |so_far, value| so_far & value.is_finite());
        if !all_finite && let Some(at) = values.iter().position(|value| !value.is_finite()) {
            return Err(Error::NotFinite {
                name,
                value: values[at],
                row: at / dim,
                column: at % dim,
            });
        }
        Ok(Self { values, dim })
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.dim
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn values(&self) -> &'a [f64] {
        self.values
    }

    #[inline]
    pub fn row(&self, index: usize) -> &'a [f64] {
        &self.values[index * self.dim..][..self.dim]
    }
}
