//! The masses of the particles.

mod cpu;
mod cuda;

use anyhow::Result;
use tch::Tensor;

use super::call::Call;
use super::cuda::Kernels;
use super::measure::Measure;
use super::measure::reference::Formula;
use super::operator::{Operator, Plan, Results, cpu_kernels};
use super::registry::function;

function! {
    /// The mass of each particle: the softmax of `logits [..., N]`, times `weights [N, Q]` if given.
    ///
    /// Returns `[..., N]` or `[..., N, Q]`.
    p_attention(logits: &Tensor, weights: Option<&Tensor>) -> Tensor
}

pub struct PAttention;

impl Operator for PAttention {
    fn schema(&self) -> &'static str {
        "p_attention(Tensor logits, Tensor? weights=None) -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        Measure::new(call).map(|measure| measure.plan(&measure.atoms))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Formula::new(call).map(|formula| (formula.finish(formula.mass.shallow_clone()), None))
    }

    cpu_kernels!();
}
