//! The logits of a fused operator, made a tile of rows at a time from queries and keys.

use std::ops::Range;

use ndarray::Axis;

use super::Score;
use crate::kernel::gemm::{matrix, matrix_mut, multiply, padded, padded_mut};
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat_mut, simd};
use crate::kernel::sums::{lanes, squared_distance, total};
use crate::ops::call::Call;

pub struct Head<T> {
    score: Score,
    query: Dense<T>,
    keys: Dense<T>,
    /// Coordinates of a query.
    pub width: usize,
    count: usize,
    /// Padded with −∞.
    bias: Vec<Block<T>>,
    /// The squared lengths of the keys, for the distance score.
    lengths: Vec<Block<T>>,
}

impl<T: Real> Head<T> {
    pub fn new(call: &Call, score: Score) -> Self {
        let (mut query, mut keys) = (call.real("query"), call.real("keys"));
        let (count, width) = (call.sizes("keys")[0] as usize, call.sizes("keys")[1] as usize);
        let (mut bias, mut lengths) = (blocks::<T>(count), Vec::new());
        flat_mut(&mut bias)[count..].fill(T::neg_infinity());
        if call.has("bias") {
            flat_mut(&mut bias)[..count].copy_from_slice(&call.dense("bias"));
        }
        if score == Score::Distance {
            // Distances ignore a shift, and products near the origin lose fewer digits.
            let sample = keys.slice(0, 0, None, count.div_ceil(256) as i64);
            let centre = sample.mean_dim(0, false, None).nan_to_num(0.0, 0.0, 0.0);
            if centre.square().sum(None).double_value(&[])
                > 0.5 * sample.square().mean(None).double_value(&[]) * width as f64
            {
                (query, keys) = (query - &centre, keys - &centre);
            }
            lengths = vec![Block::splat(T::max_value().sqrt()); bias.len()];
            let found = keys.linalg_norm(2.0, -1, false, None).square();
            flat_mut(&mut lengths)[..count].copy_from_slice(&Dense::new(&found));
        }
        Self { score, query: Dense::new(&query), keys: Dense::new(&keys), width, count, bias, lengths }
    }

    /// Blocks in one row of a tile.
    pub fn groups(&self) -> usize {
        self.bias.len()
    }

    fn queries(&self, rows: Range<usize>) -> &[T] {
        &self.query[rows.start * self.width..rows.end * self.width]
    }

    /// Fills `tile` with the products of the queries `rows` and all keys.
    pub fn products(&self, rows: Range<usize>, tile: &mut [Block<T>]) {
        let (query, keys) = (matrix(self.queries(rows.clone()), self.width), matrix(&self.keys, self.width));
        multiply(query, keys.t(), padded_mut(tile, self.count), false);
        if self.score == Score::Distance {
            parallel_rows(tile, self.groups(), self.count, |own, tile| {
                own.zip(tile.chunks_mut(self.groups())).for_each(|(i, row)| self.distances(rows.start + i, row));
            });
        }
    }

    /// Turns one row of products into distances. Where they cancel, it works from differences.
    fn distances(&self, index: usize, row: &mut [Block<T>]) {
        let query = self.queries(index..index + 1);
        let own = T::of(query.iter().map(|x| x.wide() * x.wide()).sum());
        flat_mut(row)[self.count..].fill(T::zero());
        simd!(T, |z| for (i, (block, lengths)) in row.iter_mut().zip(&self.lengths).enumerate() {
            let size = z.load(lengths) + z.fill(own);
            let squared = z.load(block).fma(z.splat(-2.0), size);
            squared.sqrt().store(block);
            for lane in lanes(z, squared.lt(size * (1.0 / 64.0))) {
                let key = &self.keys[(i * T::LANES + lane) * self.width..][..self.width];
                block[lane] = squared_distance(z, query, key).sqrt();
            }
        });
    }

    /// The logits of one row of a tile.
    pub fn logits(&self, row: &[Block<T>], out: &mut [Block<T>]) {
        let sign = if self.score == Score::Dot { 1.0 } else { -1.0 };
        simd!(T, |z| for ((product, bias), out) in row.iter().zip(&self.bias).zip(out) {
            z.load(product).fma(z.splat(sign), z.load(bias)).store(out);
        });
    }

    /// Replaces one row of a tile by the factors that [`Head::multiply_back`] needs, given the `slope` for its
    /// logits. Starts the gradient for its query, and adds the factors to `columns`.
    pub fn factors(
        &self,
        index: usize,
        slope: &[Block<T>],
        row: &mut [Block<T>],
        query: &mut [T],
        columns: &mut [Block<T>],
    ) {
        let sum = simd!(T, |z| {
            // Subnormal numbers would slow the products down many times.
            let least = z.splat(T::TINY / T::EPS);
            total!(z, i in row.len() => {
                let mut factor = z.load(&slope[i]);
                factor = factor.only(!factor.abs().lt(least));
                if self.score == Score::Distance {
                    factor = factor * z.load(&row[i]).inverse_or_zero();
                    factor.add_to(&mut columns[i]);
                }
                factor.store(&mut row[i]);
                factor
            })
        });
        if self.score == Score::Distance {
            query.iter_mut().zip(self.queries(index..index + 1)).for_each(|(out, &x)| *out = T::of(-sum) * x);
        }
    }

    /// Blocks of `columns` that [`Head::factors`] adds to.
    pub fn column_groups(&self) -> usize {
        self.lengths.len()
    }

    /// Adds a tile's part to the gradients for its queries and for the keys, either of which may be empty.
    pub fn multiply_back(&self, rows: Range<usize>, tile: &[Block<T>], query: &mut [T], keys: &mut [T]) {
        let factors = padded(tile, self.count);
        if !query.is_empty() {
            let add = self.score == Score::Distance;
            multiply(factors, matrix(&self.keys, self.width), matrix_mut(query, self.width), add);
        }
        if !keys.is_empty() {
            // A query that is not finite has a row of zero factors, which must not turn into NaN.
            let finite = |x: T| if x.is_finite() { x } else { T::zero() };
            let queries = matrix(self.queries(rows.clone()), self.width).mapv(finite);
            multiply(factors.t(), queries.view(), matrix_mut(keys, self.width), rows.start > 0);
        }
    }

    /// Completes the gradient for the keys, given the sums of the factors' columns.
    pub fn finish_keys(&self, columns: &[T], gradient: &mut Fresh<T>) {
        let mut gradient = matrix_mut(gradient.numbers(), self.width);
        for ((mut out, key), &sum) in
            gradient.axis_iter_mut(Axis(0)).zip(matrix(&self.keys, self.width).rows()).zip(columns)
        {
            out.scaled_add(-sum, &key);
        }
    }
}
