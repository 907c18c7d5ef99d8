//! The likeliest particle.

use tch::Tensor;

use super::measure::cuda;
use super::measure::pick::Pick;
use super::measure::prelude::*;
use super::measure::reference::Formula;
use super::registry::function;
use crate::kernel::sums::{argmax, position};

function! {
    /// The particle with the most mass; the first, if several tie. Returns `[..., *point]`.
    mode / fused_mode(logits, particles: &Tensor, weights: Option<&Tensor>, space: &str) -> Tensor
}

pub struct Mode;

impl Pick for Mode {
    const LAZY: bool = true;
    const SCHEMA: &str = "mode(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor";

    fn reference(_: &Call, formula: &Formula) -> Results {
        (formula.log_mass.argmax(-1, true), None)
    }

    fn cpu<T: Real>(_: &Call, walk: &Walk<T>) -> Result<Results> {
        walk.forward([1, 0], -1, None, || {
            |row: &Row<T>, out: &mut [i64], _: &mut [T]| {
                out[0] = if row.mass.is_empty() { position(row.scores, row.top) } else { argmax(row.scores) } as i64;
                Ok(())
            }
        })
    }

    fn cuda(_: &Call, walk: &cuda::Walk, _: &cuda::Tile, log_mass: &Tensor) -> Result<Results> {
        Ok((walk.least(log_mass, -1.0, 1)?.1, None))
    }
}
