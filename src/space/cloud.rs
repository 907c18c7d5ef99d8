//! Points laid out for vector instructions.

use std::ops::Range;

use super::driver::Strided;
use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut, simd};
use crate::kernel::transpose::{from_blocks, to_blocks};

/// Points in groups of [`Real::LANES`], with one block for each coordinate of a group.
///
/// Lanes past the last point repeat it, so that every lane holds a point of the space.
#[derive(Clone)]
pub struct Cloud<T> {
    /// `width` blocks for each group.
    pub blocks: Vec<Block<T>>,
    /// Coordinates of a point.
    pub width: usize,
    /// Points.
    pub count: usize,
}

impl<T: Real> Cloud<T> {
    /// `count` points at the origin.
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { blocks: vec![Block::ZERO; count.div_ceil(T::LANES) * width], width, count }
    }

    /// The points in `rows`, which has `width` numbers for each.
    pub fn from_rows(rows: &[T], width: usize) -> Self {
        let mut cloud = Self::zeros(rows.len() / width, width);
        cloud.set_rows(rows);
        cloud
    }

    /// Replaces the points by as many others.
    pub fn set_rows(&mut self, rows: &[T]) {
        to_blocks(rows, self.width, &mut self.blocks);
    }

    /// Each point in every lane of a group of its own.
    pub fn spread(&self) -> Self {
        let mut spread = Self::zeros(self.count * T::LANES, self.width);
        for (index, group) in spread.blocks.chunks_exact_mut(self.width).enumerate() {
            self.broadcast(index, 0..self.width, group);
        }
        spread
    }

    /// Changes the number of points, leaving their coordinates arbitrary.
    pub fn resize(&mut self, count: usize) {
        self.count = count;
        self.blocks.resize(self.groups() * self.width, Block::ZERO);
    }

    /// The points as rows.
    pub fn rows(&self) -> Vec<T> {
        let mut rows = vec![T::zero(); self.count * self.width];
        from_blocks(&self.blocks, self.width, &mut rows);
        rows
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.count.div_ceil(T::LANES)
    }

    /// All the points, for a kernel.
    pub fn all(&self) -> Strided<'_, T> {
        self.from_group(0)
    }

    /// The points of `group` and later ones, for a kernel.
    #[expect(clippy::wrong_self_convention, reason = "`from` is a position here, not a conversion")]
    pub fn from_group(&self, group: usize) -> Strided<'_, T> {
        Strided(&self.blocks[group * self.width..], self.width)
    }

    fn position(&self, index: usize, coordinate: usize) -> usize {
        (index / T::LANES * self.width + coordinate) * T::LANES + index % T::LANES
    }

    /// One coordinate of one point.
    pub fn get(&self, index: usize, coordinate: usize) -> T {
        flat(&self.blocks)[self.position(index, coordinate)]
    }

    /// One coordinate of one point, to write.
    pub fn get_mut(&mut self, index: usize, coordinate: usize) -> &mut T {
        let position = self.position(index, coordinate);
        &mut flat_mut(&mut self.blocks)[position]
    }

    /// Puts `coordinates` of one point in every lane of the same coordinates of `out`.
    pub fn broadcast(&self, index: usize, coordinates: Range<usize>, out: &mut [Block<T>]) {
        let (group, lane) = (&self.group(index / T::LANES)[coordinates.clone()], index % T::LANES);
        simd!(T, |z| for (block, out) in group.iter().zip(&mut out[coordinates]) {
            z.fill(block[lane]).store(out);
        });
    }

    /// The blocks of one group.
    #[inline(always)]
    pub fn group(&self, group: usize) -> &[Block<T>] {
        &self.blocks[group * self.width..][..self.width]
    }
}

/// Sets each number of `out` to the sum of the lanes of a block.
pub fn sum_lanes<T: Real>(blocks: &[Block<T>], out: &mut [f64]) {
    simd!(T, |z| for (block, out) in blocks.iter().zip(out) {
        *out = z.load(block).sum();
    });
}

/// Puts each number of `values` in every lane of a block.
pub fn broadcast<T: Real>(values: impl IntoIterator<Item = f64>, out: &mut [Block<T>]) {
    simd!(T, |z| for (value, out) in values.into_iter().zip(out) {
        z.splat(value).store(out);
    });
}

/// Adds `factors[j] · v` to each point `j` of the blocks of a cloud.
pub fn add_outer<T: Real>(factors: &[Block<T>], v: &[Block<T>], blocks: &mut [Block<T>]) {
    simd!(T, |z| for (factor, group) in factors.iter().zip(blocks.chunks_exact_mut(v.len())) {
        super::geometry::add_scaled(z, z.load(factor), v, group);
    });
}
