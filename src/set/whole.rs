//! A whole space as a set.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use super::shape::{Precision, Shape};
use super::spread::{Spread, direction_width, directions};
use crate::space::{Factor, Manifold, Space};

pub struct Whole;

impl Shape for Whole {
    fn particles(&self, space: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        let widths: Vec<i64> = space.factors.iter().map(|factor| cube_width(factor) as i64).collect();
        let cube = spread.cube(count, widths.iter().sum::<i64>() as usize).split_with_sizes(widths, 1);
        let parts = space.factors.iter().zip(cube).map(|(factor, cube)| match factor.manifold {
            Manifold::Angles => cube * TAU - PI,
            Manifold::Simplex => shares(&cube, factor.size as i64),
            Manifold::Rotation => {
                // Half a turn of the first circle holds one of q and −q, the one with w ≥ 0.
                let half = (cube.narrow(1, 1, 1) - 0.5) / 2.0;
                directions(&cube.slice_scatter(&half, 1, 1, 2, 1), 4)
            }
            _ => directions(&cube, factor.size),
        });
        Ok(Tensor::cat(&parts.collect::<Vec<_>>(), 1))
    }

    fn nearest(&self, space: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor> {
        Ok(enter(space, rows, precision))
    }
}

fn cube_width(factor: &Factor) -> usize {
    match factor.manifold {
        Manifold::Angles => factor.size,
        Manifold::Simplex => (factor.size - 1).max(1),
        _ => direction_width(factor.size),
    }
}

/// Breaks a stick into `size` uniform shares, by the quantiles of each break in turn.
fn shares(cube: &Tensor, size: i64) -> Tensor {
    let later = Tensor::arange_start_step(size - 1, 0, -1, (Kind::Double, cube.device()));
    let left = cube.narrow(1, 0, size - 1).pow(&later.reciprocal()).cumprod(1, None);
    left.pad([1, 0], "constant", 1.0) - left.pad([0, 1], "constant", 0.0)
}

/// The points of `space` nearest to `rows` in their coordinates. Those that are in it stay as they are.
pub fn enter(space: &Space, rows: &Tensor, precision: Precision) -> Tensor {
    let own = |(factor, range): (&Factor, Range<usize>)| {
        factor.manifold.formula().enter(&rows.narrow(1, range.start as i64, range.len() as i64), precision.rounding())
    };
    Tensor::cat(&space.parts().map(own).collect::<Vec<_>>(), 1)
}
