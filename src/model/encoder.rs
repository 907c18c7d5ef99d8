//! Turns named columns into a network's inputs.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use super::reading::{IDENTIFIER, Reading};
use super::{Column, Event, Settings, Values};

const MOST_FEATURES: usize = 10_000;

/// What a model takes a feature to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FeatureKind {
    /// A number.
    Number,
    /// An angle, in the unit of the settings.
    Angle,
    /// A label.
    Category,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    #[serde(flatten)]
    pub reading: Reading,
}

/// The features that a model uses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoder(pub Vec<Feature>);

/// Encoded rows.
pub struct Inputs {
    /// `[rows, numbers]`, float32.
    pub numbers: Tensor,
    /// `[rows, categorical features]`: rows of the table of labels. Row 0 stands for any unseen label.
    pub codes: Tensor,
}

impl Inputs {
    /// Applies `f` to both tensors.
    pub fn map(&self, f: impl Fn(&Tensor) -> Tensor) -> Self {
        Self { numbers: f(&self.numbers), codes: f(&self.codes) }
    }

    pub fn select(&self, rows: &Tensor) -> Self {
        self.map(|tensor| tensor.index_select(0, rows))
    }

    pub fn to_device(&self, device: Device) -> Self {
        self.map(|tensor| tensor.to_device(device))
    }

    pub fn rows(&self) -> usize {
        self.numbers.size()[0] as usize
    }
}

impl Feature {
    pub fn kind(&self) -> FeatureKind {
        match self.reading {
            Reading::Number { .. } => FeatureKind::Number,
            Reading::Angle { .. } => FeatureKind::Angle,
            Reading::Category { .. } => FeatureKind::Category,
        }
    }

    /// A category's labels, in order.
    pub fn labels(&self) -> Option<&[String]> {
        if let Reading::Category { labels } = &self.reading { Some(labels) } else { None }
    }

    fn numbers(&self) -> usize {
        match self.reading {
            Reading::Number { missing, .. } => 1 + usize::from(missing),
            Reading::Angle { missing, .. } => 2 + usize::from(missing),
            Reading::Category { .. } => 0,
        }
    }

    fn encode(&self, x: f64, out: &mut [f32]) -> Result<()> {
        ensure!(!x.is_infinite(), "expected a finite number or a missing value, got {x}");
        let (first, second) = match self.reading {
            _ if x.is_nan() => (0.0, 0.0),
            Reading::Angle { unit, .. } => unit.radians(x)?.sin_cos(),
            Reading::Number { scaling, .. } => (scaling.apply(x), 0.0),
            Reading::Category { .. } => unreachable!("categories have no numbers"),
        };
        out.iter_mut().zip([first, second, 0.0]).for_each(|(out, value)| *out = value as f32);
        if let Reading::Number { missing: true, .. } | Reading::Angle { missing: true, .. } = self.reading {
            out[out.len() - 1] = f32::from(x.is_nan());
        }
        Ok(())
    }
}

impl Encoder {
    /// Also returns messages that say how each column was read.
    pub fn fit(columns: &[Column], settings: &Settings) -> Result<(Self, Vec<Event>)> {
        let count = columns.len();
        ensure!(count <= MOST_FEATURES, "expected at most {MOST_FEATURES} features, got {count}");
        let mut names = HashSet::new();
        for Column { name, .. } in columns {
            ensure!(names.insert(name), "two features are called `{name}`; rename one");
        }
        for (setting, given) in [("angles", &settings.angles), ("force", &settings.force)] {
            if let Some(name) = given.iter().find(|name| !names.contains(name)) {
                bail!("`{setting}` names `{name}`, which is not a feature");
            }
        }
        let (mut features, mut messages, mut groups) = (Vec::new(), Vec::new(), Vec::<(String, Vec<&str>)>::new());
        for column in columns {
            match Reading::choose(column, settings, count == 1)? {
                Err(reason) => {
                    let event = if reason == IDENTIFIER { Event::Warning } else { Event::Message };
                    messages.push(event(format!("left out `{}`: {reason}", column.name)));
                }
                Ok(reading) => {
                    let description = reading.describe();
                    match groups.iter_mut().find(|(known, _)| *known == description) {
                        Some((_, names)) => names.push(&column.name),
                        None => groups.push((description, vec![&column.name])),
                    }
                    features.push(Feature { name: column.name.clone(), reading });
                }
            }
        }
        messages
            .extend(groups.iter().map(|(what, names)| Event::Message(format!("read as {what}: {}", names.join(", ")))));
        if features.is_empty() {
            messages.push(Event::Warning("no feature is usable, so every row gets the same forecast".into()));
        }
        Ok((Self(features), messages))
    }

    /// Columns of [`Inputs::numbers`]. A network needs one, so without numeric features it is all zeros.
    pub fn numbers(&self) -> usize {
        self.0.iter().map(Feature::numbers).sum::<usize>().max(1)
    }

    /// Columns of [`Inputs::codes`].
    pub fn categories(&self) -> usize {
        self.0.iter().filter_map(Feature::labels).count()
    }

    /// Rows in the table of labels: row 0, then for each categorical feature one for a gap and one for each label.
    pub fn table_rows(&self) -> usize {
        1 + self.0.iter().filter_map(Feature::labels).map(|labels| 1 + labels.len()).sum::<usize>()
    }

    /// Encodes `rows` rows of `columns`, which are matched by name.
    pub fn encode(&self, columns: &[Column], rows: usize) -> Result<Inputs> {
        let columns: HashMap<_, _> = columns.iter().map(|column| (&column.name, column)).collect();
        let (width, categories) = (self.numbers(), self.categories());
        let (mut numbers, mut codes) = (vec![0f32; rows * width], vec![0i64; rows * categories]);
        let (mut start, mut category, mut gap) = (0, 0, 1);
        for feature @ Feature { name, .. } in &self.0 {
            let column = columns.get(name).with_context(|| format!("the feature `{name}` is missing"))?;
            ensure!(column.rows() == rows, "the feature `{name}` expected {rows} rows, got {}", column.rows());
            match (&column.values, feature.labels()) {
                (Values::Numbers(values), None) => {
                    for (row, (&x, out)) in values.iter().zip(numbers.chunks_mut(width)).enumerate() {
                        let encoded = feature.encode(x, &mut out[start..][..feature.numbers()]);
                        encoded.map_err(|reason| BadFeature { name: name.clone(), row, reason: reason.to_string() })?;
                    }
                    start += feature.numbers();
                }
                (Values::Categories(given), Some(labels)) => {
                    let place = |label| labels.binary_search(label).map_or(0, |index| gap + 1 + index);
                    let places: Vec<usize> = given.labels.iter().map(place).collect();
                    for (code, out) in given.codes.iter().zip(codes.chunks_mut(categories)) {
                        out[category] = code.map_or(gap, |code| places[code as usize]) as i64;
                    }
                    (category, gap) = (category + 1, gap + 1 + labels.len());
                }
                (Values::Numbers(_), _) => bail!("the feature `{name}` expected categories, got numbers"),
                (Values::Categories(_), _) => bail!("the feature `{name}` expected numbers, got text"),
            }
        }
        Ok(Inputs {
            numbers: Tensor::from_slice(&numbers).view([rows as i64, width as i64]),
            codes: Tensor::from_slice(&codes).view([rows as i64, categories as i64]),
        })
    }
}

/// A feature's cell that cannot be read.
#[derive(Debug)]
pub struct BadFeature {
    /// The column.
    pub name: String,
    /// Counted from 0.
    pub row: usize,
    /// The cause and the cure.
    pub reason: String,
}

impl std::fmt::Display for BadFeature {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "feature `{}`, row {}: {}", self.name, self.row, self.reason)
    }
}

impl std::error::Error for BadFeature {}
