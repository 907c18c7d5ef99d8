//! Draws from a measure.

use tch::Tensor;

use super::measure::cuda;
use super::measure::draw::{Ladder, draw_across};
use super::measure::index::draw;
use super::measure::pick::Pick;
use super::measure::prelude::*;
use super::measure::reference::Formula;
use super::operator::Plan;
use super::registry::NOISE;
use super::registry::function;

function! {
    /// `count` independent draws, from PyTorch's random generator. Returns `[..., count, *point]`.
    sample / fused_sample(logits, particles: &Tensor, count: i64, weights: Option<&Tensor>, space: &str) -> Tensor
}

pub struct Sample;

impl Pick for Sample {
    const SCHEMA: &str = "sample(Tensor logits, Tensor particles, int count, Tensor? weights=None, \
        str space='euclidean') -> Tensor";
    const RANDOM: bool = true;

    fn plan(call: &Call, measure: &Measure) -> Result<Plan> {
        let count = [call.count("count", 1 << 40)?];
        let plan = measure.plan(&[&count[..], &measure.space.point_shape()].concat());
        Ok(Plan { noise: Some(measure.per_row(&count)), ..plan })
    }

    fn reference(call: &Call, formula: &Formula) -> Results {
        (draw(&formula.mass, &call.tensor(NOISE).reshape([-1, call.number("count") as i64])), None)
    }

    fn cpu<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
        let (count, noise) = (call.number("count") as usize, &call.dense::<f64>(NOISE)[..]);
        let walk = Walk::new(call, measure, Needs::MASS.unread().whole(SHORT))?;
        walk.forward([Per::Row(count), Per::Row(0)], -1, None, |bundle| {
            let (mut ladder, mut spare) = (Ladder::default(), bundle.spare_across());
            move |row: &Row<T>, out: &mut [i64], _: &mut [T]| {
                let levels = &noise[row.rows.start * count..row.rows.end * count];
                if row.across {
                    draw_across(row.mass, levels, count, &mut spare, out);
                } else {
                    let indices = ladder.draw(row.mass, levels.iter().copied());
                    out.iter_mut().zip(indices).for_each(|(out, index)| *out = index as i64);
                }
                Ok(())
            }
        })
    }

    fn cuda(call: &Call, walk: &cuda::Walk, tile: &cuda::Tile, log_mass: &Tensor) -> Result<Results> {
        Ok((draw(&log_mass.exp(), &tile.part(call.tensor(NOISE), walk.rows)), None))
    }
}
