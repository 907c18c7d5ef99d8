//! The default model: an ensemble of small networks that score the particles of a set from a row's features.
//!
//! [`Fit`] makes a [`Model`], which makes a [`Forecast`] for each batch of rows.

mod answers;
pub(crate) mod chart;
mod clusters;
mod course;
mod data;
mod direct;
pub(crate) mod draw;
mod encoder;
mod ensemble;
mod evaluate;
mod file;
mod fit;
mod folds;
mod forecast;
mod held_out;
mod learner;
pub(crate) mod network;
pub(crate) mod optimiser;
mod pool;
mod reading;
mod readout;
mod region;
pub(crate) mod ridge;
mod scaling;
pub(crate) mod schedule;
mod school;
pub(crate) mod settings;
mod target;
mod train;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::{Device, Tensor};

use crate::Space;
pub use crate::kernel::archive::check_writable;
use crate::kernel::runtime::chunks;
use crate::set::Set;
pub use answers::Answers;
pub use clusters::PATCHES;
pub use course::loss::Loss;
pub use data::{Categories, Column, Data, Values};
pub(crate) use direct::Pull;
pub use encoder::{BadFeature, FeatureKind};
pub use evaluate::{FactorScore, Scores};
pub use fit::{Event, Fit};
pub use forecast::Forecast;
pub(crate) use readout::read_out;
pub use region::Region;
pub use settings::{Readout, Settings, Training, device};
pub use target::*;
pub use train::Checkpoint;

/// A good number of rows for one [`Forecast`], which holds a mass for each row and particle.
pub const BATCH: usize = 256;

/// All of a model but its set and its tensors.
#[derive(Clone, Serialize, Deserialize)]
struct About {
    target: Target,
    settings: Settings,
    features: encoder::Encoder,
    /// In the chart, answers closer than this are one.
    resolution: f64,
    /// In the space, no patch is narrower than this.
    least_spread: f64,
    /// Set if there is a direct estimate.
    pull: Option<Pull>,
    curve: Vec<Checkpoint>,
    interrupted: bool,
    source: Value,
}

/// A fitted model.
pub struct Model {
    about: About,
    set: Set,
    members: Vec<ensemble::Member>,
    direct: Option<direct::Direct>,
    /// `[particles, *point]` in float64, and the logarithm of their prior masses.
    particles: Tensor,
    prior: Tensor,
    /// On the CPU: the particles in the chart, and the share of the training targets at each.
    coordinates: Tensor,
    marginal: Tensor,
    /// The sorted conformity scores of held-out rows.
    calibration: Vec<f64>,
}

impl Model {
    /// The columns that a forecast needs.
    pub fn features(&self) -> Vec<(&str, FeatureKind)> {
        self.about.features.0.iter().map(|feature| (feature.name.as_str(), feature.kind())).collect()
    }

    /// The labels that the categorical feature `name` had in training, sorted.
    pub fn labels(&self, name: &str) -> Option<&[String]> {
        self.about.features.0.iter().find(|feature| feature.name == name)?.labels()
    }

    /// The labels of `column` that training did not meet.
    pub fn unseen<'a>(&self, column: &'a Column) -> Vec<&'a str> {
        let (Values::Categories(given), Some(known)) = (&column.values, self.labels(&column.name)) else {
            return Vec::new();
        };
        given.labels.iter().filter(|label| known.binary_search(label).is_err()).map(String::as_str).collect()
    }

    /// What is predicted, and how the user writes it.
    pub fn target(&self) -> &Target {
        &self.about.target
    }

    /// The space, with its sizes and scales.
    pub fn space(&self) -> &Space {
        self.about.target.space()
    }

    /// The set that predictions lie in, unless it is the whole space.
    pub fn within(&self) -> Option<&Set> {
        Some(&self.set).filter(|set| !set.is_whole())
    }

    /// How it was fitted.
    pub fn settings(&self) -> &Settings {
        &self.about.settings
    }

    /// What [`Fit::source`] held.
    pub fn source(&self) -> &Value {
        &self.about.source
    }

    /// The training curve.
    pub fn curve(&self) -> &[Checkpoint] {
        &self.about.curve
    }

    /// Whether training was stopped before its end.
    pub fn interrupted(&self) -> bool {
        self.about.interrupted
    }

    /// Moves the networks and the particles.
    pub fn to_device(&mut self, device: Device) {
        self.members = self.members.iter().map(|member| member.to_device(device)).collect();
        self.direct = self.direct.as_ref().map(|direct| direct.to_device(device));
        (self.particles, self.prior) = (self.particles.to_device(device), self.prior.to_device(device));
    }

    /// Refuses a read-out that could leave the model's set.
    pub fn check_readout(&self, readout: Readout) -> Result<()> {
        readout::check(&self.set, readout)
    }

    /// One row: the forecast that ignores the features, and gives the training targets equal masses.
    pub fn baseline(&self) -> Forecast<'_> {
        Forecast::new(self, self.marginal.unsqueeze(0).to_device(self.prior.device()))
    }

    /// The forecast for all rows of `columns`, which are matched by name. Any other columns are ignored.
    pub fn forecast(&self, columns: &[Column]) -> Result<Forecast<'_>> {
        Ok(self.forecast_of(&self.about.features.encode(columns, rows_of(columns)?)?))
    }

    /// Forecasts for [`BATCH`] rows at a time.
    pub fn forecasts(&self, columns: &[Column]) -> Result<impl Iterator<Item = Forecast<'_>>> {
        self.batches(columns, rows_of(columns)?)
    }

    fn batches(&self, columns: &[Column], rows: usize) -> Result<impl Iterator<Item = Forecast<'_>> + use<'_>> {
        let inputs = self.about.features.encode(columns, rows)?;
        let batch =
            move |own: std::ops::Range<usize>| inputs.map(|all| all.narrow(0, own.start as i64, own.len() as i64));
        Ok(chunks(rows, BATCH).map(move |own| self.forecast_of(&batch(own))))
    }

    fn forecast_of(&self, inputs: &encoder::Inputs) -> Forecast<'_> {
        let inputs = inputs.to_device(self.prior.device());
        let masses = ensemble::masses(&self.members, &self.prior, &inputs);
        Forecast { inputs: Some(inputs), ..Forecast::new(self, masses) }
    }
}

fn rows_of(columns: &[Column]) -> Result<usize> {
    columns.first().map(Column::rows).context("expected at least one column, to tell the number of rows")
}
