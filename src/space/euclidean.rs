//! Vectors.

use super::formula::Formula;
use super::geometry::Geometry;

/// Of width `M`, or of the width inside if `M` is 0.
pub struct Euclidean<const M: usize>(pub usize);

impl<const M: usize> Geometry for Euclidean<M> {
    #[inline(always)]
    fn width(&self) -> usize {
        if M == 0 { self.0 } else { M }
    }
}

impl Formula for Euclidean<0> {}
