//! A file's numeric columns as one tensor.

use anyhow::{Error, Result, ensure};
use tch::Tensor;

use super::kind::{Kind, holds_quantities};
use super::{Reader, Table, listed};

/// Columns in which every cell is a finite number.
pub struct Numeric {
    /// As the header has them.
    pub names: Vec<String>,
    /// `[rows, columns]` in float64.
    pub values: Tensor,
    /// What was left out, for the user.
    pub notes: Vec<String>,
    table: Table,
}

impl Numeric {
    /// `error` with the file's name, and with its line if it is a [`BadRow`](crate::model::BadRow).
    pub fn locate(&self, error: Error) -> Error {
        self.table.locate(error)
    }
}

impl Reader {
    /// The columns called `names`, or every named column of numbers if `names` is empty.
    pub fn numeric(mut self, names: &[String]) -> Result<Numeric> {
        let places = if names.is_empty() { (0..self.names().len()).collect() } else { self.find(names)? };
        let mut table = self.read_all(&places)?;
        let mut notes = Vec::new();
        if names.is_empty() {
            let (kept, others): (Vec<_>, Vec<_>) = table.columns.into_iter().partition(|cells| {
                !cells.name.is_empty()
                    && match Kind::of(cells) {
                        Kind::Labels => holds_quantities(cells),
                        kind => kind == Kind::Numbers,
                    }
            });
            ensure!(!kept.is_empty(), "{} has no column of numbers", self.file());
            let others: Vec<_> =
                others.iter().map(|cells| if cells.name.is_empty() { "no name" } else { &cells.name }).collect();
            if !others.is_empty() {
                notes.push(format!("{}: left out {}: not named columns of numbers", self.file(), listed(&others)));
            }
            table.columns = kept;
        }
        let values = table.numbers()?;
        let gaps = values.isnan().nonzero();
        if gaps.numel() > 0 {
            let [row, column] = [0, 1].map(|axis| gaps.int64_value(&[0, axis]) as usize);
            return Err(table.columns[column].fault(row, "the value is missing; fill it in or delete the row"));
        }
        Ok(Numeric { names: table.columns.iter().map(|cells| cells.name.clone()).collect(), values, notes, table })
    }
}
