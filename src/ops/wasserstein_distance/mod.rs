//! The exact Wasserstein distance between two samples.

mod costs;
mod cpu;
mod simplex;
mod sorted;
mod tree;

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use super::call::Call;
use super::operator::{Backward, Operator, Plan, Results};
use super::registry::function;
use super::samples::{self, SIDES, Sample};
use crate::space::formula::where_positive;

function! {
    /// The Wasserstein-`p` distance between the samples `x [n, *point]` and `y [m, *point]`.
    ///
    /// Masses are divided by their sum, and are equal if absent. The plan is exact, is found on the CPU
    /// whatever the device, and takes memory linear in `n + m`. Gradients reach the points and the masses.
    ///
    /// ```
    /// let (x, y) = (tch::Tensor::from_slice(&[0.0, 1.0]), tch::Tensor::from_slice(&[3.0, 2.0]));
    /// assert_eq!(pattn::wasserstein_distance(&x, &y, None, None, "euclidean", 1.0)?.double_value(&[]), 2.0);
    /// # anyhow::Ok(())
    /// ```
    wasserstein_distance(
        x: &Tensor, y: &Tensor, x_mass: Option<&Tensor>, y_mass: Option<&Tensor>, space: &str, p: f64
    ) -> Tensor
}

pub struct WassersteinDistance;

impl Operator for WassersteinDistance {
    fn schema(&self) -> &'static str {
        "wasserstein_distance(Tensor x, Tensor y, Tensor? x_mass=None, Tensor? y_mass=None, \
         str space='euclidean', float p=1.) -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        samples::check(call, call.word("space"), &SIDES)?;
        let p = call.number("p");
        ensure!((1.0..=32.0).contains(&p), "`p` expected 1 to 32, got {p}");
        let [n, m] = ["x", "y"].map(|name| call.sizes(name)[0]).map(|n| if n < 0 { (call.concrete)(n) } else { n });
        ensure!(n > 0 && m > 0 && n + m < 1 << 31, "expected samples of fixed sizes, with under 2³¹ points in all");
        Ok(Plan::new(&[], &[], Vec::new()).saving(vec![n + m, 4], Kind::Double))
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let plan = cpu::solve(call)?.1.to_device(call.tensor("x").device());
        Ok((price(call, &[Sample::of(call, SIDES[0]), Sample::of(call, SIDES[1])], &plan)?, Some(plan)))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        cpu::solve(call).map(|(distance, plan)| (Tensor::from(distance), Some(plan)))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        cpu::backward(call, back)
    }
}

/// The cost of a `plan` from [`cpu::solve`], in a form whose gradient is that of [`cpu::backward`].
fn price(call: &Call, samples: &[Sample; 2], plan: &Tensor) -> Result<Tensor> {
    let (space, p) = (samples::space(call, call.word("space"))?, call.number("p"));
    let plan = plan.detach().copy();
    let (arcs, unit) = (plan.slice(0, 0, -1, 1), plan.get(-1).get(0));
    let [from, to] = [0, 1].map(|side| {
        let points = samples[side].points.to_kind(Kind::Double);
        space.read(&points.index_select(0, &arcs.select(1, side as i64).to_kind(Kind::Int64))).0
    });
    let costs = where_positive(&(space.squared(&from, &to) / unit.square()), 0.0, |q| q.pow_tensor_scalar(p / 2.0));
    let shares = Tensor::cat(&samples.each_ref().map(Sample::shares), 0);
    let cost = costs.dot(&arcs.select(1, 2)) + (&shares - shares.detach()).dot(&plan.select(1, 3));
    Ok(where_positive(&cost, 0.0, |cost| cost.pow_tensor_scalar(p.recip())) * unit)
}
