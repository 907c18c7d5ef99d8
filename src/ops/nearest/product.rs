//! The search in many dimensions. A matrix product bounds every distance from below, and only the
//! particles that could be among the nearest have theirs worked out from differences.

use crate::kernel::gemm::{matrix, multiply, padded_mut};
use crate::kernel::least::Least;
use crate::kernel::runtime::{chunks, parallel_rows};
use crate::kernel::simd::{Block, Lanes, Real, flat_mut, simd};
use crate::kernel::sums::{lanes, squared_distance};
use crate::space::cloud::Cloud;

/// Points and particles in a tile of products, which fits a core's cache.
const TILE: [usize; 2] = [256, 512];

/// Points as rows: as they are, and less a common centre, which keeps their products small.
struct Rows<T> {
    exact: Vec<T>,
    centred: Vec<T>,
    /// The squared lengths of the centred rows, less all that rounding could add to a product.
    lengths: Vec<Block<T>>,
}

impl<T: Real> Rows<T> {
    fn new(cloud: &Cloud<T>, centre: &[T]) -> Self {
        let exact = cloud.rows();
        let (mut centred, mut lengths) = (exact.clone(), vec![Block::splat(T::infinity()); cloud.groups()]);
        let shrink = T::of(1.0 - (cloud.width + 8) as f64 * T::EPS);
        simd!(T, |z| for (row, length) in centred.chunks_mut(cloud.width).zip(flat_mut(&mut lengths)) {
            *length = squared_distance(z, row, centre) * shrink;
            row.iter_mut().zip(centre).for_each(|(x, &centre)| *x -= centre);
        });
        Self { exact, centred, lengths }
    }
}

/// Writes the indices of the `k` particles nearest to each of `points`.
pub fn search<T: Real>(points: &Cloud<T>, particles: &Cloud<T>, k: usize, out: &mut [i64]) {
    let (count, width) = (particles.count, particles.width);
    let mean = |c: usize| T::of((0..64).map(|i| particles.get(i * count / 64, c).wide()).sum::<f64>() / 64.0);
    let centre: Vec<T> = (0..width).map(mean).collect();
    let (points, particles) = (Rows::new(points, &centre), Rows::new(particles, &centre));
    parallel_rows(out, k, count * width, |share, out| {
        let mut tile = vec![Block::ZERO; TILE[0] * TILE[1] / T::LANES];
        let mut leasts: Vec<_> = (0..TILE[0]).map(|_| Least::new(k)).collect();
        for (rows, out) in chunks(share.len(), TILE[0]).zip(out.chunks_mut(TILE[0] * k)) {
            let rows = share.start + rows.start..share.start + rows.end;
            for columns in chunks(count, TILE[1]) {
                let groups = columns.len().div_ceil(T::LANES);
                let (a, b) = (
                    &points.centred[rows.start * width..rows.end * width],
                    &particles.centred[columns.start * width..columns.end * width],
                );
                multiply(
                    matrix(a, width),
                    matrix(b, width).t(),
                    padded_mut(&mut tile[..rows.len() * groups], columns.len()),
                    false,
                );
                let lengths = &particles.lengths[columns.start / T::LANES..][..groups];
                simd!(T, |z| for ((row, products), least) in rows.clone().zip(tile.chunks(groups)).zip(&mut leasts) {
                    let (x, own) =
                        (&points.exact[row * width..][..width], z.fill(points.lengths[row / T::LANES][row % T::LANES]));
                    for (i, (product, length)) in products.iter().zip(lengths).enumerate() {
                        let bound = z.load(product).fma(z.splat(-2.0), z.load(length) + own);
                        for lane in lanes(z, bound.lt(z.fill(least.bound))) {
                            let index = columns.start + i * T::LANES + lane;
                            least.offer(squared_distance(z, x, &particles.exact[index * width..][..width]), index);
                        }
                    }
                });
            }
            leasts.iter_mut().zip(out.chunks_mut(k)).for_each(|(least, out)| least.finish(out));
        }
    });
}
