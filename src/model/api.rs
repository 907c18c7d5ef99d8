//! The signatures of the model, ahead of their bodies.
#![allow(missing_docs, unused_variables)]

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;
use rand::rngs::StdRng;
use serde::Serialize;
use tch::{Device, Tensor};

use super::{Column, Data, Readout, Settings, Target};
use crate::Space;
use crate::set::Set;

pub const BATCH: usize = 1024;
pub const PATCHES: usize = 8;
pub enum Event {
    Message(String),
    Progress { done: f64, score: Option<f64> },
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureKind {
    Number,
    Angle,
    Category,
}
#[derive(Clone, Debug, Serialize)]
pub struct Checkpoint {
    pub member: usize,
    pub step: usize,
    pub train: f64,
    pub validation: f64,
}
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    pub rows: usize,
    pub mean_distance: f64,
    pub energy_score: f64,
    pub max_violation: f64,
    pub coverage: f64,
    pub region_size: f64,
    pub patches: f64,
    pub baseline_mean_distance: f64,
    pub baseline_energy_score: f64,
    pub calibration: Vec<(f64, f64)>,
}
pub struct Answers {
    pub points: Tensor,
    pub probabilities: Tensor,
}
pub struct Region {
    pub centres: Tensor,
    pub radii: Tensor,
}
impl Region {
    pub fn contains(&self, points: &Tensor) -> Result<Tensor> {
        todo!()
    }
}
pub struct Fit {
    pub target: Target,
    pub settings: Settings,
    pub within: Option<Set>,
    pub validation: Option<Data>,
    pub source: serde_json::Value,
}
impl Fit {
    pub fn new(target: Target, settings: Settings) -> Self {
        todo!()
    }
    pub fn run(self, data: &Data, watch: &mut dyn FnMut(Event) -> ControlFlow<()>) -> Result<Model> {
        todo!()
    }
}
pub fn check_writable(path: &Path) -> Result<()> {
    todo!()
}
pub struct Forecast<'a>(pub &'a Model);
impl Forecast<'_> {
    pub fn point(&self, readout: Option<Readout>) -> Result<Tensor> {
        todo!()
    }
    pub fn sample(&self, count: usize, random: &mut StdRng) -> Result<Tensor> {
        todo!()
    }
    pub fn masses(&self) -> Tensor {
        todo!()
    }
    pub fn particles(&self) -> Tensor {
        todo!()
    }
    pub fn answers(&self, count: usize) -> Result<Answers> {
        todo!()
    }
    pub fn region(&self, coverage: f64) -> Result<Region> {
        todo!()
    }
}
pub struct Model;
impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        todo!()
    }
    pub fn save(&self, path: &Path) -> Result<()> {
        todo!()
    }
    pub fn to_device(&mut self, device: Device) {
        todo!()
    }
    pub fn interrupted(&self) -> bool {
        todo!()
    }
    pub fn features(&self) -> Vec<(&str, FeatureKind)> {
        todo!()
    }
    pub fn target(&self) -> &Target {
        todo!()
    }
    pub fn space(&self) -> &Space {
        todo!()
    }
    pub fn within(&self) -> Option<&Set> {
        todo!()
    }
    pub fn settings(&self) -> &Settings {
        todo!()
    }
    pub fn source(&self) -> &serde_json::Value {
        todo!()
    }
    pub fn curve(&self) -> &[Checkpoint] {
        todo!()
    }
    pub fn baseline(&self) -> Result<Forecast<'_>> {
        todo!()
    }
    pub fn check_readout(&self, readout: Readout) -> Result<()> {
        todo!()
    }
    pub fn forecast(&self, columns: &[Column]) -> Result<Forecast<'_>> {
        todo!()
    }
    pub fn forecasts(&self, columns: &[Column]) -> Result<impl Iterator<Item = Result<Forecast<'_>>>> {
        Ok(std::iter::once(self.forecast(columns)))
    }
    pub fn evaluate(&self, data: &Data, coverage: f64) -> Result<Scores> {
        todo!()
    }
}
