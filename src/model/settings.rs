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
    /// How a forecast becomes one point
    #[arg(long, value_enum, default_value_t)]
    pub readout: Readout,
    /// The same seed gives the same model on the same machine
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    pub device: Option<String>,
    /// Most training steps for each network [default: chosen from the data]
    #[arg(long, value_name = "N", help_heading = "Tuning")]
    pub steps: Option<usize>,
}

impl Settings {
    /// Refuses values that cannot work.
    pub fn check(&self) -> Result<()> {
        ensure!(self.steps != Some(0), "`steps` expected at least 1, got 0");
        ensure!(self.angles.is_empty() || self.unit.is_some(), "`angles` needs `unit`, either deg or rad");
        device(self.device.as_deref()).map(drop)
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
