//! The parts of an optimal matching that a general flow solver cannot do quickly.

mod line;
mod offers;
mod priced;

pub use line::match_on_line;
pub use offers::{Offers, Side, Terms, best_offers};

use crate::error::{Error, Result};
use crate::memory::ensure_fits;

fn ensure_room(count: usize, item_bytes: usize) -> Result<()> {
    ensure_fits(count, item_bytes).map_err(|_| {
        Error::Invalid(format!(
            "Optimal matching needs about {:.1} GB here, which does not fit in memory. \
             Use a smaller k, match each stratum on its own, or use method='nearest'.",
            count as f64 * item_bytes as f64 / 1e9
        ))
    })
}
