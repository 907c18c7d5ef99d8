//! A model's measures for a batch of rows, and what can be read from them.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;
use tch::{Device, Kind, Tensor};

use super::draw::{draw, gather};
use super::encoder::Inputs;
use super::readout::read_out;
use super::{Model, Pull, Readout};

/// The most numbers in one call's samples.
const MOST_SAMPLED: usize = 1 << 30;

/// One measure for each row. Every result is on the CPU in float64, and every point lies in the model's set.
pub struct Forecast<'a> {
    pub(super) model: &'a Model,
    /// `[rows, particles]`, on the model's device.
    pub(super) masses: Tensor,
    /// What a direct estimate is made from.
    pub(super) inputs: Option<Inputs>,
}

impl<'a> Forecast<'a> {
    pub(super) fn new(model: &'a Model, masses: Tensor) -> Self {
        Self { model, masses, inputs: None }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.masses.size()[0] as usize
    }

    /// `[rows, particles]`. Each row sums to 1.
    pub fn masses(&self) -> Tensor {
        let masses = self.masses.to_device(Device::Cpu).to_kind(Kind::Double);
        &masses / masses.sum_dim_intlist(1, true, None)
    }

    /// `[particles, *point]`.
    pub fn particles(&self) -> Tensor {
        self.model.particles.to_device(Device::Cpu)
    }

    pub(super) fn logits(&self) -> Tensor {
        self.masses.log().to_kind(Kind::Double)
    }

    /// The direct estimate and how to follow it, if the model makes one.
    pub(super) fn direct(&self) -> Option<(Pull, Tensor)> {
        Some((self.model.about.pull?, self.model.direct.as_ref()?.estimate(self.inputs.as_ref()?)))
    }

    /// `[rows, *point]`, by `readout` or else by the model's own.
    pub fn point(&self, readout: Option<Readout>) -> Result<Tensor> {
        let readout = readout.unwrap_or(self.model.settings().readout);
        let direct = (readout == Readout::Auto).then(|| self.direct()).flatten();
        let direct = direct.as_ref().map(|(pull, estimate)| (*pull, estimate));
        let points = read_out(&self.model.set, readout, &self.logits(), &self.model.particles, direct)?;
        Ok(points.to_device(Device::Cpu))
    }

    /// `[rows, count, *point]`: independent draws.
    pub fn sample(&self, count: usize, random: &mut StdRng) -> Result<Tensor> {
        let most = MOST_SAMPLED / (self.rows() * self.model.space().width()).max(1);
        ensure!(count <= most, "expected at most {most} samples for each of {} rows, got {count}", self.rows());
        let levels: Vec<f64> = (0..self.rows() * count).map(|_| random.random()).collect();
        Ok(gather(&self.particles(), &draw(&self.masses, count, |row, draw| levels[row * count + draw])))
    }
}
