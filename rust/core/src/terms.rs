//! Products of simple functions of single columns.

use fearless_simd::{Level, dispatch};

use crate::error::{Result, require};

/// `[column, shape, knot, slope]`: the shape is applied to `slope * (x - knot)`.
pub type Factor = [f64; 4];

#[inline(always)]
fn multiply(values: &mut [f64], column: &[f64], factor: &Factor, shape: impl Fn(f64) -> f64) {
    let [_, _, knot, slope] = *factor;
    values.iter_mut().zip(column).for_each(|(value, x)| *value *= shape(slope * (x - knot)));
}

/// One row of values per term. `columns` holds one row of `rows` values per covariate.
pub fn evaluate(columns: &[f64], rows: usize, terms: &[[Factor; 3]]) -> Result<Vec<f64>> {
    let known = |factor: &Factor| (factor[0] as usize + 1) * rows <= columns.len();
    require(terms.iter().flatten().all(known), || "A term names a missing column.".into())?;
    let mut table = vec![1.0; terms.len() * rows];
    dispatch!(Level::new(), _simd => {
        for (values, term) in table.chunks_exact_mut(rows.max(1)).zip(terms) {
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
                        let square = (1.0 - u * u / 9.0).max(0.0) * (1.0 - u * u / 9.0);
                        square * square
                    }),
                }
            }
        }
    });
    Ok(table)
}
