//! The two losses of a policy: the expected cost of its particles, and the cost of their mean.

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::{Kind, Tensor};

use super::train::draw;
use super::{Measures, Problem};
use crate::model::draw::gather;

/// Each row's candidates: this many drawn from its measure, and as many at random.
const DRAWS: i64 = 24;
/// Regrets beyond this many temperatures count alike in the expected cost, which keeps its gradient steady.
const WORST: f64 = 10.0;

/// The candidates' indices, those at random first.
fn candidates(measures: &Measures, random: &mut StdRng) -> Tensor {
    let logits = tch::no_grad(|| measures.logits());
    let (rows, count) = (logits.size()[0], logits.size()[1]);
    let offsets: Vec<f64> = (0..rows).map(|_| random.random()).collect();
    let level = |row: usize, draw: usize| (draw as f64 + offsets[row]) / DRAWS as f64;
    let likely = crate::model::draw::draw(&logits.softmax(1, None), DRAWS as usize, level).to_device(logits.device());
    Tensor::cat(&[draw(count, &[rows, DRAWS], random, logits.device()), likely], 1)
}

/// The expected cost among a few candidates, in units of `temperature` times the spread of the costs.
///
/// Alone it would collapse the softmax onto whatever is good at first, since a particle without mass has no gradient.
/// So the entropy is taken off, and the cross-entropy from that sum's minimiser, the Gibbs measure, is added.
pub fn of_particles(
    measures: &Measures,
    problem: &Problem,
    x: &Tensor,
    temperature: f64,
    random: &mut StdRng,
) -> Result<Tensor> {
    let chosen = candidates(measures, random);
    let pick = |all: &Tensor| gather(all, &chosen);
    let y = pick(&measures.particles);
    let costs = problem.costs(x, &y)?;
    let mut regrets = (&costs - costs.amin(1, true)) / spread(&costs.narrow(1, 0, DRAWS));
    if problem.is_hard() {
        // Learning to put infeasible particles last makes the first few that a decision checks feasible.
        let excess = problem.excess(x, &y)?;
        let last = regrets.amax(1, true) + 1.0 + &excess / spread(&excess);
        regrets = last.where_self(&excess.gt(0.0), &regrets);
        regrets -= regrets.amin(1, true);
    }
    let regrets = regrets.to_kind(Kind::Float) / temperature;
    let logits = pick(&measures.keys).bmm(&measures.query.unsqueeze(2)).squeeze_dim(2) + pick(&measures.bias);
    let (log_masses, gibbs) = (logits.log_softmax(1, None), (-&regrets).softmax(1, None));
    let free_energy = log_masses.exp() * (regrets.clamp_max(WORST) + &log_masses);
    Ok((free_energy - gibbs * log_masses).sum(None) / x.size()[0] as f64)
}

/// The cost of the measure's mean (paper 1, Corollaries E.1 and E.2), in units of `unit`.
pub fn of_mean(measures: &Measures, problem: &Problem, x: &Tensor, unit: f64) -> Result<Tensor> {
    let (mut logits, mut x) = (measures.logits(), x.alias());
    if problem.is_hard() {
        let masked = problem.mask(&x, &logits, &measures.particles)?;
        let rows = masked.amax(1, false).isfinite().nonzero().squeeze_dim(1);
        if rows.numel() == 0 {
            return Ok(logits.sum(None) * 0.0);
        }
        (logits, x) = (masked.index_select(0, &rows), x.index_select(0, &rows));
    }
    let mean = crate::frechet_mean(&logits, &measures.particles, None, &measures.space)?;
    Ok(problem.costs(&x, &mean.unsqueeze(1))?.mean(None) / unit)
}

/// How much the `values [rows, count]` of a row differ, on average.
pub fn spread(values: &Tensor) -> f64 {
    let spread = values.std_dim(1, false, false).mean(None).double_value(&[]);
    if spread > 0.0 { spread } else { 1.0 }
}
