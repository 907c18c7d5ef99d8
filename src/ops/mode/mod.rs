//! The likeliest particle.

use tch::Tensor;

use super::measure::cuda;
use super::measure::pick::Pick;
use super::measure::prelude::*;
use super::measure::rank::Ranking;
use super::measure::reference::Formula;
use super::registry::function;
use crate::kernel::sums::{argmax, position};

function! {
    /// The particle with the most mass; the first, if several tie. Returns `[..., *point]`.
    mode / fused_mode(logits, particles: &Tensor, weights: Option<&Tensor>, space: &str) -> Tensor
}

pub struct Mode;

impl Pick for Mode {
    const SCHEMA: &str = "mode(Tensor logits, Tensor particles, Tensor? weights=None, str space='euclidean') -> Tensor";

    fn reference(_: &Call, formula: &Formula) -> Results {
        (formula.log_mass.argmax(-1, true), None)
    }

    fn cpu<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
        let (walk, kept) = &Walk::new(call, measure, Needs::SCORES.unread().whole(SHORT))?.heaviest();
        walk.forward([Per::Row(1), Per::Row(0)], -1, None, |bundle| {
            let mut ranking = Ranking::new(bundle, 1);
            move |row: &Row<T>, out: &mut [i64], _: &mut [T]| {
                match kept {
                    _ if row.across => ranking.rank(row, row.scores, -1.0, out),
                    None => out[0] = position(row.scores, row.top[0]) as i64,
                    Some(kept) => out[0] = kept[argmax(row.scores)] as i64,
                }
                Ok(())
            }
        })
    }

    fn cuda(_: &Call, walk: &cuda::Walk, _: &cuda::Tile, log_mass: &Tensor) -> Result<Results> {
        Ok((walk.least(log_mass, -1.0, 1)?.1, None))
    }
}
