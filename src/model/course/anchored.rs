//! Paper 1's network: a plain stack of layers with one free logit for each anchor.

use anyhow::Result;
use rand::rngs::StdRng;
use tch::{Kind, Tensor};

use super::loss::Loss;
use super::{Course, Rows, Step, in_batches};
use crate::model::encoder::{Encoder, Inputs};
use crate::model::ensemble::Member;
use crate::model::network::{self, Parameter, with_labels};
use crate::model::ridge::Ridge;
use crate::model::settings::{Training, Tuning};
use crate::space::onto_simplex;

/// Its sizes, and which of its layers learn.
#[derive(Clone, Copy)]
pub struct Anchored {
    /// The paper's N and Q.
    pub anchors: usize,
    pub neighbours: usize,
    /// The width between the encoder and the decoder of Theorem 2.7.
    pub latent: Option<usize>,
    pub training: Training,
}

impl Anchored {
    /// The hidden layers, which are in place of a query network.
    pub fn hidden_parameters(&self, encoder: &Encoder, tuning: &Tuning) -> Vec<Parameter> {
        let hidden = vec![tuning.width; tuning.depth];
        let widths = self.latent.map_or(hidden.clone(), |latent| [&hidden[..], &[latent], &hidden].concat());
        let mut all = network::plain_parameters(network::input_width(encoder), &widths);
        // Labels that never learn must differ from the start.
        all.extend(network::label_parameters(encoder, f64::from(self.training != Training::All)));
        all
    }

    /// `[rows, 1 + width]`: a 1 for the bias, and the last hidden layer.
    fn features(&self, hidden: &[Tensor], inputs: &Inputs) -> Tensor {
        let (layers, mut state) = with_labels(hidden, inputs);
        let encoder = if self.latent.is_some() { layers.len() / 4 } else { layers.len() };
        for (layer, pair) in layers.chunks(2).enumerate() {
            state = pair[1].addmm(&state, &pair[0]);
            state = match layer.cmp(&encoder) {
                std::cmp::Ordering::Less => state.relu(),
                std::cmp::Ordering::Equal => state,
                std::cmp::Ordering::Greater => state.silu(),
            };
        }
        state.pad([1, 0], "constant", 1.0)
    }

    /// `[rows, anchors]`.
    pub fn logits(&self, hidden: &[Tensor], last: &Tensor, inputs: &Inputs) -> Tensor {
        let out = self.features(hidden, inputs).matmul(&last.tr());
        if self.training == Training::Ridge { onto_simplex(&out).log() } else { out }
    }

    /// `[rows, anchors × neighbours]`: each anchor's mass, shared equally among its particles.
    pub fn masses(&self, hidden: &[Tensor], last: &Tensor, inputs: &Inputs) -> Tensor {
        let shares = self.logits(hidden, last, inputs).softmax(1, None) / self.neighbours as f64;
        shares.repeat_interleave_self_int(self.neighbours as i64, 1, None)
    }
}

/// Its training, against all anchors in each step.
pub struct Classifier {
    sizes: Anchored,
    loss: Loss,
    /// The hidden layers, if they keep their random start.
    fixed: Vec<Tensor>,
    /// Any that learn, and then the last layer: each anchor's bias and weights.
    parameters: Vec<Parameter>,
    /// `[anchors, neighbours, coordinates]`.
    particles: Tensor,
}

impl Classifier {
    pub fn new(sizes: Anchored, encoder: &Encoder, tuning: &Tuning, particles: &Tensor, random: &mut StdRng) -> Self {
        let (mut parameters, anchors) = (sizes.hidden_parameters(encoder, tuning), sizes.anchors as i64);
        let fixed = parameters.drain(..if sizes.training == Training::All { 0 } else { parameters.len() });
        let fixed = fixed.map(|parameter| parameter.start(random).to_device(particles.device())).collect();
        parameters.push(Parameter { name: "keys".into(), shape: vec![anchors, 1 + tuning.width as i64], bound: 0.0 });
        Self { sizes, loss: tuning.loss, fixed, parameters, particles: particles.unflatten(0, [anchors, -1]) }
    }

    /// The member with these `weights`.
    pub fn finish(&self, weights: &[Tensor]) -> Member {
        let mut query: Vec<_> = self.fixed.iter().chain(weights).map(Tensor::shallow_clone).collect();
        Member { keys: query.pop().expect("there is a last layer").into(), query, anchored: Some(self.sizes) }
    }

    fn logits(&self, weights: &[Tensor], inputs: &Inputs) -> Tensor {
        let member = self.finish(weights);
        self.sizes.logits(&member.query, &member.keys.tensor, inputs)
    }

    /// The last layer whose outputs best fit Algorithm 1's labels, flat.
    pub fn solve(&self, batches: &mut dyn Iterator<Item = Rows>) -> Result<Tensor> {
        let mut ridge = Ridge::default();
        for Rows { inputs, targets } in batches {
            let nearest = crate::nearest(&targets, &self.particles.select(1, 0), 1, "euclidean")?.1.view(-1);
            ridge.add(&self.sizes.features(&self.fixed, &inputs), &nearest.one_hot(self.sizes.anchors as i64));
        }
        Ok(ridge.solve()?.tr().to_kind(Kind::Float).flatten(0, 1))
    }
}

impl Course for Classifier {
    const LASSO: f64 = 0.0;

    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn gradient(&self, weights: &[Tensor], Step { rows, .. }: Step) -> Result<(Tensor, Tensor)> {
        let mut score = Tensor::new();
        let gradient = network::differentiate(weights, |weights| {
            self.loss.total(&self.logits(weights, &rows.inputs), &self.particles, &rows.targets, &mut score)
        })?;
        Ok((score, gradient))
    }

    fn score(&self, weights: &[Tensor], rows: &Rows) -> Result<Tensor> {
        in_batches(rows, |rows| self.loss.score(&self.logits(weights, &rows.inputs), &self.particles, &rows.targets))
    }
}
