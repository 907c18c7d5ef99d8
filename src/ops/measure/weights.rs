//! Paper 1's weights, which spread each logit's mass over `Q` particles.

use anyhow::{Result, bail};
use tch::Tensor;

use crate::kernel::elementary::ln;
use crate::kernel::memory::Fresh;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat_mut, read_row, simd};
use crate::kernel::sums::total;
use crate::space::ROUNDING;
use crate::space::cloud::Cloud;

/// Checked weights, with each row scaled to sum to 1.
pub struct Weights<T> {
    shares: Vec<T>,
    /// Padded with −∞.
    logs: Vec<Block<T>>,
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
        let rows = given.chunks(width).zip(&sums);
        let shares: Vec<T> = rows.flat_map(|(row, sum)| row.iter().map(move |x| T::of(x.wide() / sum))).collect();
        Ok(Self::of(shares, sums, width))
    }

    fn of(shares: Vec<T>, sums: Vec<f64>, width: usize) -> Self {
        let mut logs = blocks(shares.len());
        simd!(T, |z| for (i, log) in logs.iter_mut().enumerate() {
            let share = read_row(z, &shares, i);
            ln(share).or_else(share.positive(), z.splat(f64::NEG_INFINITY)).store(log);
        });
        Self { logs, shares, sums, width }
    }

    /// The weighted mean of each logit's `particles`, unless rounding those would lose digits of their differences.
    pub fn average(&self, particles: &Cloud<T>) -> Option<Cloud<T>> {
        let (width, mut means) = (particles.width, Vec::with_capacity(self.sums.len() * particles.width));
        let rows = particles.rows();
        let is_far =
            |c: usize| rows[c..].iter().step_by(width).all(|&x| (x - rows[c]).abs() < rows[c].abs() / T::of(16.0));
        if (0..width).any(is_far) {
            return None;
        }
        for (shares, rows) in self.shares.chunks_exact(self.width).zip(rows.chunks_exact(self.width * width)) {
            let terms =
                |c: usize| shares.iter().enumerate().map(move |(q, share)| share.wide() * rows[q * width + c].wide());
            means.extend((0..width).map(|c| T::of(terms(c).sum())));
        }
        Some(Cloud::from_rows(&means, width))
    }

    /// Only the greatest share of each logit, and the indices of the particles that have those.
    pub fn heaviest(&self) -> (Self, Vec<usize>) {
        let first = |(i, row): (usize, &[T])| {
            i * self.width + (0..row.len()).fold(0, |q, k| if row[k] > row[q] { k } else { q })
        };
        let indices: Vec<usize> = self.shares.chunks_exact(self.width).enumerate().map(first).collect();
        (Self::of(indices.iter().map(|&index| self.shares[index]).collect(), self.sums.clone(), 1), indices)
    }

    /// The masses of the particles, from those of the logits.
    pub fn spread_mass(&self, chances: &[T], mass: &mut [Block<T>]) {
        self.repeat(chances, mass);
        simd!(T, |z| for (i, mass) in mass.iter_mut().enumerate() {
            (z.load(mass) * read_row(z, &self.shares, i)).store(mass);
        });
    }

    /// The scores of the particles, from the logits and their greatest.
    pub fn spread_scores(&self, logits: &[T], top: T, scores: &mut [Block<T>]) {
        self.repeat(logits, scores);
        simd!(T, |z| for (score, log) in scores.iter_mut().zip(&self.logs) {
            (z.load(score) - z.fill(top) + z.load(log)).store(score);
        });
    }

    /// Gives each particle its logit's number. A whole vector of it is written, and the next overwrites the excess.
    fn repeat(&self, each: &[T], out: &mut [Block<T>]) {
        let (out, width) = (flat_mut(out), self.width);
        if width == 1 {
            return out.copy_from_slice(each);
        }
        let roomy = if width <= T::LANES { ((out.len() - T::LANES) / width).min(self.sums.len()) } else { 0 };
        simd!(T, |z| for (i, &number) in each[..roomy].iter().enumerate() {
            z.fill(number).store(&mut out[i * width..][..T::LANES]);
        });
        (roomy..self.sums.len()).for_each(|i| out[i * width..][..width].fill(each[i]));
        out[self.shares.len()..].fill(T::zero());
    }

    /// Turns `slope`, for the particles' masses, into `out`, for the logits' masses, and adds the part for
    /// the shares to `sum`. With `for_scores`, they are for the scores and the logits.
    pub fn gather(&self, slope: &[T], for_scores: bool, chances: &[T], out: &mut [T], sum: Option<&mut [T]>) {
        let rows = || self.shares.chunks_exact(self.width).zip(slope.chunks_exact(self.width));
        let shares = Some(&self.shares[..]).filter(|_| !for_scores);
        let (slopes, out) = (&slope[..self.shares.len()], &mut out[..self.sums.len()]);
        simd!(T, |z| match self.width {
            // With a known width the compiler sums many rows at once.
            2 => row_sums(slopes, shares, 2, out),
            3 => row_sums(slopes, shares, 3, out),
            4 => row_sums(slopes, shares, 4, out),
            5 => row_sums(slopes, shares, 5, out),
            8 => row_sums(slopes, shares, 8, out),
            width if width < T::LANES => row_sums(slopes, shares, width, out),
            width =>
                for (i, (out, row)) in out.iter_mut().zip(slopes.chunks_exact(width)).enumerate() {
                    let shares = shares.map(|shares| &shares[i * width..][..width]);
                    *out = T::of(total!(z, k in width.div_ceil(T::LANES) => match shares {
                        Some(shares) => read_row(z, row, k) * read_row(z, shares, k),
                        None => read_row(z, row, k),
                    }));
                },
        });
        let Some(sum) = sum else { return };
        for (i, ((shares, slope), sum)) in rows().zip(sum.chunks_mut(self.width)).enumerate() {
            for ((&share, &slope), sum) in shares.iter().zip(slope).zip(sum) {
                *sum += if for_scores { slope / share.max(T::min_positive_value()) } else { chances[i] * slope };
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

/// The sum of each row of `width` numbers, times any `shares`.
#[inline(always)]
fn row_sums<T: Real>(numbers: &[T], shares: Option<&[T]>, width: usize, out: &mut [T]) {
    let rows = out.iter_mut().zip(numbers.chunks_exact(width));
    match shares {
        None => {
            for (out, row) in rows {
                *out = row.iter().fold(T::zero(), |sum, &x| sum + x);
            }
        }
        Some(shares) => {
            for ((out, row), shares) in rows.zip(shares.chunks_exact(width)) {
                *out = row.iter().zip(shares).fold(T::zero(), |sum, (&x, &share)| sum + x * share);
            }
        }
    }
}
