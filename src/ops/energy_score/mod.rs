//! A proper scoring rule for measures on a space.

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
    /// `E‖Y − y‖ − ½ E‖Y − Y′‖` in the space's embedding, where `y` is `target`. Returns one value per row.
    ///
    /// The second term costs N² per row. With `pairs`, each particle is paired with only that many draws of
    /// `Y′`, which gives unbiased estimates of the score and of its gradients.
    energy_score / fused_energy_score(
        logits, particles: &Tensor, target: &Tensor, weights: Option<&Tensor>, space: &str, pairs: Option<i64>
    ) -> Tensor
}

pub struct EnergyScore;

impl Operator for EnergyScore {
    fn schema(&self) -> &'static str {
        "energy_score(Tensor logits, Tensor particles, Tensor target, Tensor? weights=None, \
         str space='euclidean', int? pairs=None) -> Tensor"
    }

    fn is_random(&self) -> bool {
        true
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let measure = Measure::new(call)?;
        let mut plan = measure.plan(&[]);
        if call.optional("pairs").is_some() {
            plan.noise = Some(measure.per_row(&[call.count("pairs", 1 << 30)?]));
        }
        Ok(if saves_potentials(call) { plan.saving(measure.per_row(&measure.atoms), call.kind()) } else { plan })
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        Ok((reference::energy_score(call)?, None))
    }

    cpu_kernels!();
}

/// Keeping each particle's expected distance from the others saves the backward pass N² work per row.
/// The fused twin may not store that much.
fn saves_potentials(call: &Call) -> bool {
    call.keep && call.has("logits")
}
