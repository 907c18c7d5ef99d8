//! Trained members, and the average of their measures.

use tch::{Device, Tensor};

use super::course::anchored::Anchored;
use super::encoder::Inputs;
use super::network::{self, Keys};

pub struct Member {
    /// The tensors of its query network.
    pub query: Vec<Tensor>,
    /// `[particles, 1 + LATENT]`. Once these are known, the key network is not needed.
    pub keys: Keys,
    /// If it is paper 1's network, whose keys are its last layer.
    pub anchored: Option<Anchored>,
}

impl Member {
    pub fn queries(&self, inputs: &Inputs) -> Tensor {
        network::queries(&self.query, inputs)
    }

    pub fn to_device(&self, device: Device) -> Self {
        let query = self.query.iter().map(|x| x.to_device(device)).collect();
        Self { query, keys: self.keys.tensor.to_device(device).into(), ..*self }
    }
}

/// The mean of the members' masses `[rows, particles]` in float32, given the logarithm of the `prior` masses.
pub fn masses(members: &[Member], prior: &Tensor, inputs: &Inputs) -> Tensor {
    if let Some(anchored) = members[0].anchored {
        let each: Vec<_> =
            members.iter().map(|member| anchored.masses(&member.query, &member.keys.tensor, inputs)).collect();
        return Tensor::stack(&each, 0).mean_dim(0, false, None);
    }
    let (queries, keys): (Vec<_>, Vec<_>) = members.iter().map(|member| (member.queries(inputs), &member.keys)).unzip();
    network::masses(&queries, &keys, prior)
}
