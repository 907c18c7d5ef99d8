//! Points laid out for vector instructions.

use std::ops::Range;

use super::driver::Strided;
use crate::kernel::runtime::chunks;
use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut, simd};
use crate::kernel::sums::{Totals, runs};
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

    /// Writes the points as rows.
    pub fn write_rows(&self, rows: &mut [T]) {
        from_blocks(&self.blocks, self.width, rows);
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
        simd!(T, |z| for c in coordinates {
            z.fill(self.get(index, c)).store(&mut out[c]);
        });
    }

    /// The blocks of one group.
    #[inline(always)]
    pub fn group(&self, group: usize) -> &[Block<T>] {
        &self.blocks[group * self.width..][..self.width]
    }

    /// Sets `out[c] = Σⱼ factors[j] · (point[j][c] − origin[c])` for each of `coordinates`, lane by lane.
    pub fn combine(
        &self,
        origin: Option<&[Block<T>]>,
        factors: &[Block<T>],
        coordinates: Range<usize>,
        out: &mut [Block<T>],
    ) {
        // Several sums at a time hide the latency of each.
        for own in chunks(coordinates.len(), 4) {
            let own = coordinates.start + own.start..coordinates.start + own.end;
            let (points, origin) = (self.all().skip(own.start), origin.map(|origin| &origin[own.clone()]));
            match own.len() {
                1 => combine::<T, 1>(points, origin, factors, &mut out[own]),
                2 => combine::<T, 2>(points, origin, factors, &mut out[own]),
                3 => combine::<T, 3>(points, origin, factors, &mut out[own]),
                _ => combine::<T, 4>(points, origin, factors, &mut out[own]),
            }
        }
    }

    /// Sets `out[j] = ⟨point[j] − origin, v⟩`, over `coordinates`.
    pub fn project(
        &self,
        origin: Option<&[Block<T>]>,
        v: &[Block<T>],
        coordinates: Range<usize>,
        out: &mut [Block<T>],
    ) {
        for own in chunks(coordinates.len(), 4) {
            let (add, own) = (own.start > 0, coordinates.start + own.start..coordinates.start + own.end);
            let (points, origin) = (self.all().skip(own.start), origin.map(|origin| &origin[own.clone()]));
            match own.len() {
                1 => project::<T, 1>(points, origin, &v[own], add, out),
                2 => project::<T, 2>(points, origin, &v[own], add, out),
                3 => project::<T, 3>(points, origin, &v[own], add, out),
                _ => project::<T, 4>(points, origin, &v[own], add, out),
            }
        }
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
            for (i, factor) in run.clone().zip(&factors[run]) {
                for (c, block) in points.at(i, N).iter().enumerate() {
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
    add: bool,
    out: &mut [Block<T>],
) {
    simd!(T, |z| {
        let (points, add, origin, v) = (points, add, held::<_, N>(z, origin), held::<_, N>(z, Some(v)));
        for (i, out) in out.iter_mut().enumerate() {
            let mut sum = if add { z.load(out) } else { z };
            for (c, block) in points.at(i, N).iter().enumerate() {
                sum = (z.load(block) - origin[c]).fma(v[c], sum);
            }
            sum.store(out);
        }
    });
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
