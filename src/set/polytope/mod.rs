//! A bounded polytope `{y : Ay ≤ b, Cy = d}`.

mod faces;
mod frame;

use anyhow::Result;
use ndarray::{Array1, Array2, ArrayView1, Zip};
use rand::RngExt;
use tch::Tensor;

use super::bounds::Bounds;
use super::shape::{Precision, Shape, change_rows, retreat};
use super::spread::{Spread, thin};
use crate::space::Space;
use faces::length;
use frame::Frame;

/// The most coordinates.
pub const MAX_WIDTH: usize = 512;
/// The most rows of `A`, and of `C`.
pub const MAX_ROWS: usize = 2048;

/// `row · y ≤ limit`, or the equality.
#[derive(Clone)]
pub struct Constraint {
    pub row: Array1<f64>,
    pub limit: f64,
}

impl Constraint {
    /// The coordinate and its factor, if only one takes part.
    fn single(&self) -> Option<(usize, f64)> {
        let mut used = self.row.iter().copied().enumerate().filter(|(_, factor)| *factor != 0.0);
        used.next().filter(|_| used.next().is_none())
    }

    fn survives(&self, point: &[f64], precision: Precision) -> bool {
        let terms = self.row.iter().zip(point).map(|(factor, x)| factor * x);
        terms.map(|term| term + term.abs() * precision.rounding()).sum::<f64>() <= self.limit
    }
}

pub struct Polytope {
    frame: Frame,
    /// From [`Frame::centre`].
    axes: Array2<f64>,
    /// Constraints on one coordinate, which clamping meets exactly.
    bounds: Bounds,
    /// The other inequalities with room inside.
    slanted: Vec<Constraint>,
}

impl Polytope {
    pub fn new(mut inequalities: Vec<Constraint>, equalities: Vec<Constraint>, mut bounds: Bounds) -> Result<Self> {
        let width = bounds.0.len();
        for (i, &[lower, upper]) in bounds.0.iter().enumerate() {
            for (sign, limit) in [(-1.0, -lower), (1.0, upper)].into_iter().filter(|(_, limit)| limit.is_finite()) {
                let row = Array1::from_shape_fn(width, |j| if i == j { sign } else { 0.0 });
                inequalities.push(Constraint { row, limit });
            }
        }
        for constraint in &inequalities {
            let Some((i, factor)) = constraint.single() else { continue };
            let ([lower, upper], bound) = (&mut bounds.0[i], constraint.limit / factor);
            // Dividing rounds, so the product may be a step beyond the limit.
            let beyond = bound * factor > constraint.limit;
            match factor > 0.0 {
                true => *upper = upper.min(if beyond { bound.next_down() } else { bound }),
                false => *lower = lower.max(if beyond { bound.next_up() } else { bound }),
            }
        }
        let mut frame = Frame::new(&inequalities, equalities, width)?;
        let slanted = frame.sources.iter().map(|&i| inequalities[i].clone()).filter(|c| c.single().is_none()).collect();
        Ok(Self { axes: frame.centre()?, frame, bounds, slanted })
    }

    /// Moves `point` to the nearest one of the polytope, up to rounding.
    fn enter(&self, point: &mut [f64], radius: f64) {
        let Frame { origin, basis, faces, .. } = &self.frame;
        let mut offset = &ArrayView1::from(&*point) - origin;
        // Beyond this only the direction counts, and the polytope would be lost in rounding.
        let reach = offset.fold(0.0, |reach: f64, x| reach.max(x.abs())) / (1e8 * radius);
        offset /= reach.max(1.0);
        let mut z = offset.dot(basis);
        // The second pass removes the rounding of a long first move. The polytope is not empty, so a
        // contradiction is rounding too, which `retreat` makes up for.
        let _ = (0..2).try_for_each(|_| faces.project(&faces.limits, &mut z));
        let moved = basis.dot(&z);
        if length(&(&moved - &offset)) > 1e-15 * (length(origin) + length(&moved)) {
            point.iter_mut().zip(moved + origin).for_each(|(x, nearest)| *x = nearest);
        }
    }
}

impl Shape for Polytope {
    /// Thins a hit-and-run walk along the axes of the ellipsoid, which mixes as fast in a needle as in a cube.
    fn particles(&self, _: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        let Frame { origin, basis, faces, .. } = &self.frame;
        let (rates, moves) = (self.axes.t().dot(&faces.normals.t()), basis.dot(&self.axes));
        let (mut slack, mut position) = (faces.limits.clone(), Array1::zeros(basis.ncols()));
        let (warm_up, mut visited) = (50 + 4 * basis.ncols(), Vec::new());
        for sweep in 0..warm_up + spread.candidates(count, basis.ncols(), 4 * warm_up) {
            for (rate, position) in rates.rows().into_iter().zip(&mut position) {
                let [back, ahead] =
                    Zip::from(rate).and(&slack).fold([0.0; 2], |[back, ahead]: [f64; 2], rate, slack| {
                        let closing = rate / slack.max(f64::MIN_POSITIVE);
                        [back.min(closing), ahead.max(closing)]
                    });
                let step = 1.0 / back + spread.random.random::<f64>() * (1.0 / ahead - 1.0 / back);
                slack.scaled_add(-step, &rate);
                *position += step;
            }
            if sweep >= warm_up {
                visited.extend(moves.dot(&position) + origin);
            }
        }
        Ok(thin(&visited, origin.len(), count))
    }

    fn nearest(&self, _: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor> {
        let Frame { origin, basis, faces, .. } = &self.frame;
        let (bounds, centre) = (self.bounds.tightened(precision), origin.to_vec());
        let radius = self.axes.pow2().sum().sqrt() * faces.limits.len() as f64 + 1e-8 * length(origin) + 1e-100;
        change_rows(rows, 10 * (faces.normals.len() + basis.len()), |point| {
            self.enter(point, radius);
            retreat(point, &centre, precision, |point| {
                bounds.clamp(point);
                self.slanted.iter().all(|constraint| constraint.survives(point, precision))
            })
        })
    }
}
