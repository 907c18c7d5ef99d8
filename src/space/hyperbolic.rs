//! The Poincaré ball, of curvature −1.
//!
//! With `δ = y − x`, `α = 1 − |x|²` and `β = 1 − |y|²`, the distance is `2 asinh(|δ| / √(αβ))` and the
//! geodesic leaves `x` along `αδ − |δ|²x`. Neither cancels for nearby points.

use tch::Tensor;

use super::formula::{self, Formula, root, total, where_positive};
use super::geometry::{Along, Geometry, Points, add_scaled, constant_curvature_hessian, inner, record_curvature};
use crate::kernel::elementary::ln_1p;
use crate::kernel::simd::Lanes;

/// Of this dimension.
pub struct Hyperbolic(pub usize);

struct Geodesic<V> {
    alpha: V,
    beta: V,
    /// `|δ|²`.
    chord: V,
    distance: V,
    /// `distance / sinh(distance)`.
    shrink: V,
    sinh: V,
    cosh: V,
}

impl<V: Lanes> Geodesic<V> {
    #[inline(always)]
    fn new(z: V, x: &Points<V>, y: &Points<V>) -> Self {
        let (mut alpha, mut beta, mut chord) = (z.splat(1.0), z.splat(1.0), z);
        for (x, y) in x.iter().zip(y) {
            let (x, y) = (z.load(x), z.load(y));
            (alpha, beta, chord) = ((-x).fma(x, alpha), (-y).fma(y, beta), (y - x).fma(y - x, chord));
        }
        let squared = chord / (alpha * beta);
        // `squared` is `sinh²(distance / 2)`.
        let sinh = squared.fma(squared, squared).sqrt() * 2.0;
        let distance = ln_1p(squared.fma(z.splat(2.0), sinh));
        let shrink = (distance / sinh).or_else(squared.positive(), z.splat(1.0));
        Self { alpha, beta, chord, distance, shrink, sinh, cosh: squared * 2.0 + 1.0 }
    }

    /// Writes the unit tangent at `x`, times `length`.
    #[inline(always)]
    fn direction(&self, z: V, [x, y]: [&Points<V>; 2], length: V, out: &mut Points<V>) {
        let factor = length * (self.alpha * self.beta * self.sinh * 0.5).inverse_or_zero();
        for ((x, y), out) in x.iter().zip(y).zip(out) {
            ((self.alpha * (z.load(y) - z.load(x)) - self.chord * z.load(x)) * factor).store(out);
        }
    }
}

/// `1 − |x|²`, summed as [`Geodesic::new`] does.
#[inline(always)]
fn margin<V: Lanes>(z: V, x: &Points<V>) -> V {
    let mut margin = z.splat(1.0);
    for x in x {
        margin = (-z.load(x)).fma(z.load(x), margin);
    }
    margin
}

impl Geometry for Hyperbolic {
    #[inline(always)]
    fn width(&self) -> usize {
        self.0
    }

    #[inline(always)]
    fn curvature_width(&self) -> usize {
        2
    }

    fn spare_width(&self) -> usize {
        self.0
    }

    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) -> V::Mask {
        margin(z, point).positive()
    }

    #[inline(always)]
    fn write_back<V: Lanes>(&self, z: V, x: &Points<V>, slope: &mut Points<V>, _: &mut Points<V>) {
        super::geometry::scale(z, margin(z, x) * 0.5, slope);
    }

    #[inline(always)]
    fn squared<V: Lanes>(&self, z: V, x: &Points<V>, y: &Points<V>, _: &mut Points<V>) -> V {
        let distance = Geodesic::new(z, x, y).distance;
        distance * distance
    }

    #[inline(always)]
    fn log<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], [u, curvature, _]: [&mut Points<V>; 3]) -> V {
        let path = Geodesic::new(z, x, y);
        path.direction(z, [x, y], path.distance, u);
        record_curvature(path.shrink * path.cosh, path.distance * path.distance, curvature);
        path.distance * path.distance
    }

    #[inline(always)]
    fn pull<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], b: V, along: Along<V>, [out, c]: [&mut Points<V>; 2]) {
        let path = Geodesic::new(z, x, y);
        // The geodesic arrives at `y` along `βδ + |δ|²y`.
        let factor = b * path.shrink * 4.0 / (path.alpha * path.beta * path.beta);
        for ((x, y), out) in x.iter().zip(y).zip(out.iter_mut()) {
            (path.beta.fma(z.load(y) - z.load(x), path.chord * z.load(y)) * factor).add_to(out);
        }
        let Some((a, v)) = along else { return };
        // Parallel transport from `x` to `y` is two reflections: along the tangent, then along `δ`.
        path.direction(z, [x, y], z.splat(1.0), c);
        super::geometry::scale(z, -a * inner(z, c, v) * (path.shrink + 1.0), c);
        add_scaled(z, a * path.shrink, v, c);
        let mut height = z;
        for ((x, y), c) in x.iter().zip(y).zip(c.iter()) {
            height = (z.load(y) - z.load(x)).fma(z.load(c), height);
        }
        let (mirror, conformal) = (height * path.chord.inverse_or_zero() * -2.0, z.splat(2.0) / path.beta);
        for (((x, y), c), out) in x.iter().zip(y).zip(c.iter()).zip(out) {
            (mirror.fma(z.load(y) - z.load(x), z.load(c)) * conformal).add_to(out);
        }
    }

    #[inline(always)]
    fn hessian<V: Lanes>(&self, z: V, w: V, inputs: [&Points<V>; 3], [out, _]: [&mut Points<V>; 2]) {
        constant_curvature_hessian(z, w, inputs, out);
    }

    #[inline(always)]
    fn advance<V: Lanes>(&self, z: V, v: &Points<V>, x: &mut Points<V>, _: &mut Points<V>) {
        // Möbius addition of `s = v / √(4 + |v|²)`, which is inside the ball for any `v`.
        let length = inner(z, v, v);
        let (shrink, squared, alpha) = (z.splat(1.0) / (length + 4.0).sqrt(), length / (length + 4.0), margin(z, x));
        let factor = alpha / (inner(z, x, v) * shrink * 2.0 + (-alpha + 1.0) * squared + 1.0);
        for (v, x) in v.iter().zip(x) {
            (squared.fma(z.load(x), z.load(v) * shrink) * factor).add_to(x);
        }
    }
}

fn margin_of(x: &Tensor) -> Tensor {
    -formula::inner(x, x) + 1.0
}

impl Formula for Hyperbolic {
    fn enter(&self, x: &Tensor, rounding: f64) -> Tensor {
        x * (x.norm_scalaropt_dim(2, 1, true).reciprocal() * (1.0 - 2.0 * rounding)).clamp_max(1.0)
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        let length = point.iter().map(|x| x * x).sum::<f64>().sqrt();
        (length >= 1.0)
            .then(|| format!("expected length below 1, got length {length:.4}; map it into the Poincaré ball"))
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        let squared = total(&x.square());
        squared.masked_fill(&squared.lt(1.0), 0.0)
    }

    fn origin(&self, like: &Tensor) -> Tensor {
        Tensor::zeros([formula::last_size(like)], (like.kind(), like.device()))
    }

    fn squared(&self, x: &Tensor, y: &Tensor) -> Tensor {
        let ratio = formula::inner(&(y - x), &(y - x)) / (margin_of(x) * margin_of(y));
        (root(&ratio).asinh() * 2.0).square().squeeze_dim(-1)
    }

    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        let (step, margins) = (y - x, margin_of(x) * margin_of(y));
        let chord = formula::inner(&step, &step);
        let stretch = where_positive(&(&chord / &margins), 1.0, |ratio| ratio.sqrt().asinh() / ratio.sqrt());
        (margin_of(x) * step - &chord * x) * stretch * 2.0 / (&margins * (&margins + &chord)).sqrt()
    }

    fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        let s = v / (formula::inner(v, v) + 4.0).sqrt();
        let squared = formula::inner(&s, &s);
        let denominator = formula::inner(x, &s) * 2.0 + formula::inner(x, x) * &squared + 1.0;
        x + margin_of(x) * (s + squared * x) / denominator
    }
}
