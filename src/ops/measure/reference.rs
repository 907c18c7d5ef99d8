//! A batch of measures in libtorch operations.

use anyhow::Result;
use tch::Tensor;

use super::{Measure, Score};
use crate::ops::call::Call;
use crate::space::formula::{root, total, where_positive};
use crate::space::{ROUNDING, Space};

/// `R` measures of `M` particles with `W` coordinates. Invalid input is replaced, so it spoils only its own row.
pub struct Formula {
    pub space: Space,
    /// `[R, N]`.
    pub logits: Tensor,
    /// `[R, M]`.
    pub mass: Tensor,
    pub log_mass: Tensor,
    /// `[1 or R, M, W]`, in working coordinates.
    pub particles: Tensor,
    /// `[R, 1, W]`, in working coordinates.
    pub target: Tensor,
    /// `[R]`: which rows had no mass, or invalid input.
    pub spoiled: Tensor,
}

fn logits(call: &Call, measure: &Measure) -> Tensor {
    let rows = measure.rows() as i64;
    let Some(score) = measure.score else { return call.real("logits").reshape([rows, measure.atoms[0]]) };
    let keys = call.real("keys");
    let query = call.real("query").reshape([rows, keys.size()[1]]);
    let scores = match score {
        Score::Dot => query.matmul(&keys.tr()),
        Score::Distance => -Tensor::cdist(&query, &keys, 2.0, 2), // mode 2 works from differences
    };
    if call.has("bias") { scores + call.real("bias") } else { scores }
}

impl Formula {
    pub fn new(call: &Call) -> Result<Self> {
        let measure = Measure::new(call)?;
        let (rows, count, width) = (measure.rows() as i64, measure.count() as i64, measure.space.width() as i64);
        let logits = logits(call, &measure);
        let mut spoiled = logits.detach().amax(-1, false).isfinite().logical_not();
        let logits = logits.masked_fill(&spoiled.unsqueeze(-1), 0.0);
        let (mut mass, mut log_mass) = (logits.softmax(-1, None), logits.log_softmax(-1, None));
        if call.has("weights") {
            let weights = call.real("weights");
            let valid = (total(&weights) - 1.0).abs().le(ROUNDING).all().logical_and(&weights.ge(0.0).all());
            let weights = weights.masked_fill(&valid.logical_not(), 1.0);
            let weights = &weights / total(&weights).unsqueeze(-1);
            spoiled = spoiled.logical_or(&valid.logical_not());
            mass = (mass.unsqueeze(-1) * &weights).flatten(1, 2);
            log_mass = (log_mass.unsqueeze(-1) + where_positive(&weights, -f64::INFINITY, Tensor::log)).flatten(1, 2);
        }
        let mut read = |name: &str, sizes: [i64; 3]| {
            if !call.has(name) {
                return Tensor::new();
            }
            let (points, bad) = measure.space.read(&call.real(name).reshape(sizes));
            spoiled = spoiled.logical_or(&bad.any_dim(-1, false));
            points
        };
        let particles = read("particles", [if measure.shared { 1 } else { rows }, count, width]);
        let target = read("target", [rows, 1, width]);
        Ok(Self { space: measure.space, logits, mass, log_mass, particles, target, spoiled })
    }

    /// `[R, M]`: which particles are masked.
    pub fn masked(&self) -> Tensor {
        self.log_mass.isneginf()
    }

    /// `[R, M]`: the squared distances from the target.
    pub fn squared(&self) -> Tensor {
        self.space.squared(&self.target, &self.particles)
    }

    /// The least squared distance `[R, 1]` of a particle that is not masked, and the logarithms `[R, M]` of
    /// labels in proportion to `exp(−d² / 2 bandwidth²)` that are 1 on it.
    pub fn label_scores(&self, bandwidth: f64) -> (Tensor, Tensor) {
        let (squared, masked) = (self.squared(), self.masked());
        let least = squared.detach().masked_fill(&masked, f64::INFINITY).amin(-1, true);
        let excess = squared - &least;
        let scores = match super::labels::sharpness(bandwidth) {
            Some(sharpness) => excess * -sharpness,
            None => excess.zeros_like().masked_fill(&excess.gt(0.0), -f64::INFINITY),
        };
        (least, scores.masked_fill(&masked, -f64::INFINITY))
    }

    /// `[R, M]`: those labels, scaled to sum to 1.
    pub fn labels(&self, bandwidth: f64) -> Tensor {
        self.label_scores(bandwidth).1.softmax(-1, None)
    }

    /// `out [R, ...]` with NaN in the spoiled rows.
    pub fn finish(&self, out: Tensor) -> Tensor {
        let sizes: Vec<i64> = out.size().iter().enumerate().map(|(i, &size)| if i == 0 { size } else { 1 }).collect();
        out.masked_fill(&self.spoiled.view(&sizes[..]), f64::NAN)
    }
}

/// `[R, M]`: the expected distance of each of `points [1 or R, M, W]` from the others.
pub fn potentials(space: &Space, points: &Tensor, mass: &Tensor) -> Tensor {
    let distances = root(&space.squared(&points.unsqueeze(2), &points.unsqueeze(1)));
    match points.size()[0] {
        1 => mass.matmul(&distances.squeeze_dim(0)),
        _ => mass.unsqueeze(1).matmul(&distances).squeeze_dim(1),
    }
}
