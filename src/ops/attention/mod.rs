//! The expectation of a measure.

pub(super) mod cpu;
mod cuda;
mod reference;

use anyhow::Result;
use tch::Tensor;

use super::call::Call;
use super::cuda::Kernels;
use super::measure::Measure;
use super::operator::{Operator, Plan, Results, cpu_kernels};
use super::registry::function;

function! {
    /// The expectation in the space's embedding (paper 1, Lemma C.2). It may lie outside the space.
    ///
    /// Returns `[..., *embedded point]`.
    attention / fused_attention(
        logits, particles: &Tensor, weights: Option<&Tensor>, space: &str
    ) -> Tensor
}

pub struct Attention;

impl Operator for Attention {
    fn schema(&self) -> &'static str {
        "attention(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        Measure::new(call).map(|measure| measure.plan(&measure.space.embedded_shape()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::attention(call)?, None))
    }

    cpu_kernels!();
}
