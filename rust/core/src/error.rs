//! Every way in which a kernel can decline to answer.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A bad argument. The text says what to change.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "`{name}` holds {value} in row {row}, column {column}. \
         Drop or fill the values that are not finite."
    )]
    NotFinite { name: &'static str, value: f64, row: usize, column: usize },
    #[error("Distances between these points overflow float64. Rescale the columns or the weights.")]
    Overflow,
    #[error(
        "The answer needs {:.1} GB or more, which does not fit in memory. \
         Ask for fewer neighbours, or search fewer rows at a time.",
        *bytes as f64 / 1e9
    )]
    OutOfMemory { bytes: usize },
    #[error("Interrupted.")]
    Cancelled,
}

/// Gives `Error::Invalid` with the message unless the condition holds.
pub fn require(condition: bool, message: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message())) }
}
