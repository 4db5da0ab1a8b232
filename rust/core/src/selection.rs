//! Averaging a linear model over which of its candidate terms are present.
//!
//! Term `j` has the prior variance `v[j]`, in units of the noise; zero means absent. With the
//! coefficients and the noise integrated out, every move needs only the matrix
//! `M = T' (I + T diag(v) T')⁻¹ T` of the terms and the target, so no step touches the rows.

use fearless_simd::{Level, dispatch};

use crate::elementary::{exp, ln};
use crate::error::{Result, require};

/// A move this unlikely, on the log scale, is never drawn.
const NEGLIGIBLE: f64 = -14.0;
/// Updates that may wait, which bounds the memory of a long run.
const LONGEST_LOG: usize = 4096;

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
    /// Offers the term at each variance, unless the evidence rules it out.
    #[inline(always)]
    fn weigh(&self, term: usize, evidence: Evidence, moves: &mut Moves) {
        let Evidence { precision, score, residual } = evidence;
        let explained = score * score / residual;
        let share = explained / precision;
        let ceiling = self.log_odds[term] + 0.5 * self.freedom * share / (1.0 - share).max(1e-12);
        if precision <= 1e-9 || ceiling < NEGLIGIBLE / 2.0 {
            return;
        }
        moves.offers.push((term, precision, explained));
    }
}

/// The terms among which one draw chooses, with room for the odds of each at each variance.
#[derive(Default)]
struct Moves {
    /// The term, its precision, and the share of the residual that it explains times that.
    offers: Vec<(usize, f64, f64)>,
    odds: Vec<f64>,
    widenings: Vec<f64>,
    explained: Vec<f64>,
}

impl Moves {
    /// Draws a term and a variance in proportion to their odds; `None` is absence, if allowed.
    #[inline(always)]
    fn draw(&mut self, prior: &Prior, absence: bool, state: &mut u64) -> Option<(usize, f64)> {
        let Moves { offers, odds, widenings, explained } = self;
        let (count, chance) = (prior.variances.len(), uniform(state));
        for list in [&mut *odds, &mut *widenings, &mut *explained] {
            list.resize(offers.len() * count, 0.0);
        }
        for (at, &(term, precision, gain)) in offers.iter().enumerate() {
            for (slot, variance) in (at * count..).zip(prior.variances) {
                odds[slot] = prior.log_odds[term];
                widenings[slot] = 1.0 + variance * precision;
                explained[slot] = variance * gain;
            }
        }
        for ((odds, widening), explained) in odds.iter_mut().zip(&*widenings).zip(&*explained) {
            let left = (1.0 - explained / widening).max(1e-12);
            *odds -= 0.5 * (ln(*widening) + prior.freedom * ln(left));
        }
        // Absence is one move, against which each variance has its share of the term's odds.
        let absent = if absence { ln(count as f64) } else { f64::NEG_INFINITY };
        let top = odds.iter().fold(absent, |top, &odds| if odds > top { odds } else { top });
        let weight = |odds: f64| {
            let weight = exp((odds - top).max(NEGLIGIBLE));
            if odds - top > NEGLIGIBLE { weight } else { 0.0 }
        };
        for odds in odds.iter_mut() {
            *odds = weight(*odds);
        }
        let (mut total, first) = (weight(absent), weight(absent));
        for moves in odds.chunks_exact(count) {
            total += moves.iter().sum::<f64>();
        }
        let mut left = chance * total - first;
        if left < 0.0 {
            return None;
        }
        let at = odds.iter().position(|odds| {
            left -= odds;
            left < 0.0
        })?;
        Some((offers[at / count].0, prior.variances[at % count]))
    }
}

/// Most terms are never present, so a row of `M` takes its updates only when it is read.
struct Chain {
    /// `M`, whose last row and column belong to the target. That row is always current.
    matrix: Vec<f64>,
    diagonal: Vec<f64>,
    variances: Vec<f64>,
    /// Every rank-one update so far, and how many of them each row has taken.
    steps: Vec<f64>,
    pivots: Vec<f64>,
    taken: Vec<usize>,
}

impl Chain {
    fn new(gram: &[f64], terms: usize) -> Self {
        Chain {
            matrix: gram.to_vec(),
            diagonal: gram.iter().step_by(terms + 2).copied().collect(),
            variances: vec![0.0; terms],
            steps: Vec::new(),
            pivots: Vec::new(),
            taken: vec![0; terms + 1],
        }
    }

    /// `row` must have caught up.
    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> f64 {
        self.matrix[row * self.taken.len() + column]
    }

    #[inline(always)]
    fn catch_up(&mut self, row: usize) {
        let (size, from) = (self.taken.len(), self.taken[row]);
        let cells = &mut self.matrix[row * size..][..size];
        for (pivot, step) in self.pivots[from * size..].chunks_exact(size).zip(&self.steps[from..])
        {
            let factor = step * pivot[row];
            cells.iter_mut().zip(pivot).for_each(|(cell, pivot)| *cell -= factor * pivot);
        }
        self.taken[row] = self.steps.len();
    }

    /// The factor of the rank-one update that gives `term` this variance.
    #[inline(always)]
    fn step(&self, term: usize, variance: f64) -> f64 {
        let change = variance - self.variances[term];
        change / (1.0 + change * self.diagonal[term]).max(1e-14)
    }

    #[inline(always)]
    fn set(&mut self, term: usize, variance: f64) {
        if variance == self.variances[term] {
            return;
        }
        self.catch_up(term);
        let (step, size) = (self.step(term, variance), self.taken.len());
        let pivot = &self.matrix[term * size..][..size];
        self.diagonal.iter_mut().zip(pivot).for_each(|(cell, lead)| *cell -= step * lead * lead);
        self.pivots.extend_from_slice(pivot);
        self.steps.push(step);
        self.variances[term] = variance;
        self.catch_up(size - 1);
        if self.steps.len() == LONGEST_LOG {
            for row in 0..size {
                self.catch_up(row);
            }
            self.steps.clear();
            self.pivots.clear();
            self.taken.fill(0);
        }
    }

    /// The evidence on `term`, had `removed` been taken out by the update `step`.
    ///
    /// Unless `step` is zero, `removed` must have caught up.
    #[inline(always)]
    fn evidence(&self, term: usize, removed: usize, step: f64) -> Evidence {
        let target = self.variances.len();
        let (link, score) = (self.at(removed, term), self.at(removed, target));
        Evidence {
            precision: self.diagonal[term] - step * link * link,
            score: self.at(target, term) - step * link * score,
            residual: (self.diagonal[target] - step * score * score).max(1e-300),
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
    require(!prior.variances.is_empty(), || "Give at least one variance.".into())?;
    let mut chain = Chain::new(gram, terms);
    let (mut coefficients, mut inclusion) = (vec![0.0; terms], vec![0.0; terms]);
    let (mut moves, mut present) = (Moves::default(), Vec::new());
    dispatch!(Level::new(), _simd => {
        for (term, &variance) in start.iter().enumerate() {
            chain.set(term, variance);
        }
        for sweep in 0..burn_in + sweeps {
            // Each term comes or goes, given the others.
            for term in 0..terms {
                moves.offers.clear();
                let step = chain.step(term, 0.0);
                if step != 0.0 {
                    chain.catch_up(term);
                }
                prior.weigh(term, chain.evidence(term, term, step), &mut moves);
                let drawn = moves.draw(prior, true, &mut seed);
                chain.set(term, drawn.map_or(0.0, |(_, variance)| variance));
            }
            // A present term may give its place to an absent one, so near twins can trade.
            present.clear();
            present.extend((0..terms).filter(|&term| chain.variances[term] > 0.0));
            for _ in 0..present.len() {
                let slot = (uniform(&mut seed) * present.len() as f64) as usize;
                let (old, step) = (present[slot], chain.step(present[slot], 0.0));
                chain.catch_up(old);
                moves.offers.clear();
                for term in 0..terms {
                    if term == old || chain.variances[term] == 0.0 {
                        prior.weigh(term, chain.evidence(term, old, step), &mut moves);
                    }
                }
                if moves.offers.is_empty() {
                    continue;
                }
                let Some((new, variance)) = moves.draw(prior, false, &mut seed) else { continue };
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
