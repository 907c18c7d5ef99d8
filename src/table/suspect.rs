//! Notices columns that can be read, but perhaps not as the user meant.

use std::collections::HashMap;

use super::names::key;
use super::quoted;
use crate::model::{Column, Values};

/// What is suspect about `column`, if anything.
pub fn warning(Column { name, values }: &Column) -> Option<String> {
    match values {
        Values::Numbers(numbers) => marker(name, numbers),
        Values::Categories(categories) => near_twins(name, &categories.labels),
    }
}

/// A warning if `numbers` hold one that instruments write for a missing value, far from all the others.
fn marker(name: &str, numbers: &[f64]) -> Option<String> {
    const MARKERS: [f64; 7] = [99.0, 999.0, 999.9, 9900.0, 9999.0, 99999.0, 999999.0];
    let is_marker = |number: &&f64| MARKERS.contains(&number.abs());
    let others = numbers.iter().filter(|number| !is_marker(number));
    let (low, high) = others.fold((f64::NAN, f64::NAN), |(low, high), &number| (number.min(low), number.max(high)));
    let reach = 3.0 * (high - low);
    let marker = numbers.iter().filter(is_marker).find(|&&marker| marker < low - reach || marker > high + reach)?;
    Some(format!(
        "{} holds {marker}, far from its other values; if that means missing, give --missing {marker}",
        quoted(name)
    ))
}

/// A warning if two `labels` differ only in case, spacing or a full stop. They may truly differ, as `Aa` and `AA` do.
fn near_twins(name: &str, labels: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    let twin = |label| Some((seen.insert(key(str::trim_end_matches(label, '.')), label)?, label));
    let (first, second) = labels.iter().take(10_000).map(String::as_str).find_map(twin)?;
    Some(format!("{} has both {} and {}, which count as two categories", quoted(name), quoted(first), quoted(second)))
}
