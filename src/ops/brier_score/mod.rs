//! The loss of paper 1's Algorithm 1.

mod cpu;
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
    /// The squared error of the masses against a label on the particle nearest to `target` (paper 1, Algorithm 1).
    ///
    /// Equally near particles share the label. Returns one value per row.
    brier_score / fused_brier_score(
        logits, particles: &Tensor, target: &Tensor, space: &str
    ) -> Tensor
}

pub struct BrierScore;

impl Operator for BrierScore {
    fn schema(&self) -> &'static str {
        "brier_score(Tensor logits, Tensor particles, Tensor target, str space='euclidean') -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let measure = Measure::new(call)?;
        Ok(measure.plan(&[]).saving(measure.per_row(&[cpu::SAVED as i64]), call.kind()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::brier_score(call)?, None))
    }

    cpu_kernels!();
}
