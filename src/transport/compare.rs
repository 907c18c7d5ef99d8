//! Whether two samples could come from one distribution.

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::{SliceRandom, index};
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::ops::samples::bandwidth::median_distance;
use crate::ops::samples::radial::Radial;
use crate::space::Space;
use crate::{mmd, mmd_squared, wasserstein_distance};

/// The most points of each sample that the distances use, and that the test uses. Time grows with their square.
const MOST: [usize; 2] = [50_000, 4_000];

/// A permutation test of the squared MMD.
#[derive(clap::Args, Clone, Debug)]
pub struct Test {
    /// The kernel of the MMD and of the test: gaussian, laplace, imq or energy
    #[arg(long, default_value = "gaussian")]
    pub kernel: String,
    /// The kernel's bandwidth [default: the median distance between points]
    #[arg(long)]
    pub bandwidth: Option<f64>,
    /// Random relabellings of the rows; the least p-value is 1 / (N + 1)
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=99_999), default_value_t = 999)]
    pub permutations: u32,
    /// The same seed gives the same p-value
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

/// How far apart two samples are. Kernels take distances in the space's embedding.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The points of each sample that the distances used; from a larger one they are drawn at random.
    pub rows: [i64; 2],
    /// The exact Wasserstein-1 distance.
    pub wasserstein_1: f64,
    /// The exact Wasserstein-2 distance.
    pub wasserstein_2: f64,
    /// The root of the biased estimate of the squared MMD.
    pub mmd: f64,
    /// The unbiased estimate, which can be negative.
    pub mmd_squared: f64,
    /// Of the kernel.
    pub bandwidth: f64,
    /// The points of each sample that the test used.
    pub tested_rows: [i64; 2],
    /// The chance of an MMD as large, if all points were drawn independently from one distribution.
    pub p_value: f64,
}

impl Test {
    /// Compares the samples `[n, *point]` and `[m, *point]` of a `space` whose sizes are set.
    ///
    /// Samples of one distribution raise a false alarm at the rate that the p-value states:
    ///
    /// ```
    /// use tch::{Tensor, kind::DOUBLE_CPU};
    ///
    /// tch::manual_seed(0);
    /// let mut alarms = 0;
    /// for seed in 0..1000 {
    ///     let test = pattn::transport::Test { kernel: "gaussian".into(), bandwidth: None, permutations: 99, seed };
    ///     let [x, y] = [10, 20].map(|count| Tensor::randn([count, 2], DOUBLE_CPU).exp());
    ///     alarms += i32::from(test.run([&x, &y], &"euclidean:2".parse()?)?.p_value <= 0.05);
    /// }
    /// assert!((30..=70).contains(&alarms)); // 50, give or take three standard deviations
    /// # anyhow::Ok(())
    /// ```
    pub fn run(&self, samples: [&Tensor; 2], space: &Space) -> Result<Comparison> {
        let (kernel, mut random) = (Radial::named(&self.kernel, &Radial::ALL)?, StdRng::seed_from_u64(self.seed));
        ensure!(samples.iter().all(|x| x.size().first() > Some(&1)), "expected at least 2 points in each sample");
        let [x, y] = samples.map(|x| at_most(&x.to_device(Device::Cpu).to_kind(Kind::Double), MOST[0], &mut random));
        let [a, b] = [&x, &y].map(|x| space.embed_given(x) * space.embedded_scales());
        let pooled = Tensor::cat(&[&a, &b], 0);
        let median = || median_distance(&pooled, &pooled.select(1, 0).ones_like()).double_value(&[]);
        let bandwidth = self.bandwidth.unwrap_or_else(median);
        let wasserstein = |p| wasserstein_distance(&x, &y, None, None, &space.to_string(), p);
        let tested = [&a, &b].map(|x| at_most(x, MOST[1], &mut random));
        Ok(Comparison {
            rows: [&x, &y].map(|x| x.size()[0]),
            mmd: mmd(&a, &b, None, None, &self.kernel, Some(bandwidth))?.try_into()?,
            mmd_squared: mmd_squared(&a, &b, None, None, &self.kernel, Some(bandwidth), true)?.try_into()?,
            wasserstein_1: wasserstein(1.0)?.try_into()?,
            wasserstein_2: wasserstein(2.0)?.try_into()?,
            bandwidth,
            tested_rows: tested.each_ref().map(|x| x.size()[0]),
            p_value: self.p_value(&tested.map(|x| x / bandwidth), kernel, &mut random),
        })
    }

    /// Each relabelling is a vector `w` of signed masses, and its statistic is `wᵀKw`.
    fn p_value(&self, samples: &[Tensor; 2], kernel: Radial, random: &mut StdRng) -> f64 {
        let (pooled, [n, m]) = (Tensor::cat(samples, 0), samples.each_ref().map(|x| x.size()[0] as usize));
        let mut labels = [vec![1.0 / n as f64; n], vec![-1.0 / m as f64; m]].concat();
        let (mut statistics, all) = (Vec::new(), self.permutations as usize + 1);
        while statistics.len() < all {
            let relabel = |_| {
                let current = Tensor::from_slice(&labels);
                labels.shuffle(random);
                current
            };
            let w = Tensor::stack(
                &(statistics.len()..all.min(statistics.len() + 1000)).map(relabel).collect::<Vec<_>>(),
                1,
            );
            let parts = pooled.split(256, 0).into_iter().zip(w.split(256, 0)).map(|(rows, own)| {
                // Mode 2 takes distances from differences.
                let gram = kernel.formula(&Tensor::cdist(&rows, &pooled, 2.0, 2).square());
                (gram.mm(&w) * own).sum_dim_intlist(0, false, None)
            });
            let sums = parts.reduce(|sum, part| sum + part).expect("there are points");
            statistics.extend(crate::kernel::memory::Dense::<f64>::new(&sums).iter().copied());
        }
        // The observed labels count among the relabellings, and so do ties that rounding splits.
        let floor = statistics[0] - 1e-9 * statistics[0].abs() - 1e-13;
        statistics.iter().filter(|&&statistic| statistic >= floor).count() as f64 / all as f64
    }
}

fn at_most(x: &Tensor, most: usize, random: &mut StdRng) -> Tensor {
    let count = x.size()[0] as usize;
    if count <= most {
        return x.shallow_clone();
    }
    x.index_select(
        0,
        &Tensor::from_slice(&index::sample(random, count, most).iter().map(|i| i as i64).collect::<Vec<_>>()),
    )
}
