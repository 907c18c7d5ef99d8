//! Columns of text that know where they came from.

use std::fmt::Display;
use std::rc::Rc;

use anyhow::{Error, Result, anyhow, bail};
use tch::Tensor;

use super::number::{Decimal, is_missing, is_number, is_placeholder};
use super::quoted;
use crate::model::BadRow;

/// What the cells of a file have in common.
pub(super) struct Origin {
    pub file: String,
    /// The user's spellings of a missing value, each with the number that it is.
    missing: Vec<(String, Option<f64>)>,
    /// The decimal mark that goes with the file's separator.
    usual: Decimal,
}

impl Origin {
    pub fn new(file: String, missing: &[String], usual: Decimal) -> Self {
        let missing = missing.iter().map(|word| (word.trim().to_owned(), word.trim().parse().ok())).collect();
        Self { file, missing, usual }
    }
}

/// Some columns of some rows of a file.
pub struct Table {
    /// In the order asked for.
    pub columns: Vec<Cells>,
    pub(super) lines: Rc<Vec<u64>>,
    pub(super) origin: Rc<Origin>,
}

impl Table {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    /// Moves the first `count` columns to a table of their own.
    pub fn take(&mut self, count: usize) -> Self {
        Self { columns: self.columns.drain(..count).collect(), lines: self.lines.clone(), origin: self.origin.clone() }
    }

    /// The cells as `[rows, columns]` in float64, with NaN for a missing one.
    pub fn numbers(&self) -> Result<Tensor> {
        let columns = self.columns.iter().map(|cells| Ok(Tensor::from_slice(&cells.numbers()?)));
        Ok(Tensor::f_stack(&columns.collect::<Result<Vec<_>>>()?, 1)?)
    }

    /// Keeps only the rows for which `kept` is true.
    pub(super) fn retain(&mut self, kept: &[bool]) {
        self.lines = Rc::new(self.lines.iter().zip(kept).filter(|(_, kept)| **kept).map(|(line, _)| *line).collect());
        for cells in &mut self.columns {
            let (mut text, mut ends) = (String::new(), Vec::new());
            for (cell, _) in cells.iter().zip(kept).filter(|(_, kept)| **kept) {
                text.push_str(cell);
                ends.push(text.len());
            }
            (cells.text, cells.ends, cells.lines) = (text, ends, self.lines.clone());
        }
    }

    /// `error` with the file's name, and with its line and columns if it is a [`BadRow`].
    pub fn locate(&self, error: Error) -> Error {
        let (file, names) = (&self.origin.file, self.columns.iter().map(|cells| &cells.name).collect::<Vec<_>>());
        match error.downcast::<BadRow>() {
            Ok(BadRow { row, reason }) => {
                let plural = if names.len() == 1 { "" } else { "s" };
                anyhow!("{file}, line {}, column{plural} {}: {reason}", self.lines[row], super::listed(&names))
            }
            Err(error) => error.context(file.clone()),
        }
    }
}

/// One column of a [`Table`].
pub struct Cells {
    /// As the header has it.
    pub name: String,
    pub(super) text: String,
    pub(super) ends: Vec<usize>,
    pub(super) decimal: Option<Decimal>,
    pub(super) lines: Rc<Vec<u64>>,
    pub(super) origin: Rc<Origin>,
}

impl Cells {
    /// The cell in `row`, without the spaces round it.
    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// Every cell.
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|row| self.get(row))
    }

    /// Every cell, or `None` for a missing one.
    pub fn labels(&self) -> impl Iterator<Item = Option<&str>> + Clone {
        self.iter().map(|cell| (!self.is_missing(cell)).then_some(cell))
    }

    /// Every cell as a number, with NaN for a missing one.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        self.iter().enumerate().map(|(row, cell)| self.number(cell).map_err(|error| self.fault(row, error))).collect()
    }

    /// An error at `row`.
    pub(super) fn fault(&self, row: usize, reason: impl Display) -> Error {
        anyhow!("{}, line {}, column {}: {reason}", self.origin.file, self.lines[row], quoted(&self.name))
    }

    fn is_missing(&self, cell: &str) -> bool {
        is_missing(cell) || self.origin.missing.iter().any(|(word, _)| word.eq_ignore_ascii_case(cell))
    }

    fn number(&self, cell: &str) -> Result<f64> {
        let mark = self.decimal.unwrap_or(self.origin.usual);
        let other = if mark == Decimal::Point { Decimal::Comma } else { Decimal::Point };
        let number = match (mark.parse(cell), self.decimal) {
            (Some(number), Some(_)) => Some(number),
            _ if self.is_missing(cell) || is_placeholder(cell) => return Ok(f64::NAN),
            // Nothing in the file shows its mark, and the usual one would take this for thousands.
            (Some(number), None) if other.parse(cell).is_some_and(|fraction| fraction.abs() < number.abs()) => {
                bail!("{} could be thousands or a fraction; give --decimal point or --decimal comma", quoted(cell))
            }
            (number, None) => number.or_else(|| other.parse(cell)),
            (None, Some(_)) => None,
        };
        let shown = || quoted(cell);
        match number {
            Some(number) if self.origin.missing.iter().any(|(_, marker)| *marker == Some(number)) => Ok(f64::NAN),
            Some(number) => Ok(number),
            None if is_number(cell) => bail!("{} has another decimal mark than the numbers round it", shown()),
            None if cell.parse::<f64>().is_ok() => {
                bail!("expected a finite number, got {}; if it marks a missing value, give it to --missing", shown())
            }
            None => bail!(
                "expected a number, got {}; correct it, give it to --missing, or delete the line if it is no data",
                shown()
            ),
        }
    }
}
