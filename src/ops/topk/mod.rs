//! The likeliest few particles.

use tch::Tensor;

use super::measure::cuda;
use super::measure::pick::Pick;
use super::measure::prelude::*;
use super::measure::rank::Ranking;
use super::measure::reference::Formula;
use super::operator::Plan;
use super::registry::function;
use crate::kernel::elementary::exp;

function! {
    /// The `k` particles with the most mass, likeliest first, and their masses.
    ///
    /// Returns `[..., k, *point]` and `[..., k]`. The masses carry no gradient.
    topk / fused_topk(logits, particles: &Tensor, k: i64, weights: Option<&Tensor>, space: &str) -> (Tensor, Tensor)
}

pub struct TopK;

impl Pick for TopK {
    const SECOND: bool = true;
    const SCHEMA: &str = "topk(Tensor logits, Tensor particles, int k, Tensor? weights=None, \
        str space='euclidean') -> (Tensor, Tensor)";

    fn plan(call: &Call, measure: &Measure) -> Result<Plan> {
        let known = measure.atoms.iter().all(|&size| size > 0);
        let k = [call.count("k", if known { measure.count() as i64 } else { -1 })?];
        Ok(measure.plan(&[&k[..], &measure.space.point_shape()].concat()).saving(measure.per_row(&k), call.kind()))
    }

    fn reference(call: &Call, formula: &Formula) -> Results {
        let indices = formula.log_mass.argsort_stable(true, -1, true).narrow(-1, 0, call.number("k") as i64);
        let mass = formula.mass.gather(-1, &indices, false);
        (indices, Some(mass))
    }

    fn cpu<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
        let k = call.number("k") as usize;
        let walk = Walk::new(call, measure, Needs::SCORES.unread().whole(SHORT))?;
        walk.forward([Per::Row(k); 2], -1, None, |bundle| {
            let mut ranking = Ranking::new(bundle, k);
            move |row: &Row<T>, out: &mut [i64], mass: &mut [T]| {
                ranking.rank(row, row.scores, -1.0, out);
                simd!(T, |z| {
                    let scale = z.splat(1.0) / row.terms(z).sum(z, row);
                    for score in &mut ranking.found {
                        (exp(z.load(score) - z.load(row.top)) * scale).store(score);
                    }
                });
                row.write(&ranking.found, mass);
                Ok(())
            }
        })
    }

    fn cuda(call: &Call, walk: &cuda::Walk, _: &cuda::Tile, log_mass: &Tensor) -> Result<Results> {
        let (costs, indices) = walk.least(log_mass, -1.0, call.number("k") as i64)?;
        Ok((indices, Some((-costs).exp())))
    }
}
