//! Products of simple functions of single columns.

use fearless_simd::{Level, dispatch};

use crate::error::{Result, require};

/// `[column, shape, knot, slope]`: the shape is applied to `slope * (x - knot)`.
pub type Factor = [f64; 4];

/// Rows whose columns stay in the fastest cache.
const BLOCK: usize = 128;

#[inline(always)]
fn multiply(values: &mut [f64], column: &[f64], factor: &Factor, shape: impl Fn(f64) -> f64) {
    let [_, _, knot, slope] = *factor;
    values.iter_mut().zip(column).for_each(|(value, x)| *value *= shape(slope * (x - knot)));
}

/// Multiplies `values` by the term. Each of the `columns` is as long as `values`.
#[inline(always)]
fn apply(values: &mut [f64], columns: &[f64], term: &[Factor; 3]) {
    let rows = values.len();
    for factor in term {
        let column = &columns[factor[0] as usize * rows..][..rows];
        // The smooth shapes are rational stand-ins for tanh and a Gaussian: they vectorise.
        match factor[1] as u8 {
            0 => {}
            1 => multiply(values, column, factor, |u| u),
            2 => multiply(values, column, factor, |u| u * u),
            3 => multiply(values, column, factor, |u| u.max(0.0)),
            4 => multiply(values, column, factor, |u| if u > 0.0 { 1.0 } else { 0.0 }),
            5 => multiply(values, column, factor, |u| {
                let u = u.clamp(-3.0, 3.0);
                1.0 + u * (27.0 + u * u) / (27.0 + 9.0 * u * u)
            }),
            _ => multiply(values, column, factor, |u| {
                let square = (1.0 - u * u * (1.0 / 9.0)).max(0.0).powi(2);
                square * square
            }),
        }
    }
}

/// For each row of `x`, the terms summed under two sets of `coefficients`.
pub fn predict(
    x: &[f64],
    width: usize,
    terms: &[[Factor; 3]],
    coefficients: &[[f64; 2]],
) -> Result<Vec<f64>> {
    let known = |factor: &Factor| (factor[0] as usize) < width;
    require(width > 0 && terms.iter().flatten().all(known), || {
        "A term names a missing column.".into()
    })?;
    require(terms.len() == coefficients.len(), || "Give two coefficients a term.".into())?;
    let (mut sums, mut columns) =
        (Vec::with_capacity(x.len() / width * 2), vec![0.0; width * BLOCK]);
    dispatch!(Level::new(), _simd => {
        for block in x.chunks(width * BLOCK) {
            for (at, row) in block.chunks_exact(width).enumerate() {
                for (column, &value) in columns.chunks_exact_mut(BLOCK).zip(row) {
                    column[at] = value;
                }
            }
            let (mut first, mut second) = ([0.0; BLOCK], [0.0; BLOCK]);
            for (term, [a, b]) in terms.iter().zip(coefficients) {
                let mut values = [1.0; BLOCK];
                apply(&mut values, &columns, term);
                for at in 0..BLOCK {
                    first[at] += a * values[at];
                    second[at] += b * values[at];
                }
            }
            sums.extend((0..block.len() / width).flat_map(|at| [first[at], second[at]]));
        }
    });
    Ok(sums)
}

/// One row of values per term. `columns` holds one row of `rows` values per covariate.
pub fn evaluate(columns: &[f64], rows: usize, terms: &[[Factor; 3]]) -> Result<Vec<f64>> {
    let known = |factor: &Factor| (factor[0] as usize + 1) * rows <= columns.len();
    require(terms.iter().flatten().all(known), || "A term names a missing column.".into())?;
    let mut table = vec![1.0; terms.len() * rows];
    dispatch!(Level::new(), _simd => {
        for (values, term) in table.chunks_exact_mut(rows.max(1)).zip(terms) {
            apply(values, columns, term);
        }
    });
    Ok(table)
}
