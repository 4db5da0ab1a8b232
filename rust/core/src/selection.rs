//! Averaging a linear model over which of its candidate terms are present.
//!
//! Term `j` has the prior variance `v[j]`, in units of the noise; zero means absent. With the
//! coefficients and the noise integrated out, every move needs only the matrix
//! `M = T' (I + T diag(v) T')⁻¹ T` of the terms and the target, so no step touches the rows.

use fearless_simd::{Level, dispatch};

use crate::error::{Result, require};

/// A move this unlikely, on the log scale, is never drawn.
const NEGLIGIBLE: f64 = -14.0;

pub struct Prior<'a> {
    /// Each term's log odds of being present.
    pub log_odds: &'a [f64],
    /// The variances that a present term may have, all equally likely.
    pub variances: &'a [f64],
    /// The residual degrees of freedom.
    pub freedom: f64,
}

#[derive(Debug)]
pub struct Averages {
    pub coefficients: Vec<f64>,
    pub inclusion: Vec<f64>,
    /// The last state, from which a later call can go on.
    pub variances: Vec<f64>,
}

/// What the data say of one term while it is absent.
#[derive(Clone, Copy)]
struct Evidence {
    precision: f64,
    score: f64,
    residual: f64,
}

impl Prior<'_> {
    /// Appends the odds of the term at each variance, against its absence, as logarithms.
    #[inline(always)]
    fn weigh(&self, term: usize, evidence: Evidence, moves: &mut Vec<(usize, f64, f64)>) {
        let Evidence { precision, score, residual } = evidence;
        let explained = score * score / residual;
        let share = explained / precision;
        let ceiling = self.log_odds[term] + 0.5 * self.freedom * share / (1.0 - share).max(1e-12);
        if precision <= 1e-9 || ceiling < NEGLIGIBLE / 2.0 {
            return;
        }
        let base = self.log_odds[term] - (self.variances.len() as f64).ln();
        for &variance in self.variances {
            let widening = 1.0 + variance * precision;
            let left = (1.0 - variance * explained / widening).max(1e-12);
            moves.push((term, variance, base - 0.5 * (widening.ln() + self.freedom * left.ln())));
        }
    }
}

struct Chain {
    /// `M`, whose last row and column belong to the target.
    matrix: Vec<f64>,
    variances: Vec<f64>,
    pivot: Vec<f64>,
}

impl Chain {
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f64 {
        self.matrix[row * self.pivot.len() + column]
    }

    /// The factor of the rank-one update that gives `term` this variance.
    #[inline(always)]
    fn step(&self, term: usize, variance: f64) -> f64 {
        let change = variance - self.variances[term];
        change / (1.0 + change * self.at(term, term)).max(1e-14)
    }

    #[inline(always)]
    fn set(&mut self, term: usize, variance: f64) {
        if variance == self.variances[term] {
            return;
        }
        let (step, size) = (self.step(term, variance), self.pivot.len());
        self.pivot.copy_from_slice(&self.matrix[term * size..][..size]);
        for (row, &lead) in self.matrix.chunks_exact_mut(size).zip(&self.pivot) {
            let factor = step * lead;
            row.iter_mut().zip(&self.pivot).for_each(|(cell, pivot)| *cell -= factor * pivot);
        }
        self.variances[term] = variance;
    }

    /// The evidence on `term`, had `removed` been taken out by the update `step`.
    #[inline(always)]
    fn evidence(&self, term: usize, removed: usize, step: f64) -> Evidence {
        let target = self.variances.len();
        let (link, score) = (self.at(removed, term), self.at(removed, target));
        Evidence {
            precision: self.at(term, term) - step * link * link,
            score: self.at(target, term) - step * link * score,
            residual: (self.at(target, target) - step * score * score).max(1e-300),
        }
    }
}

/// SplitMix64, as a uniform number in [0, 1).
fn uniform(state: &mut u64) -> f64 {
    *state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (*state ^ (*state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((z ^ (z >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

/// Draws a move in proportion to its odds.
fn draw(moves: &mut [(usize, f64, f64)], state: &mut u64) -> (usize, f64) {
    let top = moves.iter().fold(f64::NEG_INFINITY, |top, entry| top.max(entry.2));
    let mut total = 0.0;
    for entry in moves.iter_mut() {
        total += if entry.2 - top > NEGLIGIBLE { (entry.2 - top).exp() } else { 0.0 };
        entry.2 = total;
    }
    let cut = uniform(state) * total;
    let chosen = moves.iter().find(|entry| entry.2 > cut).unwrap_or(&moves[0]);
    (chosen.0, chosen.1)
}

/// Gibbs sampling from the state `start`, averaged over the sweeps after the first `burn_in`.
///
/// `gram` holds the cross-products of the terms, with the target as the last row and column.
pub fn average_models(
    gram: &[f64],
    prior: &Prior,
    start: &[f64],
    (burn_in, sweeps): (usize, usize),
    mut seed: u64,
) -> Result<Averages> {
    let terms = start.len();
    require(
        gram.len() == (terms + 1).pow(2) && prior.log_odds.len() == terms && sweeps > 0,
        || "Give one row of `gram` per term and one for the target, and at least one sweep.".into(),
    )?;
    let mut chain =
        Chain { matrix: gram.to_vec(), variances: vec![0.0; terms], pivot: vec![0.0; terms + 1] };
    let (mut coefficients, mut inclusion) = (vec![0.0; terms], vec![0.0; terms]);
    let (mut moves, mut present) = (Vec::new(), Vec::new());
    dispatch!(Level::new(), _simd => {
        for (term, &variance) in start.iter().enumerate() {
            chain.set(term, variance);
        }
        for sweep in 0..burn_in + sweeps {
            // Each term comes or goes, given the others.
            for term in 0..terms {
                moves.clear();
                moves.push((term, 0.0, 0.0));
                let step = chain.step(term, 0.0);
                prior.weigh(term, chain.evidence(term, term, step), &mut moves);
                chain.set(term, draw(&mut moves, &mut seed).1);
            }
            // A present term may give its place to an absent one, so near twins can trade.
            present.clear();
            present.extend((0..terms).filter(|&term| chain.variances[term] > 0.0));
            for _ in 0..present.len() {
                let slot = (uniform(&mut seed) * present.len() as f64) as usize;
                let (old, step) = (present[slot], chain.step(present[slot], 0.0));
                moves.clear();
                for term in 0..terms {
                    if term == old || chain.variances[term] == 0.0 {
                        prior.weigh(term, chain.evidence(term, old, step), &mut moves);
                    }
                }
                if moves.is_empty() {
                    continue;
                }
                let (new, variance) = draw(&mut moves, &mut seed);
                chain.set(new, variance);
                if new != old {
                    chain.set(old, 0.0);
                    present[slot] = new;
                }
            }
            if sweep >= burn_in {
                for &term in &present {
                    coefficients[term] += chain.variances[term] * chain.at(terms, term) / sweeps as f64;
                    inclusion[term] += 1.0 / sweeps as f64;
                }
            }
        }
    });
    Ok(Averages { coefficients, inclusion, variances: chain.variances })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With two terms and one variance, the posterior over the four models has a closed form.
    #[test]
    fn the_sampler_agrees_with_enumeration() {
        let (a, c, b, ay, by, yy) = (20.0, 14.0, 25.0, 9.0, 10.0, 30.0);
        let gram = [a, c, ay, c, b, by, ay, by, yy];
        let prior = Prior { log_odds: &[-1.0, 0.3], variances: &[0.5], freedom: 19.0 };
        let (mut total, mut inclusion, mut mean) = (0.0, [0.0; 2], [0.0; 2]);
        for [u, v] in [[0.0, 0.0], [0.5, 0.0], [0.0, 0.5], [0.5, 0.5]] {
            let determinant: f64 = (1.0 + u * a) * (1.0 + v * b) - u * v * c * c;
            let beta = [
                u * ((1.0 + v * b) * ay - v * c * by) / determinant,
                v * ((1.0 + u * a) * by - u * c * ay) / determinant,
            ];
            let residual: f64 = yy - beta[0] * ay - beta[1] * by;
            let odds = f64::exp(-2.0 * u + 0.6 * v) / determinant.sqrt() / residual.powf(9.5);
            total += odds;
            for (term, variance) in [u, v].into_iter().enumerate() {
                inclusion[term] += odds * 2.0 * variance;
                mean[term] += odds * beta[term];
            }
        }
        let found = average_models(&gram, &prior, &[0.0; 2], (10, 100_000), 1).unwrap();
        for term in 0..2 {
            assert!((found.inclusion[term] - inclusion[term] / total).abs() < 0.01);
            assert!((found.coefficients[term] - mean[term] / total).abs() < 0.005);
        }
    }
}
