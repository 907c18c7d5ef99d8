//! Unit vectors. Rotations use the same code, with opposite points made one.

use std::f64::consts::PI;

use tch::Tensor;

use super::ROUNDING;
use super::formula::{self, Formula, root, total, where_positive};
use super::geometry::{
    Along, Geometry, Points, add_scaled, constant_curvature_hessian, inner, record_curvature, scale,
};
use crate::kernel::elementary::stretch;
use crate::kernel::simd::{Lanes, Real};

/// Unit vectors of width `M`, or of the width inside if `M` is 0.
pub struct Sphere<const M: usize>(pub usize);

/// A geometry of unit vectors. The provided methods are those of the sphere.
pub trait Round: Send + 'static {
    /// Whether `y` and `−y` are one point. Distances are then doubled.
    const PROJECTIVE: bool = false;

    /// The number of coordinates.
    fn size(&self) -> usize;

    /// [`Geometry::embed`].
    #[inline(always)]
    fn embed_unit<V: Lanes>(_z: V, x: &Points<V>, out: &mut Points<V>) {
        out.copy_from_slice(x);
    }

    /// [`Geometry::embed_back`].
    #[inline(always)]
    fn embed_unit_back<V: Lanes>(_z: V, _x: &Points<V>, slope: &Points<V>, out: &mut Points<V>) {
        out.copy_from_slice(slope);
    }
}

impl<const M: usize> Round for Sphere<M> {
    #[inline(always)]
    fn size(&self) -> usize {
        if M == 0 { self.0 } else { M }
    }
}

const fn radius<R: Round>() -> f64 {
    if R::PROJECTIVE { 2.0 } else { 1.0 }
}

/// The great circle from `x` to `y`. It comes from the chords `y ∓ x`, which keep the small angles
/// and the near half turns that a dot product loses.
struct Arc<V> {
    /// 1 if `y` is nearer to `x` than to `−x`, and otherwise −1.
    side: V,
    /// The sign that picks the nearer copy of `y`.
    copy: V,
    /// `|y − side·x|²`.
    chord: V,
    sin_squared: V,
    cos: V,
    /// The squared distance.
    squared: V,
    /// `angle / sin`. At a half turn no direction is preferred, and 0 gives a zero gradient.
    stretch: V,
}

/// `|y + sign·x|²`.
#[inline(always)]
fn chord<V: Lanes>(z: V, sign: f64, x: &Points<V>, y: &Points<V>) -> V {
    let mut sum = z;
    for (x, y) in x.iter().zip(y) {
        let step = z.load(y) + z.load(x) * sign;
        sum = step.fma(step, sum);
    }
    sum
}

impl<V: Lanes> Arc<V> {
    #[inline(always)]
    fn new<R: Round>(z: V, x: &Points<V>, y: &Points<V>) -> Self {
        Self::with_chord::<R>(z, chord(z, -1.0, x, y), x, y)
    }

    #[inline(always)]
    fn with_chord<R: Round>(z: V, near: V, x: &Points<V>, y: &Points<V>) -> Self {
        // The two chords' squares sum to 4, which gives the second well enough unless it is short.
        let (mut far, is_short, one) = (z.splat(4.0) - near, z.splat(3.0).lt(near), z.splat(1.0));
        if x.len() <= 4 {
            far = chord(z, 1.0, x, y);
        } else if V::bits(is_short) != 0 {
            far = chord(z, 1.0, x, y).or_else(is_short, far);
        }
        let (chord, is_near) = (near.min(far), near.le(far));
        let (side, haversine) = (one.or_else(is_near, -one), chord * 0.25);
        let (sin_squared, cos, stretch) =
            ((-haversine).fma(chord, chord), chord.fma(z.splat(-0.5), one), stretch(haversine));
        if R::PROJECTIVE {
            return Self {
                side,
                copy: side,
                chord,
                sin_squared,
                cos,
                squared: stretch * stretch * sin_squared * 4.0,
                stretch,
            };
        }
        let sin = sin_squared.sqrt();
        let angle = (stretch * sin).or_else(is_near, (-stretch).fma(sin, z.splat(PI)));
        let stretch = stretch.or_else(is_near, (angle / sin).only(sin.positive()));
        Self { side, copy: one, chord, sin_squared, cos: cos * side, squared: angle * angle, stretch }
    }
}

/// Scales to length 1. Vectors that have it, as nearly as the type allows, stay as they are.
#[inline(always)]
fn normalise<V: Lanes>(z: V, x: &mut Points<V>) -> V {
    let squared = inner(z, x, x);
    let exact = (squared - 1.0).abs().le(z.splat(4.0 * V::T::EPS));
    if V::bits(!exact) != 0 {
        scale(z, z.splat(1.0).or_else(exact, z.splat(1.0) / squared.sqrt()), x);
    }
    squared
}

/// The sign that makes a quaternion's first coordinate positive.
#[inline(always)]
fn written_sign<R: Round, V: Lanes>(z: V, x: &Points<V>) -> V {
    if R::PROJECTIVE { z.splat(1.0).copysign(z.load(&x[0])) } else { z.splat(1.0) }
}

impl<R: Round> Geometry for R {
    #[inline(always)]
    fn width(&self) -> usize {
        self.size()
    }

    #[inline(always)]
    fn curvature_width(&self) -> usize {
        2
    }

    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) -> V::Mask {
        let squared = normalise(z, point);
        z.splat((1.0 - ROUNDING).powi(2)).le(squared) & squared.le(z.splat((1.0 + ROUNDING).powi(2)))
    }

    #[inline(always)]
    fn read_back<V: Lanes>(&self, z: V, given: &Points<V>, slope: &mut Points<V>, _: &mut Points<V>) {
        let squared = inner(z, given, given);
        add_scaled(z, -inner(z, given, slope) / squared, given, slope);
        scale(z, z.splat(1.0) / squared.sqrt(), slope);
    }

    #[inline(always)]
    fn write<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) {
        scale(z, written_sign::<R, V>(z, point), point);
    }

    #[inline(always)]
    fn write_back<V: Lanes>(&self, z: V, x: &Points<V>, slope: &mut Points<V>, _: &mut Points<V>) {
        add_scaled(z, -inner(z, x, slope), x, slope);
        scale(z, written_sign::<R, V>(z, x) / radius::<R>(), slope);
    }

    #[inline(always)]
    fn embed<V: Lanes>(&self, z: V, x: &Points<V>, out: &mut Points<V>, _: &mut Points<V>) {
        R::embed_unit(z, x, out);
    }

    #[inline(always)]
    fn embed_back<V: Lanes>(&self, z: V, x: &Points<V>, slope: &Points<V>, out: &mut Points<V>, _: &mut Points<V>) {
        R::embed_unit_back(z, x, slope, out);
    }

    #[inline(always)]
    fn squared<V: Lanes>(&self, z: V, x: &Points<V>, y: &Points<V>, _: &mut Points<V>) -> V {
        Arc::new::<R>(z, x, y).squared
    }

    #[inline(always)]
    fn bend<V: Lanes>(&self, z: V, straight: V, x: &Points<V>, y: &Points<V>) -> V {
        Arc::with_chord::<R>(z, straight, x, y).squared
    }

    #[inline(always)]
    fn log<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], [u, curvature, _]: [&mut Points<V>; 3]) -> V {
        let arc = Arc::new::<R>(z, x, y);
        let (factor, lift) = (arc.stretch * arc.copy * radius::<R>(), arc.side * arc.chord * 0.5);
        for ((x, y), u) in x.iter().zip(y).zip(u) {
            let x = z.load(x);
            (lift.fma(x, (-arc.side).fma(x, z.load(y))) * factor).store(u);
        }
        record_curvature(arc.stretch * arc.cos, arc.squared, curvature);
        arc.squared
    }

    #[inline(always)]
    fn pull<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], b: V, along: Along<V>, [out, _]: [&mut Points<V>; 2]) {
        // Terms along `y` are left out, since `read_back` removes them.
        let arc = Arc::new::<R>(z, x, y);
        let stretch = arc.stretch;
        let mut radial = b * stretch * radius::<R>();
        if let Some((a, v)) = along {
            let a = a * arc.copy;
            let bend = (-stretch * arc.cos + 1.0) * arc.sin_squared.inverse_or_zero();
            let mut height = z;
            for ((x, y), v) in x.iter().zip(y).zip(v) {
                height = (-arc.side).fma(z.load(x), z.load(y)).fma(z.load(v), height);
            }
            radial = (a * bend).fma(height, radial);
            add_scaled(z, a * stretch * radius::<R>(), v, out);
        }
        let radial = radial * arc.side * arc.copy * radius::<R>();
        for ((x, y), out) in x.iter().zip(y).zip(out) {
            (radial * (-arc.side).fma(z.load(x), z.load(y))).add_to(out);
        }
    }

    #[inline(always)]
    fn hessian<V: Lanes>(&self, z: V, w: V, inputs: [&Points<V>; 3], [out, _]: [&mut Points<V>; 2]) {
        constant_curvature_hessian(z, w, inputs, out);
    }

    #[inline(always)]
    fn advance<V: Lanes>(&self, z: V, v: &Points<V>, x: &mut Points<V>, _: &mut Points<V>) {
        // The inverse stereographic projection, which needs no trigonometry and reaches every point.
        let shrink = z.splat(1.0 / radius::<R>());
        let quarter = inner(z, v, v) * shrink * shrink * 0.25;
        scale(z, (-quarter + 1.0) / (quarter + 1.0), x);
        add_scaled(z, shrink / (quarter + 1.0), v, x);
        normalise(z, x);
    }

    #[inline(always)]
    fn chord<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], mass: V, out: &mut Points<V>) {
        add_scaled(z, if R::PROJECTIVE { mass.copysign(inner(z, x, y)) } else { mass }, y, out);
    }

    #[inline(always)]
    fn follow_chord<V: Lanes>(&self, z: V, chord: &Points<V>, x: &mut Points<V>, _: &mut Points<V>) {
        let balanced = inner(z, chord, chord).lt(z.splat(V::T::EPS));
        for (chord, x) in chord.iter().zip(x.iter_mut()) {
            z.load(x).or_else(balanced, z.load(chord)).store(x);
        }
        normalise(z, x);
    }
}

fn length(x: &Tensor) -> Tensor {
    root(&formula::inner(x, x))
}

fn arc(x: &Tensor, y: &Tensor) -> Tensor {
    length(&(y - x)).atan2(&length(&(y + x))) * 2.0
}

impl Formula for Sphere<0> {
    fn dimension(&self, size: usize) -> usize {
        size - 1
    }

    fn enter(&self, x: &Tensor, _: f64) -> Tensor {
        let length = x.norm_scalaropt_dim(2, 1, true);
        x.where_self(&formula::is_one(&length), &(x / &length).where_self(&length.gt(0.0), &self.origin(x)))
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        let length = point.iter().map(|x| x * x).sum::<f64>().sqrt();
        ((length - 1.0).abs() > ROUNDING)
            .then(|| format!("expected length 1, got length {length:.4}; divide by the length first"))
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        (total(&x.square()).sqrt() - 1.0).abs()
    }

    fn read(&self, x: &Tensor) -> Tensor {
        x / length(x)
    }

    fn unembed(&self, embedded: &Tensor) -> Tensor {
        embedded / length(embedded).clamp_min(1e-300)
    }

    fn squared(&self, x: &Tensor, y: &Tensor) -> Tensor {
        arc(x, y).square().squeeze_dim(-1)
    }

    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        let across = (y - x) - formula::inner(&(y - x), x) * x;
        let angle = arc(x, y);
        where_positive(&(length(&across) * angle.detach().sign()), 1.0, |sin| angle / sin) * across
    }

    fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        let v = v - formula::inner(v, x) * x;
        Formula::read(self, &((formula::inner(&v, &v) / -4.0 + 1.0) * x + v))
    }
}
