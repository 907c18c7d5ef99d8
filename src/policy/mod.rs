//! Learning from an objective: a network that scores the particles of a set by how little they cost for an input
//! (paper 1, Theorem 2.2). It needs no targets.

mod decide;
mod file;
mod loss;
mod particles;
mod problem;
mod train;

use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::Space;
use crate::model::network::{LATENT, outputs};
pub use decide::Decisions;
pub use problem::{Function, Problem};
pub use train::Options;

/// All of a policy but its tensors.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct About {
    space: Space,
    /// Whether a decision is the mean of the measure, and not its likeliest particle.
    mixes: bool,
    /// Whether it was fitted with a constraint.
    constrained: bool,
    width: usize,
    depth: usize,
    /// The names of the inputs, if Python had any.
    columns: Vec<String>,
}

/// Turns inputs into near-optimal points of a set.
///
/// ```
/// use pattn::policy::{Options, Policy, Problem};
/// use tch::{Device, Kind, Tensor};
///
/// // The point of a disk that is nearest to the input.
/// let disk = pattn::set::Set::parse(r#"{"type": "ball", "center": [0, 0], "radius": 1}"#, &"euclidean".parse()?)?;
/// let problem = Problem::new(&|x, y| Ok((x - y).square().sum_dim_intlist(1, false, None)));
/// let inputs = Tensor::randn([2000, 2], (Kind::Float, Device::Cpu)) * 2.0;
/// let options = Options { steps: Some(200), particles: Some(256), ..Options::default() };
/// let policy = Policy::fit(&disk, &problem, &inputs, &options)?;
///
/// let decided = policy.decide(&problem, &Tensor::from_slice2(&[[1.8f32, 2.4]]), 0)?.points;
/// assert!(decided.allclose(&Tensor::from_slice2(&[[0.6f32, 0.8]]), 0.0, 0.05, false));
/// # anyhow::Ok(())
/// ```
pub struct Policy {
    about: About,
    /// `[particles, *point]` in float64, and the same kept inside the set in float32.
    particles: [Tensor; 2],
    /// `[particles, 1 + LATENT]`: each one's bias and key.
    keys: Tensor,
    /// `[2, inputs]`: the mean and the deviation of each input.
    scaling: Tensor,
    /// The tensors of the query network.
    layers: Vec<Tensor>,
}

impl Policy {
    /// The space of the decisions.
    pub fn space(&self) -> &Space {
        &self.about.space
    }

    /// The measures for the inputs `x`.
    fn measures(&self, x: &Tensor) -> Measures {
        let standard = ((x - self.scaling.get(0)) / self.scaling.get(1)).clamp(-1e6, 1e6).to_kind(tch::Kind::Float);
        Measures {
            query: outputs(&self.layers, &standard).narrow(1, 1, LATENT),
            keys: self.keys.narrow(1, 1, LATENT),
            bias: self.keys.select(1, 0),
            particles: self.particles[usize::from(x.kind() != tch::Kind::Double)].alias(),
            space: self.about.space.to_string(),
        }
    }
}

/// What the fused operators take.
struct Measures {
    query: Tensor,
    keys: Tensor,
    bias: Tensor,
    particles: Tensor,
    space: String,
}

impl Measures {
    /// `[rows, particles]`.
    fn logits(&self) -> Tensor {
        self.bias.addmm(&self.query, &self.keys.tr())
    }
}
