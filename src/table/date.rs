//! Dates and times of day as features.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use anyhow::Result;
use chrono::{Datelike, NaiveDate};
use regex_lite::Regex;

use super::quoted;
use crate::model::{BadFeature, Categories, Column};

const CLOCK: &str = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?";
const ZONE: &str = r" ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?";

/// What a date adds to a column's name for each feature that it gives.
const PARTS: [&str; 7] = ["years", "year sin", "year cos", "week sin", "week cos", "day sin", "day cos"];

/// Whether `cell` is a date or a time in any common spelling.
pub fn is_date(cell: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let month = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?";
        let numeric = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|(?:19|20)\d\d-[01]\d";
        let date = format!(r"{numeric}|\d\d?\.?[- ]{month}[- ]\d{{2,4}}|{month} \d\d?,? \d{{4}}");
        let time = format!("{CLOCK}(?: ?[ap]m)?{ZONE}");
        Regex::new(&format!("(?i)^(?:(?:{date})(?:,?[T ]{time})?|{time})$")).expect("a valid pattern")
    });
    cell.len() < 50 && cell.bytes().any(|byte| byte.is_ascii_digit()) && ANY.is_match(cell)
}

/// The names of the features that the date column `name` gives.
pub fn feature_names(name: &str) -> [String; 7] {
    PARTS.map(|part| format!("{name} ({part})"))
}

/// The time in years, and the places in the year, the week and the day, of dates with the year first. Times are local, as
/// written. The error for any other text is a [`BadFeature`].
pub fn date_features(name: &str, dates: &Categories) -> Result<Vec<Column>> {
    let parsed: Vec<_> = dates.labels.iter().map(|label| parts(label).ok_or(label)).collect();
    let mut columns = PARTS.map(|_| Vec::new());
    for (row, code) in dates.codes.iter().enumerate() {
        let parts = code.map_or(Ok([f64::NAN; 7]), |code| parsed[code as usize]).map_err(|label| {
            let cure = "day and month are never guessed, so write the year first";
            let reason =
                format!("expected a date such as 2024-01-31 or a time such as 18:30, got {}; {cure}", quoted(label));
            BadFeature { name: name.to_owned(), row, reason }
        })?;
        columns.iter_mut().zip(parts).for_each(|(column, part)| column.push(part));
    }
    Ok(feature_names(name).into_iter().zip(columns).map(|(name, values)| Column::numbers(name, values)).collect())
}

fn parts(cell: &str) -> Option<[f64; 7]> {
    static YEAR_FIRST: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = format!(r"^(?:(\d{{4}})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]|$))?(?:{CLOCK}{ZONE})?$");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let found = YEAR_FIRST.captures(cell)?;
    let field = |index| found.get(index).and_then(|field| field.as_str().parse::<f64>().ok()).unwrap_or(0.0);
    let time = Some((field(4) + field(5) / 60.0 + field(6) / 3600.0) / 24.0).filter(|&time| time <= 1.0)?;
    let day = match found.get(1) {
        Some(_) => {
            f64::from(NaiveDate::from_ymd_opt(field(1) as i32, field(2) as u32, field(3) as u32)?.num_days_from_ce())
        }
        None => f64::NAN,
    } + time;
    let [year, week, clock] = [day / 365.2425, day / 7.0, time].map(|turns| (TAU * turns.fract()).sin_cos());
    Some([day / 365.2425, year.0, year.1, week.0, week.1, clock.0, clock.1])
}
