//! The weighted L1 and L2 distances.

use std::str::FromStr;

use crate::error::{Error, Result, require};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Norm {
    L1,
    L2,
}

impl FromStr for Norm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "l1" => Ok(Self::L1),
            "l2" => Ok(Self::L2),
            _ => Err(Error::Invalid(format!("`metric` is '{name}'. Use 'l1' or 'l2'."))),
        }
    }
}

/// `sum(w * |dx|)` or `sqrt(sum(w * dx^2))`.
#[derive(Debug, Clone)]
pub struct Metric {
    norm: Norm,
    weights: Vec<f64>,
}

impl Metric {
    /// Without weights, each of the `dim` columns counts once.
    pub fn new(norm: Norm, weights: Option<&[f64]>, dim: usize) -> Result<Self> {
        let weights = weights.map_or_else(|| vec![1.0; dim], <[f64]>::to_vec);
        require(weights.len() == dim, || {
            format!("`weights` has {} values for {dim} columns. Give one each.", weights.len())
        })?;
        require(weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0), || {
            "`weights` must be finite and not negative.".into()
        })?;
        Ok(Self { norm, weights })
    }

    pub fn norm(&self) -> Norm {
        self.norm
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The distance that a unit step along each column covers.
    pub fn scales(&self) -> Vec<f64> {
        match self.norm {
            Norm::L1 => self.weights.clone(),
            Norm::L2 => self.weights.iter().map(|weight| weight.sqrt()).collect(),
        }
    }

    /// Subtracts before it weights, so a large common offset costs no precision.
    #[inline]
    pub fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        let gaps = a.iter().zip(b).map(|(a, b)| a - b).zip(&self.weights);
        match self.norm {
            Norm::L1 => gaps.map(|(gap, weight)| gap.abs() * weight).sum(),
            Norm::L2 => gaps.map(|(gap, weight)| gap * gap * weight).sum::<f64>().sqrt(),
        }
    }
}
