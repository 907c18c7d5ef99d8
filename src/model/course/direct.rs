//! A plain network that estimates the target's embedding, trained on its distance from the target.

use anyhow::Result;
use tch::Tensor;

use super::{Course, Rows, Step};
use crate::model::chart::lengths;
use crate::model::encoder::Encoder;
use crate::model::network::{self, Parameter};
use crate::model::settings::Tuning;

pub struct Regression(pub Vec<Parameter>);

impl Regression {
    /// For targets with this many coordinates.
    pub fn new(encoder: &Encoder, tuning: &Tuning, coordinates: i64) -> Self {
        Self(network::row_parameters(encoder, tuning, coordinates))
    }
}

impl Course for Regression {
    fn parameters(&self) -> &[Parameter] {
        &self.0
    }

    fn gradient(&self, weights: &[Tensor], step: Step) -> Result<(Tensor, Tensor)> {
        let mut score = Tensor::new();
        let gradient = network::differentiate(weights, |weights| {
            let loss = self.score(weights, &step.rows)?;
            score = loss.detach();
            Ok(loss)
        })?;
        Ok((score, gradient))
    }

    fn score(&self, weights: &[Tensor], rows: &Rows) -> Result<Tensor> {
        Ok(lengths(&(network::queries(weights, &rows.inputs) - &rows.targets)).mean(None))
    }
}
