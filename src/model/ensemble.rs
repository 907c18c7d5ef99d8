//! Trained members, and the average of their measures.

use tch::{Device, Kind, Tensor};

use super::encoder::Inputs;
use super::network;
use crate::kernel::runtime::{chunks, parallel, ranges};

/// Logits in a tile on the CPU. At this size a tile stays in the cache through all its passes.
const TILE: usize = 1 << 17;

pub struct Member {
    /// The tensors of its query network.
    pub query: Vec<Tensor>,
    /// `[particles, 1 + LATENT]`. Once these are known, the key network is not needed.
    pub keys: Tensor,
}

impl Member {
    pub fn queries(&self, inputs: &Inputs) -> Tensor {
        network::queries(&self.query, inputs, &mut |hidden| hidden)
    }

    pub fn to_device(&self, device: Device) -> Self {
        Self { query: self.query.iter().map(|x| x.to_device(device)).collect(), keys: self.keys.to_device(device) }
    }
}

/// The mean of the members' masses `[rows, particles]` in float32, given the logarithm of the `prior` masses.
pub fn masses(members: &[Member], prior: &Tensor, inputs: &Inputs) -> Tensor {
    let (rows, count, device) = (inputs.rows(), prior.numel(), prior.device());
    let shift = prior.unsqueeze(1).constant_pad_nd([0, network::LATENT]);
    let heads: Vec<_> = members.iter().map(|member| (member.queries(inputs), &member.keys + &shift)).collect();
    let out = Tensor::zeros([rows as i64, count as i64], (Kind::Float, device));
    let (shares, tile) = match device {
        Device::Cpu => (ranges(rows, count), (TILE / count).max(16)),
        _ => (chunks(rows, rows.max(1)).collect(), rows),
    };
    let jobs = shares.into_iter().map(|share| {
        let own = |all: &Tensor| all.narrow(0, share.start as i64, share.len() as i64);
        (own(&out).data(), heads.iter().map(|(queries, keys)| (own(queries), keys.shallow_clone())).collect::<Vec<_>>())
    });
    parallel(jobs, |(out, heads)| {
        for (queries, keys) in heads {
            for (mut out, queries) in out.split(tile as i64, 0).into_iter().zip(queries.split(tile as i64, 0)) {
                out += network::logits(&queries, &keys).softmax(1, None);
            }
        }
    });
    out.shallow_clone().g_div_scalar_(members.len() as f64)
}
