//! Collapses identical points into groups.

use crate::cancel::Cancel;
use crate::error::Result;
use crate::points::Points;

use super::scatter::prefetch;

const EMPTY: u64 = u64::MAX;
const BATCH: usize = 64;

/// Groups are numbered in order of first appearance.
pub struct Groups {
    /// The group of each of the given rows.
    pub of: Vec<u32>,
    pub first_row: Vec<u32>,
    pub sizes: Vec<u32>,
}

impl Groups {
    /// Columns of zero weight do not tell points apart.
    pub fn new(points: Points, rows: &[u32], weights: &[f64], cancel: &Cancel) -> Result<Self> {
        let axes: Vec<usize> = (0..points.dim()).filter(|&axis| weights[axis] > 0.0).collect();
        let same = |a: u32, b: u32| {
            let (a, b) = (points.row(a as usize), points.row(b as usize));
            axes.iter().all(|&axis| a[axis] == b[axis])
        };
        // Open addressing. A slot holds the top half of a hash above a group number.
        let mut slots = vec![EMPTY; (rows.len() * 2).next_power_of_two()];
        let wrap = slots.len() - 1;
        let empty = || Vec::with_capacity(rows.len());
        let mut groups = Self { of: empty(), first_row: empty(), sizes: empty() };
        let mut hashes = [0; BATCH];
        for batch in rows.chunks(BATCH) {
            cancel.check()?;
            for (hash, &row) in hashes.iter_mut().zip(batch) {
                *hash = hash_point(points.row(row as usize), &axes);
                prefetch(&slots[*hash as usize & wrap]);
            }
            for (&hash, &row) in hashes.iter().zip(batch) {
                let mut at = hash as usize & wrap;
                while slots[at] != EMPTY
                    && !(slots[at] >> 32 == hash >> 32
                        && same(groups.first_row[slots[at] as u32 as usize], row))
                {
                    at = (at + 1) & wrap;
                }
                if slots[at] == EMPTY {
                    slots[at] = hash >> 32 << 32 | groups.sizes.len() as u64;
                    groups.first_row.push(row);
                    groups.sizes.push(0);
                }
                let group = slots[at] as u32;
                groups.sizes[group as usize] += 1;
                groups.of.push(group);
            }
        }
        Ok(groups)
    }

    /// `rows` must be the ones that were grouped.
    pub fn members(&self, rows: &[u32]) -> Members {
        let mut starts = vec![0; self.sizes.len() + 1];
        for (group, &size) in self.sizes.iter().enumerate() {
            starts[group + 1] = starts[group] + size as usize;
        }
        let (mut next, mut grouped) = (starts.clone(), vec![0; rows.len()]);
        for (&group, &row) in self.of.iter().zip(rows) {
            grouped[next[group as usize]] = row;
            next[group as usize] += 1;
        }
        Members { starts, rows: grouped }
    }
}

/// The rows of each group, in their given order.
pub struct Members {
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl Members {
    pub fn of(&self, group: u32) -> &[u32] {
        &self.rows[self.starts[group as usize]..self.starts[group as usize + 1]]
    }
}

fn hash_point(point: &[f64], axes: &[usize]) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    mix(axes.iter().fold(1, |hash, &axis| mix(hash ^ (point[axis] + 0.0).to_bits())))
}

fn mix(bits: u64) -> u64 {
    let product = u128::from(bits) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}
