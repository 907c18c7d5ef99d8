//! Lu and Lu's Theorem D.1: how fast a sample of a standard normal distribution nears it.
//!
//! W₁ and the MMD are measured to a second sample of the same size. By the triangle inequality and
//! convexity, that is on average between one and two times the distance to the distribution.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use crate::{ksd, mmd, wasserstein_distance};

/// The sizes of the samples.
pub const SIZES: [i64; 7] = [32, 64, 128, 256, 512, 1024, 2048];

/// One discrepancy in one dimension.
pub struct Rate {
    /// `W1`, `MMD` or `KSD`.
    pub discrepancy: &'static str,
    /// Of the distribution.
    pub dimension: i64,
    /// The mean over the repeats, at each of [`SIZES`].
    pub measured: Vec<f64>,
    /// The theorem's bound there, up to its constant.
    pub predicted: Vec<f64>,
}

/// The least-squares slope of `values` against [`SIZES`], on logarithmic axes.
pub fn slope(values: &[f64]) -> f64 {
    let sizes = Tensor::from_slice(&SIZES).to_kind(Kind::Double).log();
    let centred = &sizes - sizes.mean(None);
    (centred.dot(&Tensor::from_slice(values).log()) / centred.dot(&centred)).double_value(&[])
}

/// Runs the experiment. Follows `torch.manual_seed`.
pub fn run(repeats: u32) -> Result<Vec<Rate>> {
    let rate = |(discrepancy, dimension): (&'static str, i64)| {
        let draw = |size| Tensor::randn([size, dimension], (Kind::Double, Device::Cpu));
        let once = |x: Tensor, size| match discrepancy {
            "W1" => wasserstein_distance(&x, &draw(size), None, None, "euclidean", 1.0),
            "MMD" => mmd(&x, &draw(size), None, None, "gaussian", Some(1.0)),
            _ => ksd(&x, &-&x, None, "imq", 1.0),
        };
        let mean =
            |size| (0..repeats).map(|_| Ok(once(draw(size), size)?.double_value(&[]) / f64::from(repeats))).sum();
        let bound = |n: f64| match (discrepancy, dimension) {
            ("W1", 2) => n.ln() / n.sqrt(),
            ("W1", 3..) => n.powf(-1.0 / dimension as f64),
            _ => n.sqrt().recip(),
        };
        let measured = SIZES.into_iter().map(mean).collect::<Result<_>>()?;
        Ok(Rate { discrepancy, dimension, measured, predicted: SIZES.map(|n| bound(n as f64)).to_vec() })
    };
    [("W1", 1), ("W1", 2), ("W1", 5), ("MMD", 5), ("KSD", 5)].into_iter().map(rate).collect()
}
