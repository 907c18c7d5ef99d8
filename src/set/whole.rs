//! A whole space as a set.

use std::f64::consts::{PI, TAU};

use anyhow::Result;
use tch::{Kind, Tensor};

use super::shape::{Precision, Shape};
use super::spread::{Spread, direction_width, directions};
use crate::space::formula::{last_size, total};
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
    let parts = space.parts().map(|(factor, range)| {
        let (x, size) = (rows.narrow(1, range.start as i64, range.len() as i64), factor.size as i64);
        let length = || x.norm_scalaropt_dim(2, 1, true);
        let is_one = |value: Tensor| (value - 1.0).abs().le(4.0 * f64::EPSILON);
        match factor.manifold {
            Manifold::Euclidean | Manifold::Angles => x,
            Manifold::Simplex => {
                let inside = is_one(total(&x)).logical_and(&x.amin(1, false).ge(0.0));
                x.where_self(&inside.unsqueeze(1), &onto_simplex(&x))
            }
            Manifold::Sphere | Manifold::Rotation => {
                let unit = (&x / length()).where_self(&length().gt(0.0), &factor.manifold.formula().origin(&x));
                x.where_self(&is_one(length()), &unit)
            }
            Manifold::Hyperbolic => &x * (length().reciprocal() * (1.0 - 2.0 * precision.rounding())).clamp_max(1.0),
            Manifold::Spd | Manifold::SpdLog => definite(&x.reshape([-1, size, size]), precision).flatten(1, 2),
        }
    });
    Tensor::cat(&parts.collect::<Vec<_>>(), 1)
}

/// Lowers every share by one amount, so that the positive ones sum to 1 (Held, Wolfe and Crowder 1974).
pub(crate) fn onto_simplex(x: &Tensor) -> Tensor {
    let x = x - x.amax(1, true);
    let counts = Tensor::arange_start(1, last_size(&x) + 1, (x.kind(), x.device()));
    let amount = ((x.sort(1, true).0.cumsum(1, None) - 1.0) / counts).amax(1, true);
    (x - amount).clamp_min(0.0)
}

/// Raises the eigenvalues that rounding could make negative. They are measured with the diagonal
/// scaled to 1, since rounding is relative and variances may differ by many orders of magnitude.
fn definite(x: &Tensor, precision: Precision) -> Tensor {
    let floor = 4.0 * last_size(x) as f64 * precision.rounding();
    let symmetric = |x: &Tensor| x / 2.0 + x.transpose(1, 2) / 2.0;
    let x = symmetric(x);
    let diagonal = x.diagonal(0, 1, 2);
    let roots = diagonal.sqrt().masked_fill(&diagonal.amin(1, true).le(0.0), 1.0);
    let scale = roots.unsqueeze(1) * roots.unsqueeze(2);
    let (values, vectors) = (&x / &scale).clamp(-1e150, 1e150).linalg_eigh("L");
    let least = values.amax(1, true).clamp_min(1.0) * floor;
    let raised = (&vectors * values.maximum(&least).unsqueeze(1)).matmul(&vectors.transpose(1, 2)) * scale;
    x.where_self(&values.amin(1, false).gt(floor / 2.0).view([-1, 1, 1]), &symmetric(&raised))
}
