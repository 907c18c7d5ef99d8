//! Labels on the particles near a target.

use super::row::Row;
use crate::kernel::elementary::exp;
use crate::kernel::simd::{Block, Lanes};
use crate::kernel::sums::sums;

/// `1 / 2 bandwidth²`, unless the bandwidth is so small that only the nearest particle has a label.
pub fn sharpness(bandwidth: f64) -> Option<f64> {
    Some(0.5 / (bandwidth * bandwidth)).filter(|&sharpness| sharpness < f64::from(f32::MAX))
}

/// `exp(−d² / 2 bandwidth²)` on the particles that are not masked, scaled so that the nearest has 1.
pub struct Labels<'a, V: Lanes> {
    scores: &'a [Block<V::T>],
    squared: &'a [Block<V::T>],
    /// The squared distance of the nearest.
    pub least: V,
    sharpness: Option<V>,
}

impl<'a, V: Lanes> Labels<'a, V> {
    #[inline(always)]
    pub fn new(z: V, row: &Row<'a, V::T>, bandwidth: f64) -> Self {
        let far = z.splat(f64::INFINITY);
        // Two minima in turn hide the latency of each.
        let mut least = [far; 2];
        for (score, squared) in row.scores.iter().zip(row.squared) {
            least = [least[1], least[0].min(z.load(squared).or_else((-far).lt(z.load(score)), far))];
        }
        Self::knowing(-row.greatest(-least[0].min(least[1])), row, bandwidth)
    }

    /// With [`Labels::least`] from before.
    #[inline(always)]
    pub fn knowing(least: V, row: &Row<'a, V::T>, bandwidth: f64) -> Self {
        let sharpness = sharpness(bandwidth).map(
            #[inline(always)]
            |sharpness| least.splat(sharpness),
        );
        Self { scores: row.scores, squared: &row.squared[..row.scores.len()], least, sharpness }
    }

    /// Block `i`.
    #[inline(always)]
    pub fn at(&self, i: usize) -> V {
        let (z, squared) = (self.least, self.least.load(&self.squared[i]));
        let is_open = z.splat(f64::NEG_INFINITY).lt(z.load(&self.scores[i]));
        match self.sharpness {
            Some(sharpness) => exp((self.least - squared) * sharpness).only(is_open),
            None => z.splat(1.0).only(is_open & squared.le(self.least)),
        }
    }

    /// What makes each row's sum to 1.
    #[inline(always)]
    pub fn scale(&self, z: V, row: &Row<V::T>) -> V {
        z.splat(1.0) / row.sum(sums!(z, i in self.scores.len() => [self.at(i)])[0])
    }
}
