//! AdamW in each matrix's own axes, with a running average of the weights. All is on one flat tensor, so that a step
//! costs few operations.

mod basis;

use rand::rngs::StdRng;
use tch::{Device, Tensor};

use super::network::Parameter;
use basis::Basis;

const MOMENTUM: f64 = 0.9;
const MEMORY: f64 = 0.98;
const DECAY: f64 = 0.01;
/// Gradients are cut to this length.
const LONGEST: f64 = 4.0;
/// Layers with more inputs than this take smaller steps, since the steps of all their weights add up.
const USUAL_INPUTS: f64 = 96.0;

/// A weight matrix's axes, and its parts of the work space and of the moments.
struct Turned(Basis, Tensor, [Tensor; 2]);

pub struct Optimiser {
    shapes: Vec<Vec<i64>>,
    weights: Tensor,
    /// A view of `weights` for each parameter.
    pub views: Vec<Tensor>,
    /// The weights averaged over about the last fifth of the steps.
    pub average: Tensor,
    rates: Tensor,
    moments: [Tensor; 2],
    /// Holds a step's gradient, and then its change.
    work: Tensor,
    turned: Vec<Turned>,
    pub steps: i32,
}

impl Optimiser {
    pub fn new(parameters: &[Parameter], device: Device, random: &mut StdRng) -> Self {
        let (mut weights, mut rates) = (Vec::new(), Vec::new());
        for parameter @ Parameter { shape, bound, .. } in parameters {
            let inputs = if shape.len() == 2 && *bound > 0.0 { shape[0] as f64 } else { 1.0 };
            let start = parameter.start(random).flatten(0, -1);
            rates.push(start.full_like((USUAL_INPUTS / inputs).min(1.0)));
            weights.push(start);
        }
        let [weights, rates] = [weights, rates].map(|pieces| Tensor::cat(&pieces, 0).to_device(device));
        let shapes = parameters.iter().map(|parameter| parameter.shape.clone()).collect();
        let (average, work, moments) = (weights.copy(), weights.copy(), [weights.zeros_like(), weights.zeros_like()]);
        let mut new = Self { shapes, weights, views: vec![], average, rates, moments, work, turned: vec![], steps: 0 };
        new.views = new.unflatten(&new.weights);
        let [work, first, second] = [&new.work, &new.moments[0], &new.moments[1]].map(|flat| new.unflatten(flat));
        for (i, _) in parameters.iter().enumerate().filter(|(_, parameter)| parameter.name.ends_with("weight")) {
            new.turned.push(Turned(Basis::new(&work[i]), work[i].alias(), [first[i].alias(), second[i].alias()]));
        }
        new
    }

    /// Flat weights as one view for each parameter.
    pub fn unflatten(&self, flat: &Tensor) -> Vec<Tensor> {
        let sizes: Vec<i64> = self.shapes.iter().map(|shape| shape.iter().product()).collect();
        flat.split_with_sizes(sizes, 0).iter().zip(&self.shapes).map(|(piece, shape)| piece.view(&shape[..])).collect()
    }

    /// Shortens each row of the first matrix by `amount`, which is the group lasso's step for a network's inputs.
    pub fn shrink_inputs(&mut self, amount: f64) {
        let lengths = self.views[0].norm_scalaropt_dim(2, 1, true).clamp_min(amount);
        self.views[0] *= lengths.reciprocal() * -amount + 1.0;
    }

    /// Takes one step down a flat `gradient`.
    pub fn step(&mut self, gradient: Tensor, rate: f64) {
        let Self { work, turned, moments: [first, second], .. } = self;
        let _ = gradient.div_out(work, &(gradient.norm() / LONGEST).clamp_min(1.0));
        for Turned(basis, gradient, moments) in turned.iter_mut() {
            basis.observe(self.steps, gradient, moments);
            basis.turn(gradient, false);
        }
        // Without this, the moments of an unused weight decay into subnormal numbers, which are slow.
        *work += 1e-15;
        self.steps += 1;
        let _ = first.lerp_(work, 1.0 - MOMENTUM);
        let _ = second.lerp_(&work.square_(), 1.0 - MEMORY);
        let _ = first.div_out(work, &(second.sqrt() + 1e-8));
        turned.iter().for_each(|Turned(basis, change, _)| basis.turn(change, true));
        let unbiased = (1.0 - MEMORY.powi(self.steps)).sqrt() / (1.0 - MOMENTUM.powi(self.steps));
        *work *= -rate * unbiased;
        self.weights *= 1.0 - rate * DECAY;
        let _ = self.weights.addcmul_(work, &self.rates);
        let _ = self.average.lerp_(&self.weights, (4.0 / f64::from(4 + self.steps)).max(0.005));
    }
}
