//! The squared distances from each point of one cloud to all points of another.

use std::ops::Range;

use super::cloud::Cloud;
use super::metric::{Metric, Strided};
use crate::kernel::memory::Scratch;
use crate::kernel::simd::{Block, Lanes, Real, simd};

/// Straight distances between wide points are measured from this many at once, so that each is loaded that much
/// less often.
pub const TOGETHER: usize = 6;
const WIDE: usize = 5;

/// One thread's memory. It is fastest when asked for consecutive points.
pub struct Fan<T> {
    /// The point that was last asked for, in every lane.
    pub point: Vec<Block<T>>,
    squared: Scratch<T>,
    groups: usize,
    /// With several points at once: their coordinates side by side, and which they are.
    coordinates: Vec<[T; TOGETHER]>,
    held: Range<usize>,
    index: usize,
}

impl<T: Real> Fan<T> {
    /// For distances to `groups` groups of points, which are the same in every call if `shared`.
    pub fn new(metric: &Metric<T>, groups: usize, shared: bool) -> Self {
        let is_plain =
            matches!(&metric.parts[..], [only] if only.factor.scale() == 1.0 && only.factor.manifold.follows_chord());
        let together = shared && is_plain && metric.width >= WIDE;
        Self {
            point: vec![Block::ZERO; metric.width],
            squared: Scratch::new(if together { TOGETHER } else { 1 }, groups),
            groups,
            coordinates: vec![[T::zero(); TOGETHER]; if together { metric.width } else { 0 }],
            held: 0..0,
            index: 0,
        }
    }

    /// Measures from point `index` of `from`, which must be the same cloud in every call, with no `index` twice.
    pub fn measure(&mut self, metric: &Metric<T>, from: &Cloud<T>, index: usize, to: &Cloud<T>) {
        from.broadcast(index, 0..from.width, &mut self.point);
        self.index = index;
        if self.coordinates.is_empty() || index + 1 == from.count && !self.held.contains(&index) {
            self.held = index..index + 1;
            return metric.squared([Strided(&self.point, 0), to.all()], &mut self.squared[..self.groups]);
        }
        if !self.held.contains(&index) {
            self.measure_together(from, index, to);
        }
        if !metric.parts[0].factor.manifold.is_flat() {
            let squared = &mut self.squared[(index - self.held.start) * self.groups..][..self.groups];
            metric.parts[0].kernels.bend([Strided(&self.point, 0), to.all()], squared);
        }
    }

    fn measure_together(&mut self, from: &Cloud<T>, index: usize, to: &Cloud<T>) {
        self.held = index..index + TOGETHER;
        for (c, out) in self.coordinates.iter_mut().enumerate() {
            *out = std::array::from_fn(|k| from.get((index + k).min(from.count - 1), c));
        }
        simd!(T, |z| for (i, group) in to.blocks.chunks_exact(to.width).enumerate() {
            let mut sums = [z; TOGETHER];
            for (y, xs) in group.iter().zip(&self.coordinates) {
                for k in 0..TOGETHER {
                    let step = z.load(y) - z.fill(xs[k]);
                    sums[k] = step.fma(step, sums[k]);
                }
            }
            for (k, sum) in sums.into_iter().enumerate() {
                sum.store(&mut self.squared[k * self.groups + i]);
            }
        });
    }

    /// Measures lane by lane, from the points of one `group` of `from`.
    pub fn measure_across(&mut self, metric: &Metric<T>, from: &Cloud<T>, group: usize, to: &Cloud<T>) {
        self.point.copy_from_slice(from.group(group));
        metric.squared([Strided(&self.point, 0), to.all()], &mut self.squared[..self.groups]);
    }

    /// What was last measured.
    #[inline(always)]
    pub fn squared(&self) -> &[Block<T>] {
        &self.squared[(self.index - self.held.start) * self.groups..][..self.groups]
    }

    /// The same, to change.
    pub fn squared_mut(&mut self) -> &mut [Block<T>] {
        &mut self.squared[(self.index - self.held.start) * self.groups..][..self.groups]
    }
}
