//! Paper 1's experiments (its Appendix B): models that learn a random function into a set K.

mod curve;
mod methods;
mod mlp;
mod shape;
mod task;

use anyhow::Result;
use rand::rngs::StdRng;
use tch::Tensor;

pub use methods::Method;
pub use task::Experiment;

/// One random function, learned by every method.
pub struct Trial {
    /// Points along the edge of K, in order. For the sphere, its equator.
    pub outline: Tensor,
    /// The particles of the paper's model.
    pub particles: Tensor,
    /// In the order of [`Method::ALL`].
    pub outcomes: Vec<Outcome>,
}

/// How a method did on the test rows.
pub struct Outcome {
    /// `[rows, coordinates]`.
    pub predictions: Tensor,
    /// The mean over rows and coordinates, as in the paper.
    pub squared_error: f64,
    /// The mean distance from the true K, which knows nothing of the particles.
    pub distance: f64,
}

impl Experiment {
    /// Draws a function and its data, and trains every method on them.
    pub fn run(self, random: &mut StdRng) -> Result<Trial> {
        let task = self.task(random);
        let (predictions, particles) = methods::predict(&task, random)?;
        let score = |predictions: Tensor| {
            let misses = &predictions - task.shape.project(&predictions)?;
            Ok(Outcome {
                squared_error: (&predictions - &task.test[1]).square().mean(None).double_value(&[]),
                distance: misses.norm_scalaropt_dim(2, 1, false).mean(None).double_value(&[]),
                predictions,
            })
        };
        let outcomes = predictions.into_iter().map(score).collect::<Result<_>>()?;
        Ok(Trial { outline: task.shape.outline()?, particles, outcomes })
    }
}
