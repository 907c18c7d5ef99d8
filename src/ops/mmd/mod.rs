//! The maximum mean discrepancy between two samples.

mod cpu;

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use super::call::Call;
use super::operator::{Operator, Plan, Results, cpu_kernels};
use super::registry::function;
use super::samples::bandwidth::median_distance;
use super::samples::radial::Radial;
use super::samples::tiled::pair_sum;
use super::samples::{self, SIDES, Sample};
use crate::space::formula::{root, total};

function! {
    /// The root of the biased estimate of [`mmd_squared`], which is never negative.
    mmd(
        x: &Tensor, y: &Tensor, x_mass: Option<&Tensor>, y_mass: Option<&Tensor>, kernel: &str, bandwidth: Option<f64>
    ) -> Tensor
}

function! {
    /// `E k(X, X′) + E k(Y, Y′) − 2 E k(X, Y)` for the samples `x [n, d]` and `y [m, d]`.
    ///
    /// `kernel` is `gaussian`, `laplace`, `imq` or `energy`. Without a `bandwidth` it takes the median distance
    /// between distinct points, as a constant. The `unbiased` estimate (Gretton et al. 2012, eq. 3) leaves out
    /// each point's pair with itself, so it can be negative.
    ///
    /// ```
    /// let x = tch::Tensor::from_slice(&[0.0, 1.0]);
    /// let estimate = pattn::mmd_squared(&x, &x, None, None, "gaussian", Some(1.0), true)?;
    /// assert!((estimate.double_value(&[]) - ((-0.5f64).exp() - 1.0)).abs() < 1e-12);
    /// # anyhow::Ok(())
    /// ```
    mmd_squared(
        x: &Tensor, y: &Tensor, x_mass: Option<&Tensor>, y_mass: Option<&Tensor>, kernel: &str, bandwidth: Option<f64>,
        unbiased: bool
    ) -> Tensor
}

pub enum Mmd {
    Root,
    Squared,
}

/// Only `mmd_squared` has this argument.
fn unbiased(call: &Call) -> Option<bool> {
    call.optional("unbiased").map(|flag| flag != 0.0)
}

/// The bandwidth to use, as a float64 tensor.
fn bandwidth(call: &Call, kernel: Radial) -> Tensor {
    match call.optional("bandwidth").or((kernel == Radial::Energy).then_some(1.0)) {
        Some(given) => Tensor::full([], given, (Kind::Double, call.tensor("x").device())),
        None => {
            let [x, y] = SIDES.map(|side| Sample::of(call, side));
            median_distance(&Tensor::cat(&[x.points, y.points], 0), &Tensor::cat(&[x.mass, y.mass], 0))
        }
    }
}

impl Operator for Mmd {
    fn schema(&self) -> &'static str {
        match self {
            Self::Root => {
                "mmd(Tensor x, Tensor y, Tensor? x_mass=None, Tensor? y_mass=None, str kernel='gaussian', \
                 float? bandwidth=None) -> Tensor"
            }
            Self::Squared => {
                "mmd_squared(Tensor x, Tensor y, Tensor? x_mass=None, Tensor? y_mass=None, str kernel='gaussian', \
                 float? bandwidth=None, bool unbiased=True) -> Tensor"
            }
        }
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        samples::check(call, "euclidean", &SIDES)?;
        Radial::of(call, &Radial::ALL)?;
        for [name, _] in SIDES {
            let enough = unbiased(call) != Some(true) || call.sizes(name)[0] != 1;
            ensure!(
                enough,
                "`{name}` expected at least 2 points for the unbiased estimate, got 1; set `unbiased` false"
            );
        }
        Ok(Plan::new(&[], &[], Vec::new()).saving(Vec::new(), Kind::Double))
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let kernel = Radial::of(call, &Radial::ALL)?;
        let bandwidth = bandwidth(call, kernel);
        let mean = |x: &Sample, y: &Sample| {
            let term = |x: &Tensor, y: &Tensor| kernel.formula(&total(&((x - y) / &bandwidth).square()));
            pair_sum([&x.points, &x.shares(), &y.points, &y.shares()], term)
        };
        let within = |x: &Sample| {
            let diagonal = x.shares().square().sum(None) * f64::from(unbiased(call) == Some(true));
            anyhow::Ok((mean(x, x)? - &diagonal * kernel.peak()) / (-diagonal + 1.0))
        };
        let [x, y] = SIDES.map(|side| Sample::of(call, side));
        let squared =
            (within(&x)? + within(&y)? - mean(&x, &y)? * 2.0) * bandwidth.pow_tensor_scalar(i64::from(kernel.degree()));
        Ok((if unbiased(call).is_some() { squared } else { root(&squared) }, Some(bandwidth)))
    }

    cpu_kernels!();
}
