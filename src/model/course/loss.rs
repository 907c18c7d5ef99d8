//! What training minimises.

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tch::Tensor;

/// The weights of two terms beside the energy score. The expectation's root mean square error teaches interpolation
/// between particles; its mean error would not be proper, and would inflate the likeliest answer. Cross-entropy
/// clears away stray mass, which the energy score barely sees.
const EXPECTATION: f64 = 0.3;
const CROSS_ENTROPY: f64 = 0.05;

/// The operator that training minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Loss {
    /// With small terms for the expectation and the cross-entropy
    EnergyScore,
    /// The squared error of the softmax, as in paper 1's Algorithm 1
    BrierScore,
    /// The expected distance, as in paper 1's equation 11
    Wasserstein,
}

impl Loss {
    /// The mean score of `logits` on `particles` in a chart, which are `[N, C]`, or `[N, Q, C]` with anchors first.
    pub(super) fn score(self, logits: &Tensor, particles: &Tensor, targets: &Tensor) -> Result<Tensor> {
        let weights = equal_weights(particles);
        let scores = match self {
            Self::EnergyScore => crate::energy_score(logits, particles, targets, weights.as_ref(), "euclidean", None),
            Self::Wasserstein => crate::wasserstein(logits, particles, targets, weights.as_ref(), "euclidean", 1.0),
            Self::BrierScore if weights.is_some() => {
                crate::brier_score(logits, &particles.select(1, 0), targets, "euclidean")
            }
            Self::BrierScore => crate::brier_score(logits, particles, targets, "euclidean"),
        };
        Ok(scores?.mean(None))
    }

    /// What to minimise. Leaves the score in `noted`.
    pub(super) fn total(
        self,
        logits: &Tensor,
        particles: &Tensor,
        targets: &Tensor,
        noted: &mut Tensor,
    ) -> Result<Tensor> {
        let score = self.score(logits, particles, targets)?;
        *noted = score.detach();
        if self != Self::EnergyScore {
            return Ok(score);
        }
        let (weights, rows) = (equal_weights(particles), targets.size()[0] as f64);
        let miss = (crate::attention(logits, particles, weights.as_ref(), "euclidean")? - targets).norm();
        let surprise = crate::cross_entropy(logits, particles, targets, 0.0, weights.as_ref(), "euclidean")?;
        Ok(score + miss * (EXPECTATION / rows.sqrt()) + surprise.mean(None) * CROSS_ENTROPY)
    }
}

fn equal_weights(particles: &Tensor) -> Option<Tensor> {
    (particles.dim() == 3).then(|| particles.select(2, 0).full_like(1.0 / particles.size()[1] as f64))
}
