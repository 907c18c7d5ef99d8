//! Trains a policy.

use anyhow::{Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

use super::problem::inputs;
use super::{About, Policy, Problem, loss, particles};
use crate::kernel::runtime::with_autograd;
use crate::model::chart::Chart;
use crate::model::network::{differentiate, key_parameters, outputs};
use crate::model::optimiser::Optimiser;
use crate::model::schedule::Schedule;
use crate::model::settings::{count, layers};
use crate::set::Set;

const BATCH: i64 = 256;
const RATE: f64 = 0.008;
/// The temperature falls from the first to the second, in units of the spread of a row's costs.
const TEMPERATURES: (f64, f64) = (0.5, 0.01);
/// A policy that mixes first spends this share of its steps on finding where the good particles are.
const SEARCH: f64 = 0.1;

/// How to fit. The defaults suit most problems.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Training steps, of 256 inputs each. By default 3,000.
    pub steps: Option<usize>,
    /// The most particles. By default 2,048.
    pub particles: Option<usize>,
    /// Units in each hidden layer. By default 96.
    pub width: Option<usize>,
    /// Hidden layers. By default 3.
    pub depth: Option<usize>,
    /// The same seed gives the same policy on the same machine.
    pub seed: u64,
}

/// Random indices below `count`.
pub fn draw(count: i64, shape: &[i64], random: &mut StdRng, device: Device) -> Tensor {
    crate::kernel::random::filled(shape, || random.random_range(0..count)).to_device(device)
}

impl Policy {
    /// Learns to minimise `problem` over a bounded `set`, for inputs like `x [rows, features]`, on their device.
    pub fn fit(set: &Set, problem: &Problem, x: &Tensor, options: &Options) -> Result<Self> {
        with_autograd(|| Self::train(set, problem, &inputs(x, None)?, options))
    }

    fn train(set: &Set, problem: &Problem, x: &Tensor, options: &Options) -> Result<Self> {
        problem.check()?;
        ensure!(x.size()[0] > 0, "`x` expected at least one row, got none");
        let steps = count("steps", options.steps, 3000, 1, 1_000_000_000)?;
        let (width, depth) = layers(options.width, options.depth)?;
        let (most, device) = (count("particles", options.particles, 2048, 8, 65_536)?, x.device());
        let mut random = StdRng::seed_from_u64(options.seed);
        let (points, mixes) = particles::choose(set, problem, x, most, &mut random)?;
        let chart = Chart::new(set.space(), &points);
        let whitened = chart.whiten(&chart.coordinates(&points)).to_device(device);
        let particles = [points.alias(), set.project(&points.to_kind(Kind::Float))?].map(|all| all.to_device(device));
        let (deviation, mean) = x.to_kind(Kind::Double).std_mean_dim(0, false, false);
        let scaling = Tensor::stack(&[mean, deviation.masked_fill(&deviation.eq(0.0), 1.0)], 0);
        let about = About {
            space: set.space().clone(),
            mixes,
            constrained: problem.constraint.is_some(),
            width,
            depth,
            columns: Vec::new(),
        };

        let mut all = about.layers(x.size()[1]);
        let queries = all.len();
        all.extend(key_parameters(whitened.size()[1]));
        let policy = |weights: &[Tensor]| Self {
            about: about.clone(),
            particles: particles.each_ref().map(Tensor::alias),
            keys: outputs(&weights[queries..], &whitened),
            scaling: scaling.alias(),
            layers: weights[..queries].iter().map(Tensor::alias).collect(),
        };
        let (mut optimiser, schedule) = (Optimiser::new(&all, device, &mut random), Schedule::new(steps, 0));
        let batch = |random: &mut StdRng| x.index_select(0, &draw(x.size()[0], &[BATCH], random, device));
        let some =
            particles[0].to_kind(x.kind()).index_select(0, &draw(points.size()[0], &[BATCH * 16], &mut random, device));
        let unit = loss::spread(&problem.costs(&batch(&mut random), &some.unflatten(0, [BATCH, 16]))?);
        for step in 0..steps {
            let (x, done) = (batch(&mut random), step as f64 / steps as f64);
            let gradient = differentiate(&optimiser.views, |weights| {
                let measures = policy(weights).measures(&x);
                if mixes && done >= SEARCH {
                    return loss::of_mean(&measures, problem, &x, unit);
                }
                let cooled = (done * 2.0).min(1.0);
                let temperature = TEMPERATURES.0 * (TEMPERATURES.1 / TEMPERATURES.0).powf(cooled);
                loss::of_particles(&measures, problem, &x, temperature, &mut random)
            })?;
            ensure!(gradient.sum(None).double_value(&[]).is_finite(), "the gradient of `cost` expected finite numbers");
            optimiser.step(gradient, RATE * schedule.rate(step));
        }
        Ok(policy(&optimiser.unflatten(&optimiser.average)))
    }
}
