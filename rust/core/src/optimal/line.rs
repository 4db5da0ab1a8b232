//! Optimal matching on a line, in O(n log n).
//!
//! Uncrossing two pairs adds no distance and breaks no caliper that rises along the line. So only
//! the choice of units matters: the chosen ones pair off in order.

use std::collections::BTreeSet;

use crate::cancel::Cancel;
use crate::error::{Result, require};
use crate::points::Points;

const BYTES_PER_SLOT: usize = 96;

/// A donor, or one of a query's k places. Only a query's first place is not `spare`.
#[derive(Clone, Copy)]
struct Slot {
    unit: usize,
    spare: bool,
}

struct Line<'a> {
    units: Points<'a>,
    widths: &'a [f64],
}

/// Pairs of (query, donor), as rows of `units`.
///
/// A row holds a position, then one value for each of `widths`; the stratum is one of these, with
/// width 0. Rows are sorted by stratum, and within one every column is monotone.
pub fn match_on_line(
    units: Points,
    is_query: &[bool],
    widths: &[f64],
    k: usize,
    cancel: &Cancel,
) -> Result<Vec<(usize, usize)>> {
    require(units.len() == is_query.len() && units.dim() == widths.len() + 1, || {
        "Each unit needs an arm, a position and a value for each width.".into()
    })?;
    let line = Line { units, widths };
    let (queries, donors): (Vec<_>, Vec<_>) = (0..units.len()).partition(|&unit| is_query[unit]);
    super::ensure_room(queries.len().saturating_mul(k), BYTES_PER_SLOT)?;
    let slots = |units: Vec<usize>, count: usize| -> Vec<Slot> {
        let places = |unit| (0..count).map(move |place| Slot { unit, spare: place > 0 });
        units.into_iter().flat_map(places).collect()
    };
    let (places, donors) = (slots(queries, k), slots(donors, 1));
    let (crowded, scarce) = line.shortage(&places, &donors, cancel)?;
    let part = |slots: &[Slot], marks: &[bool], wanted: bool| -> Vec<Slot> {
        slots.iter().zip(marks).filter(|(_, mark)| **mark == wanted).map(|(s, _)| *s).collect()
    };
    let mut pairs =
        line.cover(&part(&places, &crowded, false), &part(&donors, &scarce, false), cancel)?;
    let turned =
        line.cover(&part(&donors, &scarce, true), &part(&places, &crowded, true), cancel)?;
    pairs.extend(turned.into_iter().map(|(donor, query)| (query, donor)));
    Ok(pairs)
}

impl Line<'_> {
    /// Whether `a` lies before `b` and out of its reach.
    fn too_early(&self, a: Slot, b: Slot) -> bool {
        let values = self.units.row(a.unit)[1..].iter().zip(&self.units.row(b.unit)[1..]);
        a.unit < b.unit && values.zip(self.widths).any(|((a, b), width)| (a - b).abs() > *width)
    }

    /// Marks the places that some largest matching leaves empty, and the donors in their reach.
    ///
    /// Every largest matching gives all those donors to those places, and fills all other places
    /// (Dulmage and Mendelsohn's decomposition).
    fn shortage(
        &self,
        places: &[Slot],
        donors: &[Slot],
        cancel: &Cancel,
    ) -> Result<(Vec<bool>, Vec<bool>)> {
        let (mut next, mut partners) = (0, Vec::with_capacity(places.len()));
        for &place in places {
            cancel.check()?;
            next += donors[next..].iter().take_while(|&&d| self.too_early(d, place)).count();
            let found = donors.get(next).is_some_and(|&donor| !self.too_early(place, donor));
            partners.push(found.then_some(next));
            next += usize::from(found);
        }
        let (mut crowded, mut scarce) = (vec![false; places.len()], vec![false; donors.len()]);
        let mut rival = None;
        for (at, partner) in partners.into_iter().enumerate().rev() {
            cancel.check()?;
            if partner.is_none_or(|d| rival.is_some_and(|rival| !self.too_early(donors[d], rival)))
            {
                (crowded[at], rival) = (true, Some(places[at]));
                partner.into_iter().for_each(|donor| scarce[donor] = true);
            }
        }
        Ok((crowded, scarce))
    }

    /// Gives every row a column, with the fewest spare columns and then the least distance.
    fn cover(
        &self,
        rows: &[Slot],
        columns: &[Slot],
        cancel: &Cancel,
    ) -> Result<Vec<(usize, usize)>> {
        let position = |slot: Slot| self.units.row(slot.unit)[0];
        let (mut open, mut chosen) = (Margins::default(), Vec::with_capacity(rows.len()));
        let (mut passed, mut reachable, mut due) = (0, 0, 0);
        for (at, &column) in columns.iter().enumerate() {
            cancel.check()?;
            while let Some(&row) = rows.get(passed).filter(|row| row.unit < column.unit) {
                passed += 1;
                open.split(passed.saturating_sub(chosen.len()), position(row));
            }
            open.insert(column, position(column));
            let next = columns.get(at + 1);
            let ends = |row: &&Slot| next.is_none_or(|&next| self.too_early(**row, next));
            due += rows[due..].iter().take_while(ends).count();
            reachable +=
                rows[reachable..].iter().take_while(|&&r| !self.too_early(column, r)).count();
            while chosen.len() < due {
                let cheapest = open.falling.pop_first().or_else(|| open.rising.pop_first());
                chosen.push(cheapest.expect("every row can be matched").unit);
            }
            if chosen.len() + open.falling.len() + open.rising.len() > reachable {
                open.rising.pop_last().or_else(|| open.falling.pop_last());
            }
            open.split(passed.saturating_sub(chosen.len()), position(column));
        }
        chosen.sort_unstable();
        Ok(rows.iter().map(|row| row.unit).zip(chosen).collect())
    }
}

/// The cost so far is convex in the number of columns used; these are its sorted increments.
///
/// As the sweep moves on, an increment falls if a row behind the sweep waits for it, and rises
/// otherwise. Each is stored as its value at position 0, so moving on costs nothing.
#[derive(Default)]
struct Margins {
    falling: BTreeSet<Margin>,
    rising: BTreeSet<Margin>,
    inserted: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Margin {
    spare: bool,
    ordered_bits: i64,
    serial: usize,
    unit: usize,
}

/// Turns a float's bits into an integer of the same order, and back.
fn reorder(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Margin {
    fn plus(self, amount: f64) -> Self {
        let value = f64::from_bits(reorder(self.ordered_bits) as u64) + amount;
        Self { ordered_bits: reorder(value.to_bits() as i64), ..self }
    }
}

impl Margins {
    fn insert(&mut self, Slot { unit, spare }: Slot, position: f64) {
        self.inserted += 1;
        let free = Margin { spare, ordered_bits: 0, serial: self.inserted, unit };
        if self.falling.last().is_some_and(|&last| free.plus(position) < last) {
            self.falling.insert(free.plus(position));
        } else {
            self.rising.insert(free.plus(-position));
        }
    }

    /// Lets the `waiting` cheapest increments fall from `position` on.
    fn split(&mut self, waiting: usize, position: f64) {
        while self.falling.len() > waiting {
            self.rising.extend(self.falling.pop_last().map(|m| m.plus(-2.0 * position)));
        }
        while self.falling.len() < waiting
            && let Some(margin) = self.rising.pop_first()
        {
            self.falling.insert(margin.plus(2.0 * position));
        }
    }
}
