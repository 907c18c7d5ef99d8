//! The kernel Stein discrepancy between a sample and a distribution known by its score.

mod cpu;

use anyhow::Result;
use tch::Tensor;

use super::call::Call;
use super::operator::{Operator, Plan, Results, cpu_kernels};
use super::registry::function;
use super::samples::radial::Radial;
use super::samples::tiled::pair_sum;
use super::samples::{self, Names, Sample};
use crate::space::formula::{root, total};

function! {
    /// Lu and Lu's equation C.1, for the sample `x [n, d]` and the gradient `score [n, d]` of the target's
    /// log density at each of its points. `kernel` is `imq` or `gaussian`.
    ///
    /// ```
    /// // One point at the mode of a normal distribution leaves only the kernel's curvature.
    /// let mode = tch::Tensor::from_slice(&[0.0]);
    /// assert_eq!(pattn::ksd(&mode, &mode, None, "gaussian", 0.5)?.double_value(&[]), 2.0);
    /// # anyhow::Ok(())
    /// ```
    ksd(x: &Tensor, score: &Tensor, mass: Option<&Tensor>, kernel: &str, bandwidth: f64) -> Tensor
}

const NAMES: Names = ["x", "mass"];

/// The Stein kernel takes two derivatives.
fn kernel(call: &Call) -> Result<Radial> {
    Radial::of(call, &Radial::ALL[..2])
}

pub struct Ksd;

impl Operator for Ksd {
    fn schema(&self) -> &'static str {
        "ksd(Tensor x, Tensor score, Tensor? mass=None, str kernel='imq', float bandwidth=1.) -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        samples::check(call, "euclidean", &[NAMES])?;
        call.expect("score", call.sizes("x"))?;
        kernel(call)?;
        Ok(Plan::new(&[], &[], Vec::new()))
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let (kernel, bandwidth, sample) = (kernel(call)?, call.number("bandwidth"), Sample::of(call, NAMES));
        let (width, rows) = (sample.points.size()[1], call.real("score").reshape_as(&sample.points));
        let (rows, shares) = (Tensor::cat(&[&sample.points, &rows], 1), sample.shares());
        let stein = |a: &Tensor, b: &Tensor| {
            let (a, b) = (a.split(width, -1), b.split(width, -1));
            let r = &a[0] - &b[0];
            let t = total(&(&r / bandwidth).square());
            let g = kernel.formula(&t);
            let (first, second) = match kernel {
                Radial::Gaussian => (g.shallow_clone(), g.shallow_clone()),
                _ => (g.pow_tensor_scalar(3), g.pow_tensor_scalar(5) * 3.0),
            };
            let divergence = first * (total(&((&a[1] - &b[1]) * r)) + width) - second * t;
            g * total(&(&a[1] * &b[1])) + divergence / bandwidth.powi(2)
        };
        Ok((root(&(pair_sum([&rows, &shares, &rows, &shares], stein)? * bandwidth.powi(kernel.degree()))), None))
    }

    cpu_kernels!();
}
