//! The Fréchet mean and median: the points of least expected squared distance and least expected distance.

mod cpu;
mod cuda;
mod descent;
mod flat_mean;
mod hessian;
mod local;
mod reference;
mod restart;
mod sorted;

use anyhow::Result;
use tch::Tensor;

use super::call::Call;
use super::cuda::Kernels;
use super::measure::Measure;
use super::operator::{Backward, Operator, Plan, Results};
use super::registry::function;
use crate::kernel::memory::with_real;

function! {
    /// The point of least expected squared distance. Returns `[..., *point]`.
    ///
    /// Gradients are those of the solution, not of the steps that found it.
    frechet_mean / fused_frechet_mean(logits, particles: &Tensor, weights: Option<&Tensor>, space: &str) -> Tensor
}

function! {
    /// The point of least expected distance. Returns `[..., *point]`.
    ///
    /// A median that sits on a particle passes its gradient to that particle, and none to the logits.
    frechet_median / fused_frechet_median(logits, particles: &Tensor, weights: Option<&Tensor>, space: &str) -> Tensor
}

#[derive(Clone, Copy, PartialEq)]
pub enum Centre {
    Mean,
    Median,
}

impl Operator for Centre {
    fn schema(&self) -> &'static str {
        match self {
            Self::Mean => {
                "frechet_mean(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor"
            }
            Self::Median => {
                "frechet_median(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor"
            }
        }
    }

    /// Saves the solution in working coordinates, and whether it sits on a particle.
    fn plan(&self, call: &Call) -> Result<Plan> {
        let measure = Measure::new(call)?;
        let saved = measure.per_row(&[measure.space.width() as i64 + 1]);
        Ok(measure.plan(&measure.space.point_shape()).saving(saved, call.kind()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::centre(*self, call)?, None))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        with_real!(call.kind(), |T| cpu::forward::<T>(*self, call))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        with_real!(call.kind(), |T| cpu::backward::<T>(*self, call, back))
    }
}
