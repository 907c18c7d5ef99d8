//! Kernel sums and their gradients on vectors.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::{bandwidth, unbiased};
use crate::kernel::simd::{Block, Lanes, Real, flat, simd};
use crate::ops::call::Call;
use crate::ops::operator::{Backward, Results};
use crate::ops::samples::pairs::{Meeting, ROWS, sweep, weights};
use crate::ops::samples::radial::Radial;
use crate::ops::samples::{Masses, Names, SIDES, cloud, space};
use crate::space::cloud::Cloud;

struct Side<T> {
    cloud: Cloud<T>,
    masses: Masses,
    weights: Vec<Block<T>>,
    /// The mass of the pairs that are left out.
    diagonal: f64,
}

impl<T: Real> Side<T> {
    fn new(call: &Call, names: Names) -> Result<Self> {
        let (cloud, masses) = (cloud(call, names[0], &space(call, "euclidean")?)?, Masses::new(call, names)?);
        let diagonal =
            masses.shares.iter().map(|share| share * share).sum::<f64>() * f64::from(unbiased(call) == Some(true));
        ensure!(diagonal < 1.0, "`{}` expected mass on at least 2 points for the unbiased estimate", names[1]);
        Ok(Self { cloud, weights: weights(&masses.shares), masses, diagonal })
    }

    /// The mean of the first of each point's `sums`.
    fn mean(&self, sums: &[f64]) -> f64 {
        sums.chunks(sums.len() / self.cloud.count).zip(&self.masses.shares).map(|(sums, share)| sums[0] * share).sum()
    }

    /// The mean over the pairs that count, from the sums of this side against itself.
    fn within(&self, sums: &[f64], kernel: Radial) -> f64 {
        (self.mean(sums) - kernel.peak() * self.diagonal) / (1.0 - self.diagonal)
    }
}

/// Writes the squared distances to the first scratch tile. They come from differences, which do not cancel.
#[inline(always)]
fn squares<V: Lanes>(z: V, y: &Cloud<V::T>, meeting: &mut Meeting<V::T>) {
    // Two groups at a time give enough independent sums to hide their latency.
    for (group, out) in meeting.groups.clone().step_by(2).zip(meeting.scratch[0].chunks_exact_mut(2)) {
        let first = &y.blocks[group * y.width..][..y.width];
        let second = &y.blocks[(group + 1).min(meeting.groups.end - 1) * y.width..][..y.width];
        let mut sums = [[z; 2]; ROWS];
        for ((points, first), second) in meeting.points.iter().zip(first).zip(second) {
            for row in 0..ROWS {
                let (a, b) = (z.load(first) - z.fill(points[row]), z.load(second) - z.fill(points[row]));
                sums[row] = [a.fma(a, sums[row][0]), b.fma(b, sums[row][1])];
            }
        }
        for (row, [a, b]) in sums.into_iter().enumerate() {
            a.store(&mut out[0][row]);
            b.store(&mut out[1][row]);
        }
    }
}

/// Sums the weighted kernel values of a tile of squares. With `slopes`, leaves its weighted derivatives there.
#[inline(always)]
fn evaluate<V: Lanes>(z: V, kernel: Radial, slopes: bool, factor: f64, y: &Side<V::T>, meeting: &mut Meeting<V::T>) {
    let mut sums = [z; ROWS];
    for (weight, squares) in y.weights[meeting.groups.clone()].iter().zip(&mut meeting.scratch[0]) {
        for row in 0..ROWS {
            let [value, slope, ..] = kernel.derivatives(z, z.load(&squares[row]) * factor);
            sums[row] = value.fma(z.load(weight), sums[row]);
            if slopes {
                (slope * z.load(weight)).store(&mut squares[row]);
            }
        }
    }
    for (out, sum) in meeting.sums.chunks_mut(meeting.sums.len() / ROWS).zip(sums) {
        out[0] += sum.sum();
    }
}

/// For each point of `x`, the mean of `g` over `y`. With `slopes`, its gradient follows.
fn sums<T: Real>(x: &Side<T>, y: &Side<T>, kernel: Radial, bandwidth: f64, slopes: bool) -> Vec<f64> {
    // Equal samples take one route, so that their discrepancy is exactly 0.
    let half = !slopes && x.masses.shares == y.masses.shares && flat(&x.cloud.blocks) == flat(&y.cloud.blocks);
    let (factor, outputs) = (bandwidth.powi(-2), if slopes { 1 + x.cloud.width } else { 1 });
    sweep(&x.cloud, &y.cloud, half, outputs, &|mut meeting| {
        simd!(T, |z| {
            squares(z, &y.cloud, &mut meeting);
            // With constant arguments each loop holds only its own formula.
            match (kernel, slopes) {
                (Radial::Gaussian, false) => evaluate(z, Radial::Gaussian, false, factor, y, &mut meeting),
                (_, false) => evaluate(z, kernel, false, factor, y, &mut meeting),
                (_, true) => evaluate(z, kernel, true, factor, y, &mut meeting),
            }
            meeting.pull(z, &y.cloud, 0..outputs - 1, 0, 1, 2.0 * factor);
        })
    })
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (x, y) = (Side::<T>::new(call, SIDES[0])?, Side::new(call, SIDES[1])?);
    let kernel = Radial::of(call, &Radial::ALL)?;
    let saved = bandwidth(call, kernel);
    let bandwidth = saved.double_value(&[]);
    let [xx, yy, xy] = [(&x, &x), (&y, &y), (&x, &y)].map(|(x, y)| sums(x, y, kernel, bandwidth, false));
    let squared = (x.within(&xx, kernel) + y.within(&yy, kernel) - 2.0 * x.mean(&xy)) * bandwidth.powi(kernel.degree());
    let in_range = squared.is_finite() && T::of(bandwidth.powi(-2)).is_normal();
    ensure!(in_range, "expected squared distances within the range of the dtype; rescale the points, or use float64");
    Ok((Tensor::from(if unbiased(call).is_some() { squared } else { squared.max(0.0).sqrt() }), Some(saved)))
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let sides = [Side::<T>::new(call, SIDES[0])?, Side::new(call, SIDES[1])?];
    let kernel = Radial::of(call, &Radial::ALL)?;
    let [bandwidth, output, upstream] = [&back.saved, &back.output, &back.upstream].map(|x| x.double_value(&[]));
    let chain = match unbiased(call) {
        Some(_) => 1.0,
        None if output > 0.0 => 0.5 / output,
        None => 0.0,
    };
    let factor = 2.0 * upstream * chain * bandwidth.powi(kernel.degree());
    for (side, [points, mass]) in SIDES.into_iter().enumerate() {
        if !back.wants(points) && !back.wants(mass) {
            continue;
        }
        let (x, outputs) = (&sides[side], 1 + sides[side].cloud.width);
        let [own, other] = [x, &sides[1 - side]].map(|y| sums(x, y, kernel, bandwidth, true));
        let net: Vec<f64> =
            own.iter().zip(other).map(|(own, other)| factor * (own / (1.0 - x.diagonal) - other)).collect();
        let rows = || net.chunks(outputs).zip(&x.masses.shares);
        if back.wants(points) {
            let gradient: Vec<f64> =
                rows().flat_map(|(net, share)| net[1..].iter().map(move |slope| slope * share)).collect();
            back.set(points, Tensor::from_slice(&gradient));
        }
        if back.wants(mass) {
            // A larger share also enlarges the diagonal that is left out.
            let left_out =
                f64::from(x.diagonal > 0.0) * factor * (x.within(&own, kernel) - kernel.peak()) / (1.0 - x.diagonal);
            back.set(
                mass,
                x.masses.gradient(&rows().map(|(net, share)| net[0] + left_out * share).collect::<Vec<_>>()),
            );
        }
    }
    Ok(())
}
