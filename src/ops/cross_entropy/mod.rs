//! The cross-entropy against labels near a target.

mod cpu;
mod cuda;
mod reference;

use anyhow::{Result, ensure};
use tch::Tensor;

use super::call::Call;
use super::cuda::Kernels;
use super::measure::Measure;
use super::operator::{Operator, Plan, Results, cpu_kernels};
use super::registry::function;

function! {
    /// The cross-entropy against labels in proportion to `exp(−d² / 2 bandwidth²)`.
    ///
    /// A bandwidth of 0 labels the nearest particle. Masked particles get no label. Returns one value per row.
    cross_entropy / fused_cross_entropy(
        logits, particles: &Tensor, target: &Tensor, bandwidth: f64, weights: Option<&Tensor>, space: &str
    ) -> Tensor
}

pub struct CrossEntropy;

impl Operator for CrossEntropy {
    fn schema(&self) -> &'static str {
        "cross_entropy(Tensor logits, Tensor particles, Tensor target, float bandwidth, Tensor? weights=None, \
         str space='euclidean') -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let bandwidth = call.number("bandwidth");
        ensure!(bandwidth >= 0.0, "`bandwidth` expected at least 0, got {bandwidth}");
        let measure = Measure::new(call)?;
        Ok(measure.plan(&[]).saving(measure.per_row(&[cpu::SAVED as i64]), call.kind()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::cross_entropy(call)?, None))
    }

    cpu_kernels!();
}
