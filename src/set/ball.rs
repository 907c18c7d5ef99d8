//! A Euclidean ball.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::shape::{Precision, Shape, change_rows, retreat};
use super::spread::{Spread, direction_width, directions};
use crate::space::Space;

pub struct Ball {
    centre: Vec<f64>,
    radius: f64,
}

impl Ball {
    pub fn new(centre: Vec<f64>, radius: f64) -> Result<Self> {
        ensure!(radius > 0.0, "`radius` expected a positive number, got {radius}");
        Ok(Self { centre, radius })
    }

    fn offset(&self, point: &[f64]) -> f64 {
        point.iter().zip(&self.centre).fold(0.0, |length, (x, centre)| (x - centre).hypot(length))
    }
}

impl Shape for Ball {
    fn particles(&self, _: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        let size = self.centre.len();
        let unit = if size == 1 {
            spread.cube(count, 1) * 2.0 - 1.0
        } else {
            let cube = spread.cube(count, 1 + direction_width(size));
            cube.narrow(1, 0, 1).pow_tensor_scalar(1.0 / size as f64) * directions(&cube.slice(1, 1, None, 1), size)
        };
        Ok(unit * self.radius + Tensor::from_slice(&self.centre))
    }

    fn nearest(&self, _: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor> {
        change_rows(rows, 20 * self.centre.len(), |point| {
            let share = self.radius / self.offset(point);
            if share < 1.0 {
                point.iter_mut().zip(&self.centre).for_each(|(x, centre)| *x = centre + share * (*x - centre));
            }
            retreat(point, &self.centre, precision, |point| {
                let size = point.iter().fold(self.radius, |length, x| x.hypot(length));
                self.offset(point) + size * precision.rounding() <= self.radius
            })
        })
    }
}
