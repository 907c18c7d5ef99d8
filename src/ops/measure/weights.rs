//! Paper 1's weights, which spread each logit's mass over `Q` particles.

use anyhow::{Result, bail};
use tch::Tensor;

use crate::kernel::memory::Fresh;
use crate::kernel::simd::Real;
use crate::space::ROUNDING;

/// Checked weights, with each row scaled to sum to 1.
pub struct Weights<T> {
    shares: Vec<T>,
    logs: Vec<T>,
    sums: Vec<f64>,
    width: usize,
}

impl<T: Real> Weights<T> {
    pub fn new(given: &[T], width: usize) -> Result<Self> {
        let sums: Vec<f64> = given.chunks(width).map(|row| row.iter().map(|x| x.wide()).sum()).collect();
        if let Some(i) = given.iter().position(|x| x.is_nan() || *x < T::zero()) {
            bail!("`weights[{}, {}]` expected at least 0, got {:?}", i / width, i % width, given[i]);
        }
        if let Some(i) = sums.iter().position(|sum| (sum - 1.0).abs() > ROUNDING) {
            bail!("`weights[{i}]` expected a sum of 1, got {:.4}; divide each row by its sum", sums[i]);
        }
        let shares: Vec<T> = given.iter().enumerate().map(|(i, x)| T::of(x.wide() / sums[i / width])).collect();
        Ok(Self { logs: shares.iter().map(|x| x.ln()).collect(), shares, sums, width })
    }

    /// The masses of the particles, from those of the logits.
    pub fn spread_mass(&self, chances: &[T], mass: &mut [T]) {
        self.spread(&self.shares, chances, mass, |a, b| a * b);
    }

    /// The scores of the particles, from the logits and their greatest.
    pub fn spread_scores(&self, logits: &[T], top: T, scores: &mut [T]) {
        self.spread(&self.logs, logits, scores, |a, b| a - top + b);
    }

    fn spread(&self, own: &[T], each: &[T], out: &mut [T], join: impl Fn(T, T) -> T) {
        for ((own, out), &each) in own.chunks(self.width).zip(out.chunks_mut(self.width)).zip(each) {
            out.iter_mut().zip(own).for_each(|(out, &own)| *out = join(each, own));
        }
    }

    /// Turns `slope`, for the particles' masses, into `out`, for the logits' masses, and adds the part for
    /// the shares to `sum`. With `for_scores`, they are for the scores and the logits.
    pub fn gather(&self, slope: &[T], for_scores: bool, chances: &[T], out: &mut [T], sum: Option<&mut [T]>) {
        let rows = || self.shares.chunks(self.width).zip(slope.chunks(self.width));
        for ((shares, slope), out) in rows().zip(out) {
            let terms = shares.iter().zip(slope).map(|(&share, &slope)| if for_scores { slope } else { share * slope });
            *out = T::of(terms.map(T::wide).sum());
        }
        let Some(sum) = sum else { return };
        for (((shares, slope), sum), &chance) in rows().zip(sum.chunks_mut(self.width)).zip(chances) {
            for ((&share, &slope), sum) in shares.iter().zip(slope).zip(sum) {
                *sum += if for_scores { slope / share.max(T::min_positive_value()) } else { chance * slope };
            }
        }
    }

    /// The gradient for the given weights, from that for the shares.
    pub fn read_back(&self, slope: &[T]) -> Tensor {
        let mut out = Fresh::<T>::empty(&[self.shares.len()]);
        let rows = self.shares.chunks(self.width).zip(slope.chunks(self.width)).zip(&self.sums);
        for (((shares, slope), sum), out) in rows.zip(out.numbers().chunks_mut(self.width)) {
            let mean: f64 = shares.iter().zip(slope).map(|(share, slope)| share.wide() * slope.wide()).sum();
            out.iter_mut().zip(slope).for_each(|(out, slope)| *out = T::of((slope.wide() - mean) / sum));
        }
        out.tensor()
    }
}
