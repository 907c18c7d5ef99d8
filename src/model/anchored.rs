//! Paper 1's network: a plain stack of layers with one free logit for each anchor.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::encoder::{Encoder, Inputs};
use super::network::{self, Loss, Parameter, with_labels};
use super::ridge::Ridge;
use super::settings::{Training, Tuning};
use crate::set::onto_simplex;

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

    /// The last layer: each anchor's bias, and then its weights.
    pub fn last_parameters(&self, tuning: &Tuning) -> Vec<Parameter> {
        vec![Parameter { name: "keys".into(), shape: vec![self.anchors as i64, 1 + tuning.width as i64], bound: 0.0 }]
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

    /// The flat gradient of `loss` for the layers that learn.
    pub fn gradient(&self, hidden: &[Tensor], last: &Tensor, inputs: &Inputs, loss: Loss) -> Result<Tensor> {
        let (fixed, moving) = hidden.split_at(if self.training == Training::All { 0 } else { hidden.len() });
        network::differentiate(moving.iter().chain([last]), |leaves| {
            let (last, moving) = leaves.split_last().expect("the last layer learns");
            loss(&self.logits(if moving.is_empty() { fixed } else { moving }, last, inputs))
        })
    }

    /// The last layer whose outputs best fit Algorithm 1's labels, given the index of each row's nearest anchor.
    pub fn solve(&self, hidden: &[Tensor], batches: impl Iterator<Item = Result<(Inputs, Tensor)>>) -> Result<Tensor> {
        let mut ridge = Ridge::default();
        for batch in batches {
            let (inputs, nearest) = batch?;
            ridge.add(&self.features(hidden, &inputs), &nearest.one_hot(self.anchors as i64));
        }
        Ok(ridge.solve()?.tr().to_kind(Kind::Float))
    }
}
