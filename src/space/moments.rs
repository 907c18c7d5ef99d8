//! Sums over a cloud that are linear or quadratic in its points, each measured from an `origin` if there is one.

use std::ops::Range;

use super::cloud::Cloud;
use super::driver::Strided;
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::{Totals, runs, sum_runs};

/// Up to this many coordinates stay in registers. Wider points are taken this many groups at a time instead, which
/// also hides the latency of each sum.
pub const HELD: usize = 4;

/// Calls `function::<T, N>` if `width` is an `N` up to [`HELD`], and otherwise `wide`.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt, $wide:expr) => {
        match $width {
            1 => $function::<T, 1> $arguments,
            2 => $function::<T, 2> $arguments,
            3 => $function::<T, 3> $arguments,
            4 => $function::<T, 4> $arguments,
            _ => $wide,
        }
    };
}

impl<T: Real> Cloud<T> {
    /// Sets `out[c] = Σⱼ factors[j] · point[j][c]` for each of the coordinates `own`, lane by lane.
    pub fn combine(&self, origin: Option<&[Block<T>]>, factors: &[Block<T>], own: Range<usize>, out: &mut [Block<T>]) {
        let (points, origin) = (self.all().skip(own.start), origin.map(|origin| &origin[own.clone()]));
        let out = &mut out[own];
        by_width!(
            out.len(),
            combine(points, origin, factors, out),
            sum_runs(factors.len(), out, |run, out| combine_wide(
                points.skip(run.start * self.width),
                origin,
                &factors[run],
                out
            ))
        );
    }

    /// Sets `out[j] = ⟨point[j], v⟩`, over the coordinates `own`.
    pub fn project(&self, origin: Option<&[Block<T>]>, v: &[Block<T>], own: Range<usize>, out: &mut [Block<T>]) {
        let (points, origin, v) = (self.all().skip(own.start), origin.map(|origin| &origin[own.clone()]), &v[own]);
        by_width!(v.len(), project(points, origin, v, out), project_wide(points, origin, v, out));
    }

    /// `Σⱼ factors[j] · point[j] point[j]ᵀ` over all lanes, unless the coordinates `own` are more than [`HELD`].
    pub fn gram(
        &self,
        origin: Option<&[Block<T>]>,
        factors: &[Block<T>],
        own: Range<usize>,
    ) -> Option<[[f64; HELD]; HELD]> {
        let (points, origin) = (self.all().skip(own.start), origin.map(|origin| &origin[own.clone()]));
        Some(by_width!(own.len(), gram(points, origin, factors), return None))
    }
}

/// `N` coordinates of a point in registers, or zeros.
#[inline(always)]
fn held<V: Lanes, const N: usize>(z: V, point: Option<&[Block<V::T>]>) -> [V; N] {
    let mut held = [z; N];
    for (held, block) in held.iter_mut().zip(point.map_or(&[][..], |point| &point[..N])) {
        *held = z.load(block);
    }
    held
}

fn combine<T: Real, const N: usize>(
    points: Strided<T>,
    origin: Option<&[Block<T>]>,
    factors: &[Block<T>],
    out: &mut [Block<T>],
) {
    simd!(T, |z| {
        let (points, origin) = (points, held::<_, N>(z, origin));
        let mut totals = Totals::<_, N>::new(z);
        for run in runs(factors.len()) {
            let mut sums = [z; N];
            for (point, factor) in points.each(run.clone(), N).zip(&factors[run]) {
                for (c, block) in point.iter().enumerate() {
                    sums[c] = z.load(factor).fma(z.load(block) - origin[c], sums[c]);
                }
            }
            totals.add(sums);
        }
        for (sum, out) in totals.sums.iter().zip(out) {
            sum.store(out);
        }
    });
}

fn project<T: Real, const N: usize>(
    points: Strided<T>,
    origin: Option<&[Block<T>]>,
    v: &[Block<T>],
    out: &mut [Block<T>],
) {
    simd!(T, |z| {
        let (points, origin, v) = (points, held::<_, N>(z, origin), held::<_, N>(z, Some(v)));
        for (point, out) in points.each(0..out.len(), N).zip(out) {
            let mut sum = z;
            for (c, block) in point.iter().enumerate() {
                sum = (z.load(block) - origin[c]).fma(v[c], sum);
            }
            sum.store(out);
        }
    });
}

fn gram<T: Real, const N: usize>(
    points: Strided<T>,
    origin: Option<&[Block<T>]>,
    factors: &[Block<T>],
) -> [[f64; HELD]; HELD] {
    simd!(T, |z| {
        let (points, origin, mut out) = (points, held::<_, N>(z, origin), [[0.0; HELD]; HELD]);
        for run in runs(factors.len()) {
            let mut sums = [[z; N]; N];
            for (point, factor) in points.each(run.clone(), N).zip(&factors[run]) {
                let point = held::<_, N>(z, Some(point));
                for a in 0..N {
                    let scaled = (point[a] - origin[a]) * z.load(factor);
                    for b in 0..a + 1 {
                        sums[a][b] = scaled.fma(point[b] - origin[b], sums[a][b]);
                    }
                }
            }
            for a in 0..N {
                for b in 0..a + 1 {
                    out[a][b] += sums[a][b].sum();
                    out[b][a] = out[a][b];
                }
            }
        }
        out
    })
}

/// [`HELD`] groups from `start` on, less the `origin`, by coordinate. Those from `count` on repeat the last.
#[inline(always)]
fn steps<'a, V: Lanes>(
    z: V,
    points: Strided<'a, V::T>,
    origin: Option<&'a [Block<V::T>]>,
    [start, count, width]: [usize; 3],
) -> impl Fn(usize) -> [V; HELD] {
    let at = |k: usize| points.at((start + k).min(count - 1), width);
    let (groups, origin) = ([at(0), at(1), at(2), at(3)], origin.map(|origin| &origin[..width]));
    #[inline(always)]
    move |c| {
        let from = if let Some(origin) = origin { z.load(&origin[c]) } else { z };
        let mut steps = [z; HELD];
        for k in 0..HELD {
            steps[k] = z.load(&groups[k][c]) - from;
        }
        steps
    }
}

fn combine_wide<T: Real>(points: Strided<T>, origin: Option<&[Block<T>]>, factors: &[Block<T>], out: &mut [Block<T>]) {
    simd!(T, |z| {
        let out = out;
        for (i, own) in factors.chunks(HELD).enumerate() {
            let (steps, mut scales) = (steps(z, points, origin, [i * HELD, factors.len(), out.len()]), [z; HELD]);
            for (k, scale) in scales.iter_mut().enumerate() {
                *scale = if let Some(factor) = own.get(k) { z.load(factor) } else { z };
            }
            for (c, out) in out.iter_mut().enumerate() {
                let mut sum = z.load(out);
                for (step, scale) in steps(c).into_iter().zip(scales) {
                    sum = step.fma(scale, sum);
                }
                sum.store(out);
            }
        }
    });
}

fn project_wide<T: Real>(points: Strided<T>, origin: Option<&[Block<T>]>, v: &[Block<T>], out: &mut [Block<T>]) {
    let count = out.len();
    simd!(T, |z| for (i, out) in out.chunks_mut(HELD).enumerate() {
        let (steps, mut sums) = (steps(z, points, origin, [i * HELD, count, v.len()]), [z; HELD]);
        for (c, v) in v.iter().enumerate() {
            for (step, sum) in steps(c).into_iter().zip(&mut sums) {
                *sum = step.fma(z.load(v), *sum);
            }
        }
        for (sum, out) in sums.iter().zip(out) {
            sum.store(out);
        }
    });
}
