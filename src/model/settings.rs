//! The settings that `pattn fit` and `pattn.Regressor` share.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use tch::{Cuda, Device};

use super::course::anchored::Anchored;
use super::{Loss, Unit};

const MOST_PARTICLES: usize = 65_536;

/// How a forecast becomes one point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Readout {
    /// The median where it lies in the set, and otherwise the medoid
    #[default]
    Auto,
    /// The point of least expected distance
    Median,
    /// The point of least expected squared distance
    Mean,
    /// The particle of least expected distance
    Medoid,
    /// The most likely particle
    Mode,
    /// The average, as in a classical transformer; it can leave a set that is not convex
    Expectation,
}

/// Which layers of paper 1's network learn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Training {
    /// Every layer
    #[default]
    All,
    /// Only the last, on random hidden layers
    Last,
    /// Only the last, in one step: ridge regression on the labels, projected onto the simplex
    Ridge,
}

/// How to fit. The defaults suit most data.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Unit of every column that holds an angle
    #[arg(long)]
    pub unit: Option<Unit>,
    /// Features that are angles
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    pub angles: Vec<String>,
    /// Features to use although they look like identifiers
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    pub force: Vec<String>,
    /// How a forecast becomes one point
    #[arg(long, value_enum, default_value_t)]
    pub readout: Readout,
    /// The same seed gives the same model on the same machine
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    pub device: Option<String>,
    /// Most training steps for each network [default: 4000]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub steps: Option<usize>,
    /// Networks whose forecasts are averaged [default: 4, or 1 with --anchors]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub members: Option<usize>,
    /// Units in each hidden layer [default: 96]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub width: Option<usize>,
    /// Hidden layers [default: 3]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub depth: Option<usize>,
    /// Most particles, beside the points of a listed set [default: 8192]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub particles: Option<usize>,
    /// Rows in each training step [default: 256]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub batch_size: Option<usize>,
    /// The optimiser's largest step size [default: 0.01]
    #[arg(long, value_name = "RATE", help_heading = "Tuning")]
    pub learning_rate: Option<f64>,
    /// What training minimises [default: energy_score, or brier_score with --anchors]
    #[arg(long, value_enum, help_heading = "Paper 1")]
    pub loss: Option<Loss>,
    /// Use the paper's network, with one logit for each of this many of the particles
    #[arg(long, value_name = "N", help_heading = "Paper 1")]
    pub anchors: Option<usize>,
    /// The nearest particles that share an anchor's mass [default: 1]
    #[arg(long, value_name = "Q", help_heading = "Paper 1")]
    pub neighbours: Option<usize>,
    /// Make the network a ReLU encoder into this many numbers, and a smooth decoder
    #[arg(long, value_name = "D", help_heading = "Paper 1")]
    pub latent: Option<usize>,
    /// Which layers learn [default: all]
    #[arg(long, value_enum, help_heading = "Paper 1")]
    pub training: Option<Training>,
}

/// The tuning [`Settings`], checked and with the defaults filled in.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    pub steps: usize,
    pub members: usize,
    pub width: usize,
    pub depth: usize,
    pub particles: usize,
    pub batch_size: usize,
    pub learning_rate: f64,
    pub loss: Loss,
    /// Paper 1's network, in place of the default one.
    pub anchored: Option<Anchored>,
}

impl Settings {
    /// Refuses values that cannot work.
    pub fn check(&self) -> Result<()> {
        ensure!(self.angles.is_empty() || self.unit.is_some(), "`angles` needs `unit`, either deg or rad");
        device(self.device.as_deref())?;
        self.tuning().map(drop)
    }

    pub(super) fn tuning(&self) -> Result<Tuning> {
        let particles = count("particles", self.particles, 8192, 8, MOST_PARTICLES)?;
        let (anchored, (width, depth)) = (self.anchored(particles)?, layers(self.width, self.depth)?);
        let learning_rate = self.learning_rate.unwrap_or(0.01);
        let usable = learning_rate.is_finite() && learning_rate > 0.0;
        ensure!(usable, "`learning_rate` expected a positive number, got {learning_rate}");
        Ok(Tuning {
            steps: count("steps", self.steps, 4000, 1, 1_000_000_000)?,
            members: count("members", self.members, if anchored.is_some() { 1 } else { 4 }, 1, 64)?,
            width,
            depth,
            particles,
            batch_size: count("batch_size", self.batch_size, 256, 1, 65_536)?,
            learning_rate,
            loss: self.loss.unwrap_or(if anchored.is_some() { Loss::BrierScore } else { Loss::EnergyScore }),
            anchored,
        })
    }

    fn anchored(&self, particles: usize) -> Result<Option<Anchored>> {
        let Some(anchors) = self.anchors else {
            let is_plain = self.neighbours.is_none() && self.latent.is_none() && self.training.is_none();
            ensure!(is_plain, "`neighbours`, `latent` and `training` belong to paper 1's network; set `anchors` too");
            return Ok(None);
        };
        let (anchors, training) = (count("anchors", None, anchors, 1, particles)?, self.training.unwrap_or_default());
        let fits_labels = training != Training::Ridge || self.loss.is_none_or(|loss| loss == Loss::BrierScore);
        ensure!(fits_labels, "ridge regression fits Algorithm 1's labels, so `loss` can only be brier_score");
        Ok(Some(Anchored {
            anchors,
            neighbours: count("neighbours", self.neighbours, 1, 1, particles.min(MOST_PARTICLES / anchors))?,
            latent: self.latent.map(|latent| count("latent", None, latent, 1, 4096)).transpose()?,
            training,
        }))
    }
}

/// The width and the depth of a network, checked and with the defaults filled in.
pub(crate) fn layers(width: Option<usize>, depth: Option<usize>) -> Result<(usize, usize)> {
    Ok((count("width", width, 96, 1, 4096)?, count("depth", depth, 3, 1, 16)?))
}

/// The setting `name`, checked to be from `least` to `most`.
pub(crate) fn count(name: &str, given: Option<usize>, default: usize, least: usize, most: usize) -> Result<usize> {
    let count = given.unwrap_or(default);
    ensure!((least..=most).contains(&count), "`{name}` expected {least} to {most}, got {count}");
    Ok(count)
}

/// The device called `name`, if this machine has it; the CPU by default.
pub fn device(name: Option<&str>) -> Result<Device> {
    let name = name.unwrap_or("cpu");
    let index = match name.strip_prefix("cuda:").map(str::parse::<u16>) {
        None if name == "cpu" => return Ok(Device::Cpu),
        None if name == "cuda" => 0,
        Some(Ok(index)) => index,
        _ => bail!("`device` expected cpu, cuda or cuda:N, got `{name}`"),
    };
    let count = Cuda::device_count();
    ensure!(i64::from(index) < count, "`device` is {name}, but PyTorch finds {count} GPUs here; use cpu");
    Ok(Device::Cuda(index.into()))
}
