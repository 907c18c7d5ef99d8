//! AdamW with a running average of the weights, on one flat tensor, so that a step costs a few operations.

mod basis;

use rand::rngs::StdRng;
use tch::{Device, Tensor};

use super::knob;
use super::network::Parameter;
use basis::Basis;

const MOMENTUM: f64 = 0.9;
const MEMORY: f64 = 0.98;
const DECAY: f64 = 0.01;
/// Gradients are cut to this length.
const LONGEST: f64 = 4.0;
/// Layers with more inputs than this take smaller steps, since the steps of all their weights add up.
const USUAL_INPUTS: f64 = 96.0;

pub struct Optimiser {
    shapes: Vec<Vec<i64>>,
    weights: Tensor,
    /// A view of `weights` for each parameter.
    pub views: Vec<Tensor>,
    /// The weights averaged over about the last fifth of the steps.
    pub average: Tensor,
    rates: Tensor,
    moments: [Tensor; 2],
    bases: Vec<Basis>,
    pub steps: i32,
}

impl Optimiser {
    pub fn new(parameters: &[Parameter], device: Device, random: &mut StdRng) -> Self {
        let (mut weights, mut rates) = (Vec::new(), Vec::new());
        for parameter @ Parameter { shape, bound, .. } in parameters {
            let inputs = if shape.len() == 2 && *bound > 0.0 { shape[0] as f64 } else { 1.0 };
            let start = parameter.start(random).flatten(0, -1);
            rates.push(start.full_like((USUAL_INPUTS / inputs).min(1.0) * if parameter.name.starts_with("hidden.0") { knob("FIRST", 1.0) } else if parameter.name.starts_with("hidden") { knob("DEEP", 1.0) } else { knob("LAST", 1.0) }));
            weights.push(start);
        }
        let [weights, rates] = [weights, rates].map(|pieces| Tensor::cat(&pieces, 0).to_device(device));
        let shapes = parameters.iter().map(|parameter| parameter.shape.clone()).collect();
        let (average, moments) = (weights.copy(), [weights.zeros_like(), weights.zeros_like()]);
        let mut new = Self { shapes, weights, views: Vec::new(), average, rates, moments, bases: Vec::new(), steps: 0 };
        new.views = new.unflatten(&new.weights);
        for (index, (parameter, weight)) in parameters.iter().zip(&new.views).enumerate() {
            for side in 0..knob("SIDES", 1.0) as i64 {
                if parameter.name.ends_with("weight") && (2..=256).contains(&parameter.shape[side as usize]) {
                    new.bases.push(Basis::new(index, weight, side));
                }
            }
        }
        new
    }

    /// Flat weights as one view for each parameter.
    pub fn unflatten(&self, flat: &Tensor) -> Vec<Tensor> {
        let sizes: Vec<i64> = self.shapes.iter().map(|shape| shape.iter().product()).collect();
        flat.split_with_sizes(sizes, 0).iter().zip(&self.shapes).map(|(piece, shape)| piece.view(&shape[..])).collect()
    }

    /// Takes one step down a flat `gradient`.
    pub fn step(&mut self, mut gradient: Tensor, rate: f64) {
        gradient /= (gradient.norm() / LONGEST).clamp_min(1.0);
        // Without this, the moments of an unused weight decay into subnormal numbers, which are slow.
        gradient += 1e-15;
        let (pieces, momenta) = (self.unflatten(&gradient), self.unflatten(&self.moments[0]));
        for basis in &mut self.bases {
            basis.observe(self.steps, &pieces[basis.parameter], &momenta[basis.parameter]);
        }
        self.bases.iter().for_each(|basis| basis.enter(&pieces[basis.parameter]));
        self.steps += 1;
        let [first, second] = &mut self.moments;
        let _ = first.lerp_(&gradient, 1.0 - MOMENTUM);
        let _ = second.lerp_(&gradient.square_(), 1.0 - MEMORY);
        let unbiased = (1.0 - MEMORY.powi(self.steps)).sqrt() / (1.0 - MOMENTUM.powi(self.steps));
        self.weights *= 1.0 - rate * knob("DECAY", DECAY);
        let change = &*first * &self.rates * (-rate * unbiased) / (second.sqrt() + 1e-8);
        let pieces = self.unflatten(&change);
        self.bases.iter().for_each(|basis| basis.leave(&pieces[basis.parameter]));
        self.weights += change;
        let _ = self.average.lerp_(&self.weights, (4.0 / f64::from(4 + self.steps)).max(0.005));
    }
}
