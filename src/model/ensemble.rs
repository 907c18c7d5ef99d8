//! Trained members, and the average of their measures.

use tch::{Device, Tensor};

use super::encoder::Inputs;
use super::network;

pub struct Member {
    /// The tensors of its query network.
    pub query: Vec<Tensor>,
    /// `[particles, 1 + LATENT]`. Once these are known, the key network is not needed.
    pub keys: Tensor,
}

impl Member {
    pub fn queries(&self, inputs: &Inputs) -> Tensor {
        network::queries(&self.query, inputs)
    }

    pub fn to_device(&self, device: Device) -> Self {
        Self { query: self.query.iter().map(|x| x.to_device(device)).collect(), keys: self.keys.to_device(device) }
    }
}

/// The mean of the members' masses `[rows, particles]` in float32, given the logarithm of the `prior` masses.
pub fn masses(members: &[Member], prior: &Tensor, inputs: &Inputs) -> Tensor {
    let (queries, keys): (Vec<_>, Vec<_>) =
        members.iter().map(|member| (member.queries(inputs), member.keys.alias())).unzip();
    network::masses(&queries, &keys, prior)
}
