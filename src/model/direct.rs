//! A direct estimate of the target, which sharpens predictions where there is so little noise that they would
//! otherwise be no finer than the particles' spacing.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::encoder::Inputs;
use super::network;
use crate::set::Set;

/// Held-out rows must gain by this many standard errors.
const SURE: f64 = 2.0;

/// How a prediction follows the estimate.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pull {
    /// How much of the way it moves.
    pub share: f64,
    /// It stays if the estimate is further away, which is how one that falls between two answers shows.
    pub reach: f64,
}

/// Plain networks.
pub struct Direct {
    pub networks: Vec<Vec<Tensor>>,
    /// `[4, embedding]`: the factors and offsets from their outputs to the embedding, and the bounds of the result.
    pub frame: Tensor,
}

impl Direct {
    /// `[rows, embedding]`, in float64.
    pub fn estimate(&self, inputs: &Inputs) -> Tensor {
        let outputs: Vec<_> = self.networks.iter().map(|weights| network::queries(weights, inputs)).collect();
        let frame = self.frame.unbind(0);
        let embedded = frame[1].addcmul(&Tensor::stack(&outputs, 0).mean_dim(0, false, Kind::Double), &frame[0]);
        embedded.clamp_tensor(Some(&frame[2]), Some(&frame[3]))
    }

    pub fn to_device(&self, device: Device) -> Self {
        let moved = |weights: &Vec<Tensor>| weights.iter().map(|weight| weight.to_device(device)).collect();
        Self { networks: self.networks.iter().map(moved).collect(), frame: self.frame.to_device(device) }
    }
}

impl Pull {
    /// Moves `points [rows, *point]` towards the `estimate [rows, embedding]`. Also gives how far apart they were.
    pub fn apply(&self, set: &Set, points: &Tensor, estimate: &Tensor) -> Result<(Tensor, Tensor)> {
        let space = set.space().to_string();
        let mut moved = set.project_through(&set.space().unembed(estimate).view_as(points))?;
        let apart = crate::distance(&points.detach(), &moved.detach(), &space)?;
        if self.share < 1.0 {
            let logits = Tensor::from_slice(&[1.0 - self.share, self.share]).log().to_device(points.device());
            let both = Tensor::stack(&[points, &moved], 1);
            moved = crate::frechet_mean(&logits.expand([points.size()[0], 2], false), &both, None, &space)?;
            moved = set.project_through(&moved)?;
        }
        let near = apart.le(self.reach).unsqueeze(1);
        Ok((moved.flatten(1, -1).where_self(&near, &points.flatten(1, -1)).view_as(points), apart))
    }

    /// The pull that brings held-out predictions `points` nearest to the `truth`, if one surely helps.
    pub fn choose(set: &Set, points: &Tensor, estimate: &Tensor, truth: &Tensor) -> Result<Option<Self>> {
        let miss = |points: &Tensor| crate::distance(points, truth, &set.space().to_string());
        let (before, mut best) = (miss(points)?, (0.0, None));
        for share in [0.5, 1.0] {
            let (moved, apart) = Self { share, reach: f64::INFINITY }.apply(set, points, estimate)?;
            let (apart, order) = apart.sort(0, false);
            let gains = (&before - miss(&moved)?).index_select(0, &order);
            let last = gains.cumsum(0, None).argmax(0, false).int64_value(&[]);
            let gains = gains.narrow(0, 0, last + 1);
            let (total, error) = (gains.sum(None).double_value(&[]), gains.norm().double_value(&[]));
            if total > (SURE * error).max(best.0) {
                best = (total, Some(Self { share, reach: 1.5 * apart.double_value(&[last]) }));
            }
        }
        Ok(best.1)
    }
}
