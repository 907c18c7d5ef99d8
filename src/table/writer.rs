//! Writes CSV that a spreadsheet opens without running any of it.

use std::fmt::Write as _;
use std::io::{self, Write};

use anyhow::Result;
use tch::{Kind, Tensor};

use super::number::is_number;

/// Writes rows cell by cell, with commas and decimal points.
pub struct Writer<W: Write> {
    csv: csv::Writer<W>,
    cell: String,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(out: W, names: &[String]) -> Result<Self> {
        let mut writer = Self { csv: csv::Writer::from_writer(out), cell: String::new() };
        names.iter().try_for_each(|name| writer.text(name))?;
        writer.end_row()?;
        Ok(writer)
    }

    /// Adds the user's text, after an apostrophe if it would be taken for a formula.
    pub fn text(&mut self, text: &str) -> Result<()> {
        let formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.len() > 1 && !is_number(text);
        plain(if formula { self.csv.write_field(format!("'{text}")) } else { self.csv.write_field(text) })
    }

    /// Adds numbers with the digits that read back to exactly them; NaN is an empty cell.
    pub fn numbers(&mut self, numbers: &[f64]) -> Result<()> {
        for &number in numbers {
            self.cell.clear();
            if number == 0.0 || (1e-5..1e16).contains(&number.abs()) {
                write!(self.cell, "{}", number + 0.0)?;
            } else if !number.is_nan() {
                write!(self.cell, "{number:e}")?;
            }
            plain(self.csv.write_field(&self.cell))?;
        }
        Ok(())
    }

    /// Ends the row.
    pub fn end_row(&mut self) -> Result<()> {
        plain(self.csv.write_record(None::<&[u8]>))
    }

    /// Writes `values [rows, columns]` as whole rows, and flushes them.
    pub fn tensor(&mut self, values: &Tensor) -> Result<()> {
        let (_, columns) = values.size2()?;
        for row in Vec::<f64>::try_from(values.to_kind(Kind::Double).flatten(0, -1))?.chunks(columns.max(1) as usize) {
            self.numbers(row)?;
            self.end_row()?;
        }
        self.flush()
    }

    /// Hands on what is written so far. Without it, a failure to write the last rows would go unseen.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.csv.flush()?)
    }
}

/// Unwraps the error of the output itself, by which a closed pipe is known.
fn plain(result: csv::Result<()>) -> Result<()> {
    Ok(result.map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })?)
}
