//! What a learner can be taught: the default network, paper 1's, or a direct estimate of the target.

pub mod anchored;
pub mod attending;
pub mod direct;
pub mod loss;

use anyhow::Result;
use rand::rngs::StdRng;
use tch::Tensor;

use super::encoder::Inputs;
use super::network::Parameter;

/// Some rows, on the device.
pub struct Rows {
    pub inputs: Inputs,
    /// In the chart.
    pub targets: Tensor,
}

impl Rows {
    pub fn map(&self, f: impl Fn(&Tensor) -> Tensor) -> Self {
        Self { inputs: self.inputs.map(&f), targets: f(&self.targets) }
    }
}

/// One training step.
pub struct Step<'a> {
    /// Counted from 0.
    pub number: i32,
    pub rows: Rows,
    /// Where the rows are among all.
    pub indices: &'a [i64],
    pub random: &'a mut StdRng,
}

/// A network with its loss. `weights` are the tensors of [`Course::parameters`].
pub trait Course: Send {
    /// How hard inputs that do not help are pushed out of the first layer.
    const LASSO: f64 = 0.3;

    /// The tensors that learn.
    fn parameters(&self) -> &[Parameter];

    /// The mean score of the step's rows, and the flat gradient of their loss.
    fn gradient(&self, weights: &[Tensor], step: Step) -> Result<(Tensor, Tensor)>;

    /// The mean score of `rows`.
    fn score(&self, weights: &[Tensor], rows: &Rows) -> Result<Tensor>;
}

/// The mean of `score` over `rows`, given its mean over a few of them at a time.
fn in_batches(rows: &Rows, score: impl Fn(Rows) -> Result<Tensor>) -> Result<Tensor> {
    let all = rows.inputs.rows();
    let sum = |own: std::ops::Range<usize>| {
        Ok(score(rows.map(|tensor| tensor.narrow(0, own.start as i64, own.len() as i64)))? * own.len() as f64)
    };
    let sums = crate::kernel::runtime::chunks(all, super::BATCH).map(sum).collect::<Result<Vec<_>>>()?;
    Ok(Tensor::stack(&sums, 0).sum(None) / all as f64)
}
