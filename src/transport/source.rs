//! The distributions that a map starts from.

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::kernel::memory::{Fresh, with_real};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::Real;

pub type Generator = Xoshiro256PlusPlus;

/// Numbers that come from one seed, whatever the number of threads.
const RUN: usize = 1024;

/// The distribution that a map starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// Standard normal.
    Normal,
    /// Uniform on the unit cube.
    Uniform,
    /// The caller's own, known only by the samples that the caller passes.
    Custom,
}

/// A generator seeded from PyTorch's own.
pub fn generator() -> Generator {
    Generator::seed_from_u64(Tensor::randint(i64::MAX, [], (Kind::Int64, Device::Cpu)).int64_value(&[]) as u64)
}

impl Source {
    /// `[count, width]` samples. PyTorch's CPU generator has one thread, and is slower than assigning them.
    pub(super) fn draw(
        self,
        count: usize,
        width: usize,
        options: (Kind, Device),
        random: &mut Generator,
    ) -> Result<Tensor> {
        ensure!(self != Self::Custom, "the map has a source of your own; draw from it, and assign the samples");
        let shape = [count as i64, width as i64];
        if options.1 != Device::Cpu {
            return Ok(if self == Self::Normal {
                Tensor::f_randn(shape, options)?
            } else {
                Tensor::f_rand(shape, options)?
            });
        }
        let seed: u64 = random.random();
        let numbers = with_real!(options.0, |T| {
            let mut out = Fresh::<T>::empty(&[(count * width).next_multiple_of(RUN)]);
            parallel_rows(out.numbers(), RUN, 8 * RUN, |runs, numbers| {
                for (run, numbers) in runs.zip(numbers.chunks_mut(RUN)) {
                    let mut random = Generator::seed_from_u64(seed.wrapping_add(run as u64));
                    match self {
                        Self::Normal => numbers.fill_with(|| T::of(random.sample(StandardNormal))),
                        _ => numbers.fill_with(|| random.random()),
                    }
                }
            });
            out.tensor()
        });
        Ok(numbers.narrow(0, 0, shape[0] * shape[1]).view(shape))
    }
}
