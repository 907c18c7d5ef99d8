//! Points laid out for vector instructions.

use std::ops::Range;

use super::driver::Strided;
use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut, simd};
use crate::kernel::sums::runs;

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
        simd!(T, |_z| match self.width {
            // With a known width the compiler transposes by shuffles.
            1 => transpose(rows, 1, &mut self.blocks),
            2 => transpose(rows, 2, &mut self.blocks),
            3 => transpose(rows, 3, &mut self.blocks),
            4 => transpose(rows, 4, &mut self.blocks),
            width => transpose(rows, width, &mut self.blocks),
        });
    }

    /// Changes the number of points, leaving their coordinates arbitrary.
    pub fn resize(&mut self, count: usize) {
        self.count = count;
        self.blocks.resize(self.groups() * self.width, Block::ZERO);
    }

    /// Writes the points as rows.
    pub fn write_rows(&self, rows: &mut [T]) {
        for (group, rows) in self.blocks.chunks(self.width).zip(rows.chunks_mut(self.width * T::LANES)) {
            for (lane, row) in rows.chunks_exact_mut(self.width).enumerate() {
                row.iter_mut().zip(group).for_each(|(x, block)| *x = block[lane]);
            }
        }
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

    /// Sets `out[c] = Σⱼ factors[j] · point[j][c]` for each of `coordinates`.
    pub fn combine(&self, factors: &[Block<T>], coordinates: Range<usize>, out: &mut [f64]) {
        out[coordinates.clone()].fill(0.0);
        self.add_steps(None, factors, 1.0, coordinates, out);
    }

    /// Adds `scale` times the same sum to `out`, with the points measured from `origin`.
    pub fn add_steps(
        &self,
        origin: Option<&[Block<T>]>,
        factors: &[Block<T>],
        scale: f64,
        coordinates: Range<usize>,
        out: &mut [f64],
    ) {
        simd!(T, |z| for run in runs(factors.len()) {
            // Four sums at a time hide the latency of each.
            for start in coordinates.clone().step_by(4) {
                let columns = [0, 1, 2, 3].map(|k| (start + k).min(coordinates.end - 1));
                let (mut sums, mut from) = ([z; 4], [z; 4]);
                if let Some(origin) = origin {
                    for k in 0..4 {
                        from[k] = z.load(&origin[columns[k]]);
                    }
                }
                for i in run.clone() {
                    let (factor, group) = (z.load(&factors[i]), &self.blocks[i * self.width..][..self.width]);
                    for k in 0..4 {
                        sums[k] = factor.fma(z.load(&group[columns[k]]) - from[k], sums[k]);
                    }
                }
                for (out, sum) in out[start..coordinates.end].iter_mut().zip(sums) {
                    *out += scale * sum.sum();
                }
            }
        });
    }

    /// Sets `out[j] = ⟨point[j], v⟩`, over `coordinates`; `v` is the same in every lane.
    pub fn project(&self, v: &[Block<T>], coordinates: Range<usize>, out: &mut [Block<T>]) {
        let v = &v[coordinates.clone()];
        simd!(T, |z| for (group, out) in self.blocks.chunks_exact(self.width).zip(out) {
            super::geometry::inner(z, &group[coordinates.clone()], v).store(out);
        });
    }
}

#[inline(always)]
fn transpose<T: Real>(rows: &[T], width: usize, blocks: &mut [Block<T>]) {
    let whole = rows.chunks_exact(width * T::LANES);
    let rest = whole.remainder();
    for (rows, group) in whole.zip(blocks.chunks_exact_mut(width)) {
        for (c, block) in group.iter_mut().enumerate() {
            let mut column = Block::ZERO;
            for lane in 0..T::LANES {
                column[lane] = rows[lane * width + c];
            }
            *block = column;
        }
    }
    if !rest.is_empty() {
        let (last, start) = (rest.len() / width - 1, blocks.len() - width);
        for (c, block) in blocks[start..].iter_mut().enumerate() {
            block.iter_mut().enumerate().for_each(|(lane, x)| *x = rest[lane.min(last) * width + c]);
        }
    }
}

/// Puts each number of `values` in every lane of a block.
pub fn broadcast<T: Real>(values: impl IntoIterator<Item = f64>, out: &mut [Block<T>]) {
    simd!(T, |z| for (value, out) in values.into_iter().zip(out) {
        z.splat(value).store(out);
    });
}

/// Adds `factors[j] · v` to each point `j` of the blocks of a cloud; `v` is the same in every lane.
pub fn add_outer<T: Real>(factors: &[Block<T>], v: &[Block<T>], blocks: &mut [Block<T>]) {
    simd!(T, |z| for (factor, group) in factors.iter().zip(blocks.chunks_exact_mut(v.len())) {
        super::geometry::add_scaled(z, z.load(factor), v, group);
    });
}
