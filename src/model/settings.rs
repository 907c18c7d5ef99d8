//! The settings that `pattn fit` and `pattn.Regressor` share.

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use tch::{Cuda, Device};

use super::Unit;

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
    /// Networks whose forecasts are averaged [default: 4]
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
    /// The optimiser's largest step size [default: 0.012]
    #[arg(long, value_name = "RATE", help_heading = "Tuning")]
    pub learning_rate: Option<f64>,
}

/// The tuning [`Settings`], checked and with the defaults filled in.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub steps: usize,
    pub members: usize,
    pub width: usize,
    pub depth: usize,
    pub particles: usize,
    pub batch_size: usize,
    pub learning_rate: f64,
}

impl Settings {
    /// Refuses values that cannot work.
    pub fn check(&self) -> Result<()> {
        ensure!(self.angles.is_empty() || self.unit.is_some(), "`angles` needs `unit`, either deg or rad");
        device(self.device.as_deref())?;
        self.tuning().map(drop)
    }

    pub(super) fn tuning(&self) -> Result<Tuning> {
        let count = |name: &str, given: Option<usize>, default: usize, least: usize, most: usize| {
            let count = given.unwrap_or(default);
            ensure!((least..=most).contains(&count), "`{name}` expected {least} to {most}, got {count}");
            Ok(count)
        };
        let learning_rate = self.learning_rate.unwrap_or(0.012);
        let usable = learning_rate.is_finite() && learning_rate > 0.0;
        ensure!(usable, "`learning_rate` expected a positive number, got {learning_rate}");
        Ok(Tuning {
            steps: count("steps", self.steps, 4000, 1, 1_000_000_000)?,
            members: count("members", self.members, 4, 1, 64)?,
            width: count("width", self.width, 96, 1, 4096)?,
            depth: count("depth", self.depth, 3, 1, 16)?,
            particles: count("particles", self.particles, 8192, 8, 65_536)?,
            batch_size: count("batch_size", self.batch_size, 256, 1, 65_536)?,
            learning_rate,
        })
    }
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
