//! The measures of a bundle, as an operator's fold sees them.

use super::bundle::Bundle;
use crate::kernel::elementary::exp;
use crate::kernel::memory::prefetch;
use crate::kernel::simd::{Block, Lanes, Real, read_row, simd, write_row};
use crate::kernel::sums::sums;
use crate::space::cloud::Cloud;
use crate::space::metric::{Metric, Strided};

/// Along a row, lanes past the last particle have mass 0 and score −∞.
pub struct Row<'a, T> {
    pub(super) bundle: &'a Bundle<'a, T>,
    pub mass: &'a [Block<T>],
    /// The logarithms of the masses, up to a constant.
    pub scores: &'a [Block<T>],
    /// A score that no other exceeds, and that the greatest is not far below.
    pub top: &'a Block<T>,
    /// The addresses of the memory that is needed next.
    pub(super) ahead: [usize; 2],
    pub particles: &'a Cloud<T>,
    pub target: &'a [Block<T>],
    /// The squared distances of the particles from it.
    pub squared: &'a [Block<T>],
    pub metric: &'a Metric<T>,
    /// This row's part of what the walk's stage made.
    pub staged: &'a [Block<T>],
}

impl<'a, T> std::ops::Deref for Row<'a, T> {
    type Target = Bundle<'a, T>;
    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        self.bundle
    }
}

/// The terms of a softmax, before they are divided by their sum.
#[derive(Clone, Copy)]
pub struct Terms<'a, V: Lanes> {
    pub(super) scores: &'a [Block<V::T>],
    pub(super) top: V,
    pub(super) ahead: [usize; 2],
}

impl<V: Lanes> Terms<'_, V> {
    /// The logarithms of block `i`.
    #[inline(always)]
    pub fn log(&self, i: usize) -> V {
        self.top.load(&self.scores[i]) - self.top
    }

    /// Block `i`. Memory would idle during the exponentials, so this also fetches a block of what comes next.
    #[inline(always)]
    pub fn at(&self, i: usize) -> V {
        prefetch(std::ptr::without_provenance::<Block<V::T>>(self.ahead[0]).wrapping_add(i));
        prefetch(std::ptr::without_provenance::<Block<V::T>>(self.ahead[1]).wrapping_add(i));
        exp(self.log(i))
    }

    /// Each row's sum of them.
    #[inline(always)]
    pub fn sum(&self, z: V, bundle: &Bundle<V::T>) -> V {
        bundle.sum(sums!(z, i in self.scores.len() => [self.at(i)])[0])
    }

    /// Writes them, and returns what turns them into masses.
    #[inline(always)]
    pub fn write(&self, z: V, bundle: &Bundle<V::T>, out: &mut [Block<V::T>]) -> V {
        let out = &mut out[..self.scores.len()];
        let [sum] = sums!(z, i in out.len() => {
            let term = self.at(i);
            term.store(&mut out[i]);
            [term]
        });
        z.splat(1.0) / bundle.sum(sum)
    }
}

impl<'a, T: Real> Row<'a, T> {
    /// `exp(scores − top)`.
    #[inline(always)]
    pub fn terms<V: Lanes<T = T>>(&self, z: V) -> Terms<'a, V> {
        Terms { scores: self.scores, top: z.load(self.top), ahead: self.ahead }
    }

    /// Puts each row's particle `index` in its lanes of `x`.
    pub fn particle(&self, index: usize, x: &mut [Block<T>]) {
        match self.across {
            true => x.copy_from_slice(self.particles.group(index)),
            false => self.particles.broadcast(index, 0..x.len(), x),
        }
    }

    /// The squared distances of the particles from the point `x`.
    pub fn squared_from(&self, x: &[Block<T>], out: &mut [Block<T>]) {
        self.metric.squared([Strided(x, 0), self.particles.all()], out);
    }
}

/// Turns the `slope` for a softmax's `chances` into that for its logits. All are in the order of the bundle's lanes.
pub fn softmax_back<T: Real>(bundle: &Bundle<T>, chances: &[T], slope: &[T], out: &mut [T]) {
    simd!(T, |z| {
        let (chances, slope, out, groups) = (chances, &slope[..chances.len()], out, chances.len().div_ceil(T::LANES));
        let mean = bundle.sum(sums!(z, i in groups => [read_row(z, chances, i) * read_row(z, slope, i)])[0]);
        for i in 0..groups {
            write_row((read_row(z, slope, i) - mean) * read_row(z, chances, i), out, i);
        }
    });
}
