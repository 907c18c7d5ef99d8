//! The most central particle.

mod cpu;

use tch::Tensor;

use super::measure::cuda;
use super::measure::cuda::pairwise::Pairwise;
use super::measure::pick::Pick;
use super::measure::prelude::*;
use super::measure::reference::Formula;
use super::measure::reference::potentials;
use super::registry::function;

function! {
    /// The particle of least expected distance, among those not masked. Returns `[..., *point]`.
    medoid / fused_medoid(logits, particles: &Tensor, weights: Option<&Tensor>, space: &str) -> Tensor
}

pub struct Medoid;

impl Pick for Medoid {
    const SCHEMA: &str =
        "medoid(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor";

    fn reference(_: &Call, formula: &Formula) -> Results {
        let potentials = potentials(&formula.space, &formula.particles.detach(), &formula.mass.detach());
        (potentials.masked_fill(&formula.masked(), f64::INFINITY).argmin(-1, true), None)
    }

    fn cpu<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
        cpu::choose::<T>(call, measure)
    }

    fn cuda(_: &Call, walk: &cuda::Walk, tile: &cuda::Tile, log_mass: &Tensor) -> Result<Results> {
        let potentials = Pairwise::new(walk, tile, log_mass.exp(), None).potentials()?;
        Ok((walk.least(&potentials.masked_fill(&log_mass.isneginf(), f64::INFINITY), 1.0, 1)?.1, None))
    }
}
