//! The distance from a measure to a point.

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
    /// `(E dᵖ)^(1/p)`, the Wasserstein distance to the point mass at `target` (paper 1, equation 11).
    ///
    /// Returns one value per row.
    wasserstein / fused_wasserstein(
        logits, particles: &Tensor, target: &Tensor, weights: Option<&Tensor>, space: &str, p: f64
    ) -> Tensor
}

pub struct Wasserstein;

impl Operator for Wasserstein {
    fn schema(&self) -> &'static str {
        "wasserstein(Tensor logits, Tensor particles, Tensor target, Tensor? weights=None, \
         str space='euclidean', float p=1.0) -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let p = call.number("p");
        ensure!((1.0..f64::INFINITY).contains(&p), "`p` expected a finite number of at least 1, got {p}");
        let measure = Measure::new(call)?;
        // Saves the inverse of the softmax's denominator.
        Ok(measure.plan(&[]).saving(measure.per_row(&[]), call.kind()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::wasserstein(call)?, None))
    }

    cpu_kernels!();
}
