//! Labels on the particles near a target.

use super::row::Row;
use crate::kernel::elementary::exp;
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::total;

/// `1 / 2 bandwidth²`, unless the bandwidth is so small that only the nearest particle has a label.
pub fn sharpness(bandwidth: f64) -> Option<f64> {
    Some(0.5 / (bandwidth * bandwidth)).filter(|&sharpness| sharpness < f64::from(f32::MAX))
}

/// Writes labels in proportion to `exp(−d² / 2 bandwidth²)` on the particles that are not masked.
/// Returns the factor that makes them sum to 1, and the least squared distance.
pub fn labels<T: Real>(row: &Row<T>, bandwidth: f64, out: &mut [Block<T>]) -> (f64, f64) {
    simd!(T, |z| {
        let far = z.splat(f64::INFINITY);
        let mut least = far;
        for ((score, squared), out) in row.scores.iter().zip(row.squared).zip(out.iter_mut()) {
            let squared = z.load(squared).or_else((-far).lt(z.load(score)), far);
            least = least.min(squared);
            squared.store(out);
        }
        let (least, sharpness) = (z.fill(least.smallest()), sharpness(bandwidth));
        let sum = total!(z, i in out.len() => {
            let squared = z.load(&out[i]);
            let label = match sharpness {
                Some(sharpness) => exp((least - squared) * sharpness).only(squared.lt(far)),
                None => z.splat(1.0).only(squared.le(least)),
            };
            label.store(&mut out[i]);
            label
        });
        (1.0 / sum, least.largest().wide())
    })
}
