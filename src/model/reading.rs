//! Decides how to read each feature, or why to leave it out.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::scaling::Scaling;
use super::{Categories, Column, Settings, Unit, Values};

/// Labels beyond this many of the commonest count as unseen.
const MOST_LABELS: usize = 10_000;
/// With fewer rows, distinct values are no sign of an identifier.
const ENOUGH_TO_TELL: usize = 20;

/// How a feature is read. `missing` says whether training had gaps, which then get an input of their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reading {
    Number { scaling: Scaling, missing: bool },
    Angle { unit: Unit, missing: bool },
    Category { labels: Vec<String> },
}

/// A reading, or the reason for having none.
type Verdict = std::result::Result<Reading, &'static str>;

const CONSTANT: &str = "it has the same value in every row";
pub const IDENTIFIER: &str = "it looks like an identifier (name it in `force` to use it)";

impl Reading {
    /// `alone` says that there is no other feature.
    pub fn choose(column: &Column, settings: &Settings, alone: bool) -> Result<Verdict> {
        let (name, forced) = (&column.name, settings.force.contains(&column.name));
        let angle = settings.unit.filter(|_| settings.angles.contains(name));
        let numbers = match &column.values {
            Values::Numbers(numbers) => numbers,
            Values::Categories(categories) => {
                ensure!(angle.is_none(), "the feature `{name}` is named in `angles`, but holds text");
                return Ok(Self::category(categories, forced));
            }
        };
        let present: Vec<f64> = numbers.iter().copied().filter(|x| !x.is_nan()).collect();
        let missing = present.len() < numbers.len();
        Ok(match angle {
            _ if present.is_empty() => Err("it is empty"),
            _ if !missing && present.iter().all(|x| *x == present[0]) => Err(CONSTANT),
            Some(unit) => Ok(Self::Angle { unit, missing }),
            None if !forced && numbers_rows(name, &present, alone) => Err(IDENTIFIER),
            None => Ok(Self::Number { scaling: Scaling::fit(&present), missing }),
        })
    }

    fn category(Categories { labels, codes }: &Categories, forced: bool) -> Verdict {
        let mut counts = vec![0; labels.len()];
        codes.iter().flatten().for_each(|&code| counts[code as usize] += 1);
        let (present, distinct) = (counts.iter().sum::<usize>(), counts.iter().filter(|count| **count > 0).count());
        if present == 0 {
            return Err("it is empty");
        } else if distinct == 1 && present == codes.len() {
            return Err(CONSTANT);
        } else if !forced && present >= ENOUGH_TO_TELL && distinct * 10 > present * 9 {
            return Err(IDENTIFIER);
        }
        let mut order: Vec<usize> = (0..labels.len()).collect();
        order.sort_unstable_by_key(|&code| (std::cmp::Reverse(counts[code]), &labels[code]));
        let mut labels: Vec<_> = order[..distinct.min(MOST_LABELS)].iter().map(|&code| labels[code].clone()).collect();
        labels.sort_unstable();
        Ok(Self::Category { labels })
    }

    /// The reading in words.
    pub fn describe(&self) -> String {
        let (what, missing) = match self {
            Self::Number { scaling, missing } if scaling.knee.is_some() => ("skewed numbers".into(), *missing),
            Self::Number { missing, .. } => ("numbers".into(), *missing),
            Self::Angle { unit, missing } => (format!("angles in {unit}"), *missing),
            Self::Category { labels } => (format!("categories ({})", labels.len()), false),
        };
        if missing { format!("{what} with some missing") } else { what }
    }
}

/// Whether the values are distinct whole numbers that either count the rows or have an identifier's name.
fn numbers_rows(name: &str, values: &[f64], alone: bool) -> bool {
    let mut seen = HashSet::new();
    if values.len() < ENOUGH_TO_TELL || !values.iter().all(|x| x.fract() == 0.0 && seen.insert(x.to_bits())) {
        return false;
    }
    let lower = name.to_lowercase();
    let mut words = lower.split(|letter: char| !letter.is_alphanumeric());
    let named = words.any(|word| ["id", "uid", "key", "serial", "unnamed"].contains(&word))
        || name.ends_with("Id")
        || name.ends_with("ID");
    let range = values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min);
    named || (!alone && range < 1.5 * values.len() as f64)
}
