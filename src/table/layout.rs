//! Finds the separator, the header and the decimal marks from the start of a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::MOST_COLUMNS;
use super::lines::{parser, trimmed};
use super::names::key;
use super::number::{Decimal, is_missing, is_number};

/// How many lines are looked at.
pub const SURVEYED: usize = 500;

/// The later wins a tie, since the cells of a file that uses it often hold the earlier.
const SEPARATORS: [u8; 4] = *b"|,;\t";

/// How a table is laid out in its file.
pub struct Layout {
    pub separator: u8,
    /// How many records stand above the header.
    pub titles: usize,
    /// Whether the header is really the first row of data.
    pub headless: bool,
    /// For each column, the decimal mark that its cells show, or else the file's.
    pub decimals: Vec<Option<Decimal>>,
}

/// The start of a file as one separator cuts it.
struct Cut {
    separator: u8,
    records: Vec<csv::StringRecord>,
}

/// How likely a record is to be the header; fields in order of weight.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    expected_names: usize,
    spans_the_data: bool,
    has_columns: bool,
    regular_rows: usize,
    named_columns: usize,
    early: Reverse<usize>,
}

impl Layout {
    /// The layout of a file that starts with `start`, and should have columns named `expected`.
    pub fn survey(start: &[u8], expected: &[String]) -> Self {
        let expected: HashSet<_> = expected.iter().map(|name| key(name)).filter(|key| !key.is_empty()).collect();
        let cuts = SEPARATORS.iter().map(|&separator| Cut::new(start, separator));
        let judged = cuts.map(|cut| (cut.best_header(&expected), cut));
        let (evidence, cut) = judged.max_by(|a, b| a.0.cmp(&b.0)).expect("there are separators");
        let titles = evidence.early.0;
        let (header, rows) = (cut.records.get(titles), cut.records.get(titles + 1..).unwrap_or_default());
        let column = |place: usize| rows.iter().filter_map(move |row| row.get(place)).map(trimmed);
        // Between commas, one column's "3,5" may be a list, and is no reason to read another's 1.234 as thousands.
        let common = Decimal::shown_by(rows.iter().flatten().map(trimmed))
            .filter(|&mark| mark == Decimal::Point || cut.separator != b',');
        let places = 0..header.map_or(0, |header| header.len().min(MOST_COLUMNS));
        let decimals = places.map(|place| Decimal::shown_by(column(place)).or(common)).collect();
        let headless = evidence.expected_names == 0 && header.is_some_and(is_data);
        Self { separator: cut.separator, titles, headless, decimals }
    }
}

impl Cut {
    fn new(start: &[u8], separator: u8) -> Self {
        let records = parser(separator, start).into_byte_records().map_while(Result::ok).take(SURVEYED);
        Self { separator, records: records.map(csv::StringRecord::from_byte_record_lossy).collect() }
    }

    fn best_header(&self, expected: &HashSet<String>) -> Evidence {
        let filled: Vec<_> = self.records.iter().filter(|record| reach(record) > 0).collect();
        // Titles stand at the top, so the data's shape is taken from further down.
        let data = &filled[filled.len() / 2..];
        let mut widths = BTreeMap::new();
        data.iter().for_each(|record| *widths.entry(record.len()).or_insert(0) += 1);
        let width = widths.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let used = data.iter().filter(|record| record.len() == width).map(|record| reach(record)).max().unwrap_or(0);
        let regular_rows = filled.iter().filter(|record| (used..=width + 1).contains(&record.len())).count();
        let judge = |(index, record): (usize, &csv::StringRecord)| {
            let names = || record.iter().map(trimmed).filter(|cell| !cell.is_empty());
            let named = names().count();
            // A table's index column, or one left blank as a spacer, has no name.
            let spans_the_data = reach(record) >= used && reach(record) <= width + 1 && 3 * named >= 2 * used - 1;
            let words = || names().filter(|cell| !cell.contains('.') || !is_number(cell));
            Evidence {
                expected_names: words().map(key).filter(|key| expected.contains(key)).collect::<HashSet<_>>().len(),
                spans_the_data,
                has_columns: width > 1,
                regular_rows,
                named_columns: if names().any(is_number) { 0 } else { named.min(used) },
                early: Reverse(index),
            }
        };
        let mut judged = Vec::new();
        let mut rows_of_data = 0;
        for (index, record) in self.records.iter().enumerate().filter(|(_, record)| reach(record) > 0) {
            let mut evidence = judge((index, record));
            // Below a row of numbers, only the names that are asked for can mark a header.
            if rows_of_data > 0 {
                evidence.named_columns = 0;
            }
            rows_of_data += usize::from(evidence.spans_the_data && record.iter().map(trimmed).any(is_number));
            judged.push(evidence);
            if rows_of_data > 20 {
                break;
            }
        }
        judged.into_iter().max().unwrap_or_default()
    }
}

/// How many cells `record` has, up to its last filled one.
pub fn reach(record: &csv::StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| trimmed(cell).is_empty()).count()
}

/// Whether `record` is mostly numbers, and not the 0, 1, 2, … that libraries give columns for names.
fn is_data(record: &csv::StringRecord) -> bool {
    let cells: Vec<_> = record.iter().map(trimmed).filter(|cell| !is_missing(cell)).collect();
    let numbered = cells.len() > 1 && cells.iter().enumerate().all(|(index, cell)| *cell == index.to_string());
    !numbered && 2 * cells.iter().filter(|cell| is_number(cell)).count() >= cells.len().max(1)
}
