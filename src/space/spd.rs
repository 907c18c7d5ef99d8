//! Positive definite matrices, with the affine-invariant distance.
//!
//! Kernels work on the Cholesky factor `L` of `X = L·Lᵀ`. A tangent vector `V` leads to `L·exp(V)·Lᵀ`,
//! and gradients are for `X` itself.

use tch::{Kind, Tensor};

use super::ROUNDING;
use super::formula::{Formula, last_size, where_positive};
use super::geometry::{Along, Geometry, Points, add_scaled, inner, scale};
use super::linalg::{Filter, Spectrum, cholesky, multiply_transposed, sandwich, solve, symmetrise, transpose};
use crate::kernel::simd::{Block, Lanes, Real};

/// Of this side.
pub struct Spd(pub usize);

impl Spd {
    /// The spectrum of `logₓ y`.
    fn between<'a, T: Real>(&self, [x, y]: [&[Block<T>]; 2], memory: &'a mut [Block<T>]) -> Spectrum<'a, T> {
        let mut spectrum = Spectrum::new(self.0, y, memory);
        solve(self.0, x, false, spectrum.vectors);
        spectrum.of_logarithm();
        spectrum
    }
}

impl Geometry for Spd {
    #[inline(always)]
    fn width(&self) -> usize {
        self.0 * self.0
    }

    #[inline(always)]
    fn curvature_width(&self) -> usize {
        self.width() + self.0
    }

    fn spare_width(&self) -> usize {
        self.width() + Spectrum::<f64>::memory(self.0)
    }

    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) -> V::Mask {
        let (k, mut symmetric) = (self.0, z.le(z));
        for i in 0..k {
            for j in 0..i {
                let size = z.load(&point[i * k + i]).sqrt() * z.load(&point[j * k + j]).sqrt();
                symmetric =
                    symmetric & (z.load(&point[i * k + j]) - z.load(&point[j * k + i])).abs().le(size * ROUNDING);
            }
        }
        symmetrise(k, point);
        // A pivot no larger than its own rounding error means a singular matrix.
        symmetric & z.splat(2.0 * k as f64 * V::T::EPS).lt(z.load(&cholesky(k, point)))
    }

    #[inline(always)]
    fn write<V: Lanes>(&self, _: V, point: &mut Points<V>, spare: &mut Points<V>) {
        multiply_transposed(self.0, point, point, spare);
        point.copy_from_slice(&spare[..self.width()]);
    }

    #[inline(always)]
    fn write_back<V: Lanes>(&self, _: V, x: &Points<V>, slope: &mut Points<V>, spare: &mut Points<V>) {
        let upper = Spectrum::new(self.0, x, spare);
        transpose(self.0, upper.vectors);
        symmetrise(self.0, slope);
        sandwich(self.0, upper.vectors, slope, upper.spare);
    }

    #[inline(always)]
    fn embed<V: Lanes>(&self, _: V, x: &Points<V>, out: &mut Points<V>, spare: &mut Points<V>) {
        let mut spectrum = Spectrum::new(self.0, x, spare);
        spectrum.of_logarithm();
        spectrum.compose(false, out);
    }

    #[inline(always)]
    fn embed_back<V: Lanes>(&self, _: V, x: &Points<V>, slope: &Points<V>, out: &mut Points<V>, spare: &mut Points<V>) {
        let mut spectrum = Spectrum::new(self.0, x, spare);
        spectrum.of_logarithm();
        out.copy_from_slice(slope);
        symmetrise(self.0, out);
        spectrum.filter(Filter::Logarithm, out);
    }

    #[inline(always)]
    fn squared<V: Lanes>(&self, z: V, x: &Points<V>, y: &Points<V>, spare: &mut Points<V>) -> V {
        let spectrum = self.between([x, y], spare);
        inner(z, spectrum.values, spectrum.values)
    }

    #[inline(always)]
    fn log<V: Lanes>(&self, z: V, pair: [&Points<V>; 2], [u, curvature, spare]: [&mut Points<V>; 3]) -> V {
        let mut spectrum = self.between(pair, spare);
        spectrum.compose(false, u);
        curvature[..self.width()].copy_from_slice(spectrum.vectors);
        curvature[self.width()..].copy_from_slice(spectrum.values);
        inner(z, spectrum.values, spectrum.values)
    }

    #[inline(always)]
    fn pull<V: Lanes>(&self, z: V, pair: [&Points<V>; 2], b: V, along: Along<V>, [out, spare]: [&mut Points<V>; 2]) {
        let (slope, spare) = spare.split_at_mut(self.width());
        let mut spectrum = self.between(pair, spare);
        spectrum.compose(false, slope);
        scale(z, b, slope);
        if let Some((a, v)) = along {
            add_scaled(z, a, v, slope);
        }
        spectrum.filter(Filter::Logarithm, slope);
        solve(self.0, pair[0], true, slope);
        transpose(self.0, slope);
        solve(self.0, pair[0], true, slope);
        add_scaled(z, z.splat(1.0), slope, out);
    }

    #[inline(always)]
    fn hessian<V: Lanes>(&self, z: V, w: V, [_, curvature, v]: [&Points<V>; 3], [out, spare]: [&mut Points<V>; 2]) {
        let (product, spare) = spare.split_at_mut(self.width());
        let mut spectrum = Spectrum::new(self.0, &curvature[..self.width()], spare);
        spectrum.values.copy_from_slice(&curvature[self.width()..]);
        product.copy_from_slice(v);
        spectrum.filter(Filter::Curvature, product);
        symmetrise(self.0, product);
        add_scaled(z, w, product, out);
    }

    #[inline(always)]
    fn advance<V: Lanes>(&self, _: V, v: &Points<V>, x: &mut Points<V>, spare: &mut Points<V>) {
        // A product of Cholesky factors is one, so `X` is never formed.
        let (step, spare) = spare.split_at_mut(self.width());
        let mut spectrum = Spectrum::new(self.0, v, spare);
        spectrum.of_symmetric();
        spectrum.compose(true, step);
        cholesky(self.0, step);
        transpose(self.0, step);
        multiply_transposed(self.0, x, step, spectrum.vectors);
        x.copy_from_slice(spectrum.vectors);
    }
}

/// The symmetric part of the matrices whose entries are the last dimension of `x`.
pub fn square(x: &Tensor) -> Tensor {
    let side = last_size(x).isqrt();
    let x = x.unflatten(-1, [side, side]);
    (&x + x.mt()) / 2.0
}

/// The logarithm or the `exponential` of symmetric matrices, flattened. Its gradient is right where
/// eigenvalues repeat, which that of `eigh` is not: the change in `x` goes through divided differences.
pub fn matrix_function(x: &Tensor, exponential: bool) -> Tensor {
    let (values, vectors) = x.detach().linalg_eigh("L");
    let (logs, mapped) = if exponential { (values.copy(), values.exp()) } else { (values.log(), values.log()) };
    let (a, b) = (logs.unsqueeze(-1), logs.unsqueeze(-2));
    let slope = ((&a + &b) / 2.0).exp() * where_positive(&((a - b).abs() / 2.0), 1.0, |h| h.sinh() / h);
    let change = vectors.mt().matmul(&(x - x.detach())).matmul(&vectors);
    let inside = mapped.diag_embed(0, -2, -1) + if exponential { change * slope } else { change / slope };
    vectors.matmul(&inside).matmul(&vectors.mt()).flatten(-2, -1)
}

fn factor(x: &Tensor) -> Tensor {
    square(x).linalg_cholesky_ex(false, false).0
}

/// Raises the eigenvalues that rounding could make negative. They are measured with the diagonal
/// scaled to 1, since rounding is relative and variances may differ by many orders of magnitude.
fn definite(x: &Tensor, rounding: f64) -> Tensor {
    let floor = 4.0 * last_size(x) as f64 * rounding;
    let symmetric = |x: &Tensor| x / 2.0 + x.transpose(1, 2) / 2.0;
    let x = symmetric(x);
    let diagonal = x.diagonal(0, 1, 2);
    let roots = diagonal.sqrt().masked_fill(&diagonal.amin(1, true).le(0.0), 1.0);
    let scale = roots.unsqueeze(1) * roots.unsqueeze(2);
    let (values, vectors) = (&x / &scale).clamp(-1e150, 1e150).linalg_eigh("L");
    let least = values.amax(1, true).clamp_min(1.0) * floor;
    let raised = (&vectors * values.maximum(&least).unsqueeze(1)).matmul(&vectors.transpose(1, 2)) * scale;
    x.where_self(&values.amin(1, false).gt(floor / 2.0).view([-1, 1, 1]), &symmetric(&raised))
}

impl Formula for Spd {
    fn dimension(&self, size: usize) -> usize {
        size * (size + 1) / 2
    }

    fn enter(&self, x: &Tensor, rounding: f64) -> Tensor {
        let side = last_size(x).isqrt();
        definite(&x.reshape([-1, side, side]), rounding).flatten(1, 2)
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        let point = Tensor::from_slice(point);
        let (matrix, values) = (square(&point), square(&point).linalg_eigvalsh("L"));
        let (least, most) = (values.double_value(&[0]), values.max().double_value(&[]));
        if least > 0.0 && asymmetry(&point).double_value(&[]) > ROUNDING {
            let gap = (matrix.flatten(0, 1) - point).abs().max().double_value(&[]) * 2.0;
            return Some(format!(
                "expected a symmetric matrix, got entries {gap:.3e} from their mirror; symmetrise it"
            ));
        }
        (least < 1e-5 * most.abs().max(f64::MIN_POSITIVE))
            .then(|| format!("expected positive definite, got smallest eigenvalue {least:.1e}; regularise it first"))
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        let (factor, failed) = square(x).linalg_cholesky_ex(false, false);
        let pivots = factor.diagonal(0, -2, -1).square() / square(x).diagonal(0, -2, -1);
        let rounding = if x.kind() == Kind::Double { f64::EPS } else { f32::EPS } * 2.0 * last_size(&factor) as f64;
        asymmetry(x).masked_fill(&failed.ne(0).logical_or(&pivots.amin(-1, false).le(rounding)), 1.0)
    }

    fn origin(&self, like: &Tensor) -> Tensor {
        Tensor::eye(last_size(like).isqrt(), (like.kind(), like.device())).flatten(0, 1)
    }

    fn read(&self, x: &Tensor) -> Tensor {
        square(x).flatten(-2, -1)
    }

    fn embed(&self, x: &Tensor) -> Tensor {
        matrix_function(&square(x), false)
    }

    fn unembed(&self, embedded: &Tensor) -> Tensor {
        super::spd_log::SpdLog(0).unembed(embedded)
    }

    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        // Whitening the difference makes equal points exactly 0 apart.
        let factor = factor(x);
        let half = factor.linalg_solve_triangular(&square(&(y - x)), false, true, false);
        let change = factor.linalg_solve_triangular(&half.mt(), false, true, false).flatten(-2, -1);
        matrix_function(&square(&(change + self.origin(x))), false)
    }

    fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        let (factor, step) = (factor(x), square(&matrix_function(&square(v), true)));
        Formula::read(self, &factor.matmul(&step).matmul(&factor.mt()).flatten(-2, -1))
    }
}

/// The largest gap between an entry and its mirror, as a correlation.
fn asymmetry(x: &Tensor) -> Tensor {
    let symmetric = square(x);
    let sizes = symmetric.diagonal(0, -2, -1).sqrt();
    let scales = (sizes.unsqueeze(-1) * sizes.unsqueeze(-2)).flatten(-2, -1);
    ((x - symmetric.flatten(-2, -1)).abs() * 2.0 / scales).amax(-1, false)
}
