//! A box: a lower and an upper bound for each coordinate.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::shape::{Precision, Shape, change_rows};
use super::spread::Spread;
use crate::space::Space;

/// `[lower, upper]` for each coordinate. Inside a polytope they may be infinite.
#[derive(Clone)]
pub struct Bounds(pub Vec<[f64; 2]>);

impl Bounds {
    pub fn new(lower: Vec<f64>, upper: Vec<f64>) -> Result<Self> {
        for (i, (lower, upper)) in lower.iter().zip(&upper).enumerate() {
            ensure!(lower <= upper, "the set is empty: `lower[{i}]` is {lower}, above `upper[{i}]`, {upper}");
        }
        Ok(Self(lower.into_iter().zip(upper).map(Into::into).collect()))
    }

    /// These bounds as a set of their own.
    pub fn closed(self) -> Result<Self> {
        for (i, [lower, upper]) in self.0.iter().enumerate() {
            ensure!((upper - lower).is_finite(), "the box is unbounded: coordinate {i} needs `lower` and `upper`");
        }
        Ok(self)
    }

    /// Bounds on the numbers that stay within these when rounded. A fixed coordinate has no room for that.
    pub fn tightened(&self, precision: Precision) -> Self {
        let tighten = |&[lower, upper]: &[f64; 2]| {
            let tight = [0.0 - precision.below(-lower), precision.below(upper)];
            if tight[0] <= tight[1] { tight } else { [lower, upper] }
        };
        Self(self.0.iter().map(tighten).collect())
    }

    pub fn clamp(&self, point: &mut [f64]) {
        point.iter_mut().zip(&self.0).for_each(|(x, &[lower, upper])| *x = x.max(lower).min(upper));
    }
}

impl Shape for Bounds {
    fn particles(&self, _: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        let [lower, upper] = [0, 1].map(|side| Tensor::from_slice2(&self.0).select(1, side));
        Ok(lower.lerp_tensor(&upper, &spread.cube(count, self.0.len())))
    }

    fn nearest(&self, _: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor> {
        let bounds = self.tightened(precision);
        change_rows(rows, self.0.len(), |point| {
            bounds.clamp(point);
            Ok(())
        })
    }
}
