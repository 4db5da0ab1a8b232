//! Finds the pairs that would improve a matching, given its dual prices.

use rayon::prelude::*;

use crate::cancel::Cancel;
use crate::error::{Result, require};
use crate::metric::Norm;
use crate::points::Points;

use super::priced::PricedTree;

/// Buyers search in this many turns, whatever the number of threads.
const TURNS: usize = 128;
/// An offer, with the copies of it that the flow solver will make.
const BYTES_PER_OFFER: usize = 400;

/// A point holds coordinates, then one value for each of `widths`.
/// A pair costs its distance times `scale`, rounded down.
pub struct Terms<'a> {
    pub norm: Norm,
    pub widths: &'a [f64],
    pub scale: f64,
}

impl Terms<'_> {
    pub(super) fn coordinates(&self, dim: usize) -> usize {
        dim - self.widths.len()
    }
}

/// Points, each with a budget (buyers) or a price (sellers), and a limit on its offers.
pub struct Side<'a> {
    pub points: Points<'a>,
    pub money: &'a [i64],
    pub limits: &'a [i64],
}

#[derive(Default)]
pub struct Offers {
    pub buyers: Vec<i64>,
    pub sellers: Vec<i64>,
    pub distances: Vec<f64>,
}

/// For each buyer, the cheapest eligible sellers whose cost plus price is below its budget.
///
/// A seller who has reached its limit is left out of later turns, or all buyers would be offered
/// the same few. There is no offer only if no such pair exists.
pub fn best_offers(
    buyers: &Side,
    sellers: &Side,
    terms: &Terms,
    cancel: &Cancel,
) -> Result<Offers> {
    for side in [buyers, sellers] {
        let (count, dim) = (side.points.len(), side.points.dim());
        let shaped = dim == buyers.points.dim() && dim > terms.widths.len();
        require(shaped && side.money.len() == count && side.limits.len() == count, || {
            "Each point needs coordinates, a value for each width, a price and a limit.".into()
        })?;
    }
    super::ensure_room(buyers.limits.iter().sum::<i64>() as usize, BYTES_PER_OFFER)?;
    let mut tree = PricedTree::new(sellers.points, sellers.money, terms, cancel)?;
    let (mut offers, mut left) = (Offers::default(), sellers.limits.to_vec());
    for turn in 0..TURNS {
        let waiting = (turn..buyers.points.len()).into_par_iter().step_by(TURNS);
        let search = |buyer: usize| {
            cancel.check()?;
            let (budget, count) = (buyers.money[buyer], buyers.limits[buyer] as usize);
            Ok((buyer, tree.cheapest(buyers.points.row(buyer), budget, count)))
        };
        for (buyer, found) in waiting.with_min_len(16).map(search).collect::<Result<Vec<_>>>()? {
            for (_, seller, distance) in found {
                offers.buyers.push(buyer as i64);
                offers.sellers.push(seller as i64);
                offers.distances.push(f64::from_bits(distance));
                left[seller] -= 1;
                if left[seller] == 0 {
                    tree.withdraw(seller);
                }
            }
        }
    }
    Ok(offers)
}
