//! Positive definite matrices, with the log-Euclidean distance. Kernels work on the matrix logarithm.

use tch::Tensor;

use super::formula::Formula;
use super::geometry::{Geometry, Points};
use super::linalg::{Filter, Spectrum, symmetrise};
use super::spd::{Spd, matrix_function, square};
use crate::kernel::simd::Lanes;

/// Of this side.
pub struct SpdLog(pub usize);

impl Geometry for SpdLog {
    #[inline(always)]
    fn width(&self) -> usize {
        self.0 * self.0
    }

    fn spare_width(&self) -> usize {
        self.width() + Spd(self.0).spare_width()
    }

    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, point: &mut Points<V>, spare: &mut Points<V>) -> V::Mask {
        let (factor, spare) = spare.split_at_mut(self.width());
        factor.copy_from_slice(point);
        let valid = Geometry::read(&Spd(self.0), z, factor, spare);
        Geometry::embed(&Spd(self.0), z, factor, point, spare);
        valid
    }

    #[inline(always)]
    fn read_back<V: Lanes>(&self, z: V, given: &Points<V>, slope: &mut Points<V>, spare: &mut Points<V>) {
        let (factor, spare) = spare.split_at_mut(self.width());
        let (outer, spare) = spare.split_at_mut(self.width());
        factor.copy_from_slice(given);
        outer.copy_from_slice(slope);
        Geometry::read(&Spd(self.0), z, factor, spare);
        Spd(self.0).embed_back(z, factor, outer, slope, spare);
    }

    #[inline(always)]
    fn write<V: Lanes>(&self, _: V, point: &mut Points<V>, spare: &mut Points<V>) {
        let mut spectrum = Spectrum::new(self.0, point, spare);
        spectrum.of_symmetric();
        spectrum.compose(true, point);
    }

    #[inline(always)]
    fn write_back<V: Lanes>(&self, _: V, x: &Points<V>, slope: &mut Points<V>, spare: &mut Points<V>) {
        let mut spectrum = Spectrum::new(self.0, x, spare);
        spectrum.of_symmetric();
        symmetrise(self.0, slope);
        spectrum.filter(Filter::Exponential, slope);
    }
}

impl Formula for SpdLog {
    fn dimension(&self, size: usize) -> usize {
        Spd(0).dimension(size)
    }

    fn enter(&self, x: &Tensor, rounding: f64) -> Tensor {
        Spd(0).enter(x, rounding)
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        Spd(0).fault(point)
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        Spd(0).violation(x)
    }

    fn origin(&self, like: &Tensor) -> Tensor {
        Spd(0).origin(like)
    }

    fn read(&self, x: &Tensor) -> Tensor {
        matrix_function(&square(x), false)
    }

    fn unembed(&self, embedded: &Tensor) -> Tensor {
        Formula::write(self, embedded)
    }

    fn write(&self, x: &Tensor) -> Tensor {
        square(&matrix_function(&square(x), true)).flatten(-2, -1)
    }
}
