//! Turns a table's columns into the features and targets of a model.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{Cells, Options, Reader, Table, counted, date, listed};
use crate::model::{BadFeature, Column, Data, FeatureKind, Model, Target, Unit};

/// How a column becomes features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    Number,
    Angle(Unit),
    Category,
    Date,
}

/// The part of a [`Schema`] that a model does not know by itself, and keeps in its file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    missing: Vec<String>,
    dates: Vec<String>,
}

/// Which columns a model needs, and how each is read.
pub struct Schema {
    pub(super) inputs: Vec<(String, Reading)>,
    pub(super) options: Options,
}

/// Rows of a file whose targets are known.
pub struct Examples {
    /// As a model takes them.
    pub data: Data,
    /// The line of each.
    pub lines: Vec<u64>,
    /// What was skipped or seems wrong, for the user.
    pub notes: Vec<String>,
}

impl Schema {
    /// How `model` reads tables, with `options` added to those that it was fitted with.
    pub fn of(model: &Model, options: &Options) -> Result<Self> {
        let stored = Option::<Stored>::deserialize(model.source()).context("the model file is corrupt")?;
        let Stored { missing, dates } = stored.unwrap_or_default();
        let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
        for (name, kind) in model.features() {
            let date = dates.iter().find(|date| date::feature_names(date).iter().any(|part| part == name));
            match (date, kind, model.settings().unit) {
                (Some(date), ..) => inputs.extend(seen.insert(date).then(|| (date.clone(), Reading::Date))),
                (_, FeatureKind::Category, _) => inputs.push((name.to_owned(), Reading::Category)),
                (_, FeatureKind::Angle, Some(unit)) => inputs.push((name.to_owned(), Reading::Angle(unit))),
                _ => inputs.push((name.to_owned(), Reading::Number)),
            }
        }
        Ok(Self {
            inputs,
            options: Options { missing: [missing, options.missing.clone()].concat(), ..options.clone() },
        })
    }

    /// What the model file must keep for [`Schema::of`].
    pub fn store(&self) -> serde_json::Value {
        let dates = self.inputs.iter().filter(|(_, reading)| *reading == Reading::Date).map(|(name, _)| name.clone());
        serde_json::json!(Stored { missing: self.options.missing.clone(), dates: dates.collect() })
    }

    /// Opens `path`, and finds the places of the columns `others` and then of the features.
    pub fn open(&self, path: &Path, others: &[String]) -> Result<(Reader, Vec<usize>, Vec<usize>)> {
        let names: Vec<_> = self.inputs.iter().map(|(name, _)| name.clone()).collect();
        let reader = Reader::open(path, &self.options, &[others, &names].concat())?;
        let (others, features) = (reader.find(others)?, reader.find(&names)?);
        Ok((reader, others, features))
    }

    /// The features in `table`, whose columns are those that [`Schema::open`] found.
    pub fn features(&self, table: Table) -> Result<Vec<Column>> {
        let mut features = Vec::new();
        for ((name, reading), cells) in self.inputs.iter().zip(table.columns) {
            features.extend(reading.apply(name, &cells)?);
        }
        Ok(features)
    }

    /// The rows of `path` that have a target.
    pub fn examples(&self, path: &Path, target: &Target) -> Result<Examples> {
        let (mut reader, targets, features) = self.open(path, target.columns())?;
        let mut table = reader.read_all(&[targets.as_slice(), &features].concat())?;
        let (targets, values, notes) = split_targets(&mut table, targets.len())?;
        let points = target.to_points(&values).map_err(|error| targets.locate(error))?;
        Ok(Examples {
            data: Data { features: self.features(table)?, points, groups: None },
            lines: targets.lines.to_vec(),
            notes,
        })
    }
}

impl Reading {
    pub(super) fn apply(self, name: &str, cells: &Cells) -> Result<Vec<Column>> {
        Ok(match self {
            Self::Date => {
                date::date_features(name, &cells.labels().collect()).map_err(|error| match error.downcast() {
                    Ok(BadFeature { row, reason, .. }) => cells.fault(row, reason),
                    Err(error) => error,
                })?
            }
            Self::Category => vec![Column::categories(name, cells.labels())],
            Self::Number => vec![Column::numbers(name, cells.numbers()?)],
            Self::Angle(unit) => {
                let angles = cells.numbers()?;
                for (row, &angle) in angles.iter().enumerate() {
                    unit.radians(angle).map_err(|error| cells.fault(row, error))?;
                }
                vec![Column::numbers(name, angles)]
            }
        })
    }
}

/// Takes the first `count` columns from `table` with their values, and drops the rows where one is missing.
pub(super) fn split_targets(table: &mut Table, count: usize) -> Result<(Table, Tensor, Vec<String>)> {
    let mut targets = table.take(count);
    let values = targets.numbers()?;
    let known = values.isnan().any_dim(1, false).logical_not();
    let kept = Vec::<bool>::try_from(&known)?;
    let Some(first) = kept.iter().position(|kept| !kept) else { return Ok((targets, values, vec![])) };
    let (file, names) = (&table.origin.file, targets.columns.iter().map(|cells| &cells.name).collect::<Vec<_>>());
    ensure!(kept.contains(&true), "{file}: no row has a value for the target {}", listed(&names));
    let skipped = counted(kept.iter().filter(|kept| !**kept).count(), "row");
    let note = format!("{file}: skipped {skipped} with no target, starting at line {}", table.lines[first]);
    table.retain(&kept);
    targets.retain(&kept);
    Ok((targets, values.index(&[Some(known)]), vec![note]))
}
