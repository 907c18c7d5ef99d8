//! The CPU kernel of the logits in training: `bias − 3 exp(sharpness) ‖query − key‖`.

use ndarray::{Array2, ArrayView1, ArrayView2, Axis, s};

use super::{FALL, LEAST_SQUARE, SHARPNESS};
use crate::kernel::gemm::{multiply, padded, padded_mut};
use crate::kernel::simd::{Block, Lanes, blocks, flat, flat_mut, simd};

/// Keys, ready for any queries.
pub struct Head<'a> {
    keys: ArrayView2<'a, f32>,
    /// Padded with −∞.
    bias: Vec<Block<f32>>,
    squares: Vec<Block<f32>>,
}

/// How fast logits fall with distance.
pub fn fall(sharpness: f32) -> f64 {
    FALL * f64::from(sharpness).clamp(SHARPNESS.0, SHARPNESS.1).exp()
}

/// The squared length of a query or a key, without the number in front.
fn square(both: ArrayView1<f32>) -> f32 {
    both.iter().skip(1).map(|x| x * x).sum()
}

impl<'a> Head<'a> {
    pub fn new(keys: ArrayView2<'a, f32>) -> Self {
        let (mut bias, mut squares) = (blocks(keys.nrows()), blocks(keys.nrows()));
        bias.fill(Block::splat(f32::NEG_INFINITY));
        for (i, key) in keys.rows().into_iter().enumerate() {
            flat_mut(&mut bias)[i] = key[0];
            flat_mut(&mut squares)[i] = square(key);
        }
        Self { keys, bias, squares }
    }

    /// Blocks in a row of distances or logits.
    pub fn groups(&self) -> usize {
        self.bias.len()
    }

    /// Fills `out` with a row of distances for each query.
    pub fn distances(&self, queries: ArrayView2<f32>, out: &mut [Block<f32>]) {
        let products = padded_mut(out, self.keys.nrows());
        multiply(queries.slice(s![.., 1..]), self.keys.slice(s![.., 1..]).t(), products, false);
        for (query, row) in queries.rows().into_iter().zip(out.chunks_mut(self.groups())) {
            flat_mut(row)[self.keys.nrows()..].fill(0.0);
            let own = square(query);
            simd!(f32, |z| for (cell, other) in row.iter_mut().zip(&self.squares) {
                let squared = z.load(cell).fma(z.splat(-2.0), z.load(other) + z.fill(own));
                z.splat(LEAST_SQUARE).or_else(squared.lt(z.splat(LEAST_SQUARE)), squared).sqrt().store(cell);
            });
        }
    }

    /// Turns a row of distances into logits.
    pub fn logits(&self, query: ArrayView1<f32>, row: &mut [Block<f32>]) {
        let fall = fall(query[0]);
        simd!(f32, |z| for (cell, bias) in row.iter_mut().zip(&self.bias) {
            z.load(cell).fma(z.splat(-fall), z.load(bias)).store(cell);
        });
    }

    /// The gradients for the queries and for the keys, given the `slope` for the logits. Spoils `distances`.
    pub fn backward(&self, queries: ArrayView2<f32>, distances: &mut [Block<f32>], slope: &[f32]) -> [Array2<f32>; 2] {
        let (count, groups) = (self.keys.nrows(), self.groups());
        let (mut bias, mut columns, mut given) = (blocks::<f32>(count), blocks::<f32>(count), blocks::<f32>(count));
        let (mut for_queries, mut for_keys) = (queries.to_owned(), self.keys.to_owned());
        let rows = for_queries.rows_mut().into_iter().zip(distances.chunks_mut(groups)).zip(slope.chunks(count));
        for ((mut query, row), slope) in rows {
            flat_mut(&mut given)[..count].copy_from_slice(slope);
            let fall = fall(query[0]);
            let (mut along, mut pull) = (0.0, 0.0);
            simd!(f32, |z| {
                let (mut alongs, mut pulls) = (z, z);
                for (i, cell) in row.iter_mut().enumerate() {
                    let (slope, distance) = (z.load(&given[i]), z.load(cell));
                    // Subnormal numbers would slow the products down many times.
                    let slope = slope.only(!slope.abs().lt(z.splat(1e-20)));
                    let factor = (slope * fall / distance).only(z.splat(LEAST_SQUARE.sqrt() * 1.001).lt(distance));
                    slope.add_to(&mut bias[i]);
                    factor.add_to(&mut columns[i]);
                    factor.store(cell);
                    (alongs, pulls) = (slope.fma(distance, alongs), pulls + factor);
                }
                (along, pull) = (alongs.sum(), pulls.sum());
            });
            let free = (SHARPNESS.0..=SHARPNESS.1).contains(&f64::from(query[0]));
            query *= -pull as f32;
            query[0] = if free { (-fall * along) as f32 } else { 0.0 };
        }
        for_keys *= &ArrayView1::from(&flat(&columns)[..count]).mapv(|sum| -sum).insert_axis(Axis(1));
        for_keys.column_mut(0).assign(&ArrayView1::from(&flat(&bias)[..count]));
        let factors = padded(distances, count);
        multiply(factors, self.keys.slice(s![.., 1..]), for_queries.slice_mut(s![.., 1..]), true);
        multiply(factors.t(), queries.slice(s![.., 1..]), for_keys.slice_mut(s![.., 1..]), true);
        [for_queries, for_keys]
    }
}
