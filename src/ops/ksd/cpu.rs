//! The Stein kernel's sum and its gradients on vectors.
//!
//! With `r = x − y`, `t = |r|² / h²`, `S = ⟨sₓ, sᵧ⟩` and `P = ⟨sₓ − sᵧ, r⟩ + d`, the kernel of equation C.1
//! is `height · (g S − (2 g′ P + 4 g″ t) / h²)`.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::{NAMES, kernel};
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::ops::call::Call;
use crate::ops::operator::{Backward, Results};
use crate::ops::samples::pairs::{Meeting, ROWS, sweep, weights};
use crate::ops::samples::radial::Radial;
use crate::ops::samples::{Masses, cloud, space};
use crate::space::cloud::Cloud;

struct Stein<T> {
    /// Each point's coordinates, and then its score's.
    cloud: Cloud<T>,
    masses: Masses,
    weights: Vec<Block<T>>,
    kernel: Radial,
    bandwidth: f64,
}

impl<T: Real> Stein<T> {
    fn new(call: &Call) -> Result<Self> {
        let space = space(call, "euclidean")?;
        let (x, score) = (cloud::<T>(call, "x", &space)?, cloud(call, "score", &space)?);
        let groups = x.blocks.chunks(x.width).zip(score.blocks.chunks(x.width));
        let blocks = groups.flat_map(|(x, score)| x.iter().chain(score).copied()).collect();
        let (cloud, masses) = (Cloud { blocks, width: 2 * x.width, count: x.count }, Masses::new(call, NAMES)?);
        let weights = weights(&masses.shares);
        Ok(Self { cloud, masses, weights, kernel: kernel(call)?, bandwidth: call.number("bandwidth") })
    }

    fn height(&self) -> f64 {
        self.bandwidth.powi(self.kernel.degree())
    }

    /// Writes `|r|²`, `S` and `P` to the scratch tiles.
    #[inline(always)]
    fn products<V: Lanes<T = T>>(&self, z: V, meeting: &mut Meeting<T>) {
        let width = self.cloud.width / 2;
        let (points, scores) = meeting.points.split_at(width);
        for (k, group) in meeting.groups.clone().enumerate() {
            let (y, y_scores) = self.cloud.blocks[group * 2 * width..][..2 * width].split_at(width);
            let mut sums = [[z, z, z.splat(width as f64)]; ROWS];
            for ((x, x_score), (y, y_score)) in points.iter().zip(scores).zip(y.iter().zip(y_scores)) {
                for row in 0..ROWS {
                    let (r, own, other) = (z.fill(x[row]) - z.load(y), z.fill(x_score[row]), z.load(y_score));
                    let [squared, s, p] = sums[row];
                    sums[row] = [r.fma(r, squared), own.fma(other, s), (own - other).fma(r, p)];
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                for (sum, tile) in sums.into_iter().zip(meeting.scratch.iter_mut()) {
                    sum.store(&mut tile[k][row]);
                }
            }
        }
    }

    /// Sums the weighted kernel. With `slopes`, leaves its weighted derivatives by each product in its place.
    #[inline(always)]
    fn evaluate<V: Lanes<T = T>>(&self, z: V, slopes: bool, meeting: &mut Meeting<T>) {
        let (factor, outputs, [squares, s, p]) =
            (self.bandwidth.powi(-2), meeting.sums.len() / ROWS, &mut *meeting.scratch);
        for row in 0..ROWS {
            let (mut sum, mut along) = (z, z);
            for (k, weight) in self.weights[meeting.groups.clone()].iter().enumerate() {
                let (weight, t) = (z.load(weight), z.load(&squares[k][row]) * factor);
                let ([g0, g1, g2, g3], dot, cross) =
                    (self.kernel.derivatives(z, t), z.load(&s[k][row]), z.load(&p[k][row]));
                sum = (g0 * dot - (g1 * cross + g2 * t * 2.0) * (2.0 * factor)).fma(weight, sum);
                if slopes {
                    let by_t = g1 * dot - (g2 * (cross + 2.0) + g3 * t * 2.0) * (2.0 * factor);
                    (by_t * weight * factor).store(&mut squares[k][row]);
                    (g0 * weight).store(&mut s[k][row]);
                    (g1 * weight * (-2.0 * factor)).store(&mut p[k][row]);
                    along = g0.fma(weight, along);
                }
            }
            meeting.sums[row * outputs] += sum.sum();
            if slopes {
                meeting.sums[row * outputs + 1] += along.sum();
            }
        }
    }

    /// For each point, the mean of the kernel. With `gradients`, there follow the mean of `g`, the gradient for the
    /// point, and if two are asked for, that for its score less the score times the mean of `g`.
    fn sums(&self, gradients: usize) -> Vec<f64> {
        let slopes = gradients > 0;
        let (width, outputs) = (self.cloud.width / 2, if slopes { 2 + self.cloud.width } else { 1 });
        sweep(&self.cloud, &self.cloud, !slopes, outputs, &|mut meeting| {
            simd!(T, |z| {
                self.products(z, &mut meeting);
                self.evaluate(z, slopes, &mut meeting);
                // The coordinates that are read, their tile of derivatives, where they go, and a factor.
                let pulls = [(0, 0, 0, 2.0), (width, 2, 0, 1.0), (width, 1, width, -1.0), (0, 2, width, 1.0)];
                for &(start, tile, out, times) in &pulls[..2 * gradients] {
                    meeting.pull(z, &self.cloud, start..start + width, tile, 2 + out, times);
                }
            })
        })
    }
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let stein = Stein::<T>::new(call)?;
    let mean: f64 = stein.sums(0).iter().zip(&stein.masses.shares).map(|(sum, share)| sum * share).sum();
    ensure!(mean.is_finite(), "expected products within the range of the dtype; rescale the points, or use float64");
    Ok((Tensor::from((mean * stein.height()).max(0.0).sqrt()), None))
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (stein, output) = (Stein::<T>::new(call)?, back.output.double_value(&[]));
    let factor = if output > 0.0 { back.upstream.double_value(&[]) * stein.height() / output } else { 0.0 };
    let (count, width) = (stein.cloud.count as i64, stein.cloud.width as i64 / 2);
    let sums = (Tensor::from_slice(&stein.sums(1 + usize::from(back.wants("score")))).view([count, -1]) * factor)
        .split_with_sizes([1, 1, width, width], 1);
    let shares = Tensor::from_slice(&stein.masses.shares).unsqueeze(1);
    back.set("x", &sums[2] * &shares);
    if back.wants("score") {
        back.set("score", (&sums[3] + &sums[1] * call.tensor("score").reshape([count, width])) * shares);
    }
    if back.wants("mass") {
        back.set("mass", stein.masses.gradient(&Vec::try_from(sums[0].squeeze_dim(1))?));
    }
    Ok(())
}
