//! Tells from its cells what a column holds.

use std::collections::HashSet;

use super::number::{is_number, is_placeholder};
use super::{Cells, date};

/// Up to this many distinct values may be codes, such as 1, 2, 3 and 4+.
const FEW: usize = 20;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing but missing values.
    Empty,
    /// Numbers, perhaps with stray words that reading them will report.
    Numbers,
    /// Dates or times.
    Dates,
    /// Any other text.
    Labels,
}

impl Kind {
    pub fn of(cells: &Cells) -> Self {
        let present = cells.labels().flatten().filter(|cell| !is_placeholder(cell));
        let words: Vec<_> = present.clone().filter(|cell| !is_number(cell)).collect();
        let numbers = present.clone().count() - words.len();
        if words.is_empty() {
            return if numbers == 0 { Self::Empty } else { Self::Numbers };
        }
        let spread = || words.iter().step_by(words.len().div_ceil(200)).copied();
        let most = |test: fn(&str) -> bool| 2 * spread().filter(|word| test(word)).count() > spread().count();
        if words.len() > numbers && most(date::is_date) {
            return Self::Dates;
        }
        let numeric = if distinct(present.clone()) <= FEW {
            // A word that recurs among a few numbers is one more code.
            numbers >= words.len() && (words.len() < 5 || 10 * words.len() < numbers)
        } else {
            numbers >= words.len() || distinct(words.iter().copied()) <= 3 || most(is_quantity) && one_unit(spread())
        };
        if numeric || most(is_booked_loss) { Self::Numbers } else { Self::Labels }
    }
}

/// The number of distinct cells, counted to just past [`FEW`].
fn distinct<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    let mut seen = HashSet::new();
    cells.filter(|cell| seen.insert(*cell)).take(FEW + 1).count()
}

/// Whether `cell` is a number with a unit or a currency, or in an accountant's brackets.
fn is_quantity(cell: &str) -> bool {
    let bare = cell.trim_start_matches(['$', '€', '£', '¥', '(', '<', '>']);
    is_number(bare.trim_end_matches(|c: char| !c.is_ascii_digit()).trim())
}

/// Whether `cell` is a negative number as accounts write it: `(1.5)` or `1.5-`.
fn is_booked_loss(cell: &str) -> bool {
    cell.strip_prefix('(').and_then(|cell| cell.strip_suffix(')')).or(cell.strip_suffix('-')).is_some_and(is_number)
}

/// Whether most cells are numbers with a unit. A model can take a few such values as categories, but leaving
/// them out of a sample would change its points.
pub fn holds_quantities(cells: &Cells) -> bool {
    let present = cells.labels().flatten();
    2 * present.clone().filter(|cell| is_quantity(cell)).count() > present.count()
}

fn one_unit<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    distinct(cells.filter_map(|cell| cell.rsplit(|c: char| c.is_ascii_digit()).next())) <= 3
}
