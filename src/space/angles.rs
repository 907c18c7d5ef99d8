//! Angles in radians: the circle, or a flat torus.

use std::f64::consts::TAU;

use tch::Tensor;

use super::formula::Formula;
use super::geometry::{Geometry, Points};
use crate::kernel::elementary::{sin_cos, wrap};
use crate::kernel::simd::Lanes;

/// `M` angles, or as many as it holds if `M` is 0.
pub struct Angles<const M: usize>(pub usize);

impl<const M: usize> Geometry for Angles<M> {
    #[inline(always)]
    fn width(&self) -> usize {
        if M == 0 { self.0 } else { M }
    }

    #[inline(always)]
    fn difference<V: Lanes>(&self, x: V, y: V) -> V {
        wrap(y - x)
    }

    #[inline(always)]
    fn write<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) {
        for x in point {
            wrap(z.load(x)).store(x);
        }
    }

    #[inline(always)]
    fn embed<V: Lanes>(&self, z: V, x: &Points<V>, out: &mut Points<V>, _: &mut Points<V>) {
        for (x, out) in x.iter().zip(out.chunks_exact_mut(2)) {
            let (sin, cos) = sin_cos(z.load(x));
            cos.store(&mut out[0]);
            sin.store(&mut out[1]);
        }
    }

    #[inline(always)]
    fn embed_back<V: Lanes>(&self, z: V, x: &Points<V>, slope: &Points<V>, out: &mut Points<V>, _: &mut Points<V>) {
        for ((x, slope), out) in x.iter().zip(slope.chunks_exact(2)).zip(out) {
            let (sin, cos) = sin_cos(z.load(x));
            (cos * z.load(&slope[1]) - sin * z.load(&slope[0])).store(out);
        }
    }
}

impl Formula for Angles<0> {
    fn embedded_width(&self, width: usize) -> usize {
        2 * width
    }

    fn write(&self, x: &Tensor) -> Tensor {
        x - (x.detach() / TAU).round() * TAU
    }

    fn embed(&self, x: &Tensor) -> Tensor {
        Tensor::stack(&[x.cos(), x.sin()], -1).flatten(-2, -1)
    }

    fn unembed(&self, embedded: &Tensor) -> Tensor {
        embedded.slice(-1, 1, None, 2).atan2(&embedded.slice(-1, 0, None, 2))
    }

    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        Formula::write(self, &(y - x))
    }
}
