//! Dense `k × k` matrices by rows, a different one in each lane.

use super::geometry::{Points, inner, scale};
use crate::kernel::elementary::{exp, ln, sinhc};
use crate::kernel::simd::{Block, Lanes, Real, simd};

type Matrix<T> = [Block<T>];

/// Transposes in place.
pub fn transpose<T>(k: usize, a: &mut Matrix<T>) {
    (0..k).for_each(|i| (0..i).for_each(|j| a.swap(i * k + j, j * k + i)));
}

/// Replaces `a` by `(a + aᵀ) / 2`.
pub fn symmetrise<T: Real>(k: usize, a: &mut Matrix<T>) {
    simd!(T, |z| for i in 0..k {
        for j in 0..i {
            ((z.load(&a[i * k + j]) + z.load(&a[j * k + i])) * 0.5).store(&mut a[i * k + j]);
            a[j * k + i] = a[i * k + j];
        }
    });
}

/// `out = a·bᵀ`.
pub fn multiply_transposed<T: Real>(k: usize, a: &Matrix<T>, b: &Matrix<T>, out: &mut Matrix<T>) {
    simd!(T, |z| for (a, out) in a.chunks_exact(k).zip(out.chunks_exact_mut(k)) {
        for (b, out) in b.chunks_exact(k).zip(out) {
            inner(z, a, b).store(out);
        }
    });
}

/// Replaces the symmetric `m` by `a·m·aᵀ`.
pub fn sandwich<T: Real>(k: usize, a: &Matrix<T>, m: &mut Matrix<T>, spare: &mut Matrix<T>) {
    multiply_transposed(k, a, m, spare);
    multiply_transposed(k, &spare[..k * k], a, m);
}

/// Replaces the symmetric `a` by its lower Cholesky factor. Returns the least ratio of a pivot to its
/// diagonal entry, which is 0 unless `a` is positive definite.
pub fn cholesky<T: Real>(k: usize, a: &mut Matrix<T>) -> Block<T> {
    let mut out = Block::ZERO;
    simd!(T, |z| {
        let mut least = z.splat(1.0);
        for i in 0..k {
            for j in 0..=i {
                let entry = z.load(&a[i * k + j]);
                let rest = entry - inner(z, &a[i * k..][..j], &a[j * k..][..j]);
                if j < i {
                    (rest / z.load(&a[j * k + j])).store(&mut a[i * k + j]);
                    z.store(&mut a[j * k + i]);
                } else {
                    least = least.min((rest / entry).only(rest.positive()));
                    rest.sqrt().store(&mut a[i * k + i]);
                }
            }
        }
        least.store(&mut out);
    });
    out
}

/// Replaces `b` by `l⁻¹·b`, or with `transposed` by `l⁻ᵀ·b`, for a lower triangular `l`.
pub fn solve<T: Real>(k: usize, l: &Matrix<T>, transposed: bool, b: &mut Matrix<T>) {
    simd!(T, |z| for step in 0..k {
        let (i, known) = if transposed { (k - 1 - step, k - step..k) } else { (step, 0..step) };
        for column in 0..k {
            let mut rest = z.load(&b[i * k + column]);
            for j in known.clone() {
                let entry = z.load(&l[if transposed { j * k + i } else { i * k + j }]);
                rest = (-entry).fma(z.load(&b[j * k + column]), rest);
            }
            // A true division, so that `l⁻¹·l` is exactly the identity and equal points are 0 apart.
            (rest / z.load(&l[i * k + i])).store(&mut b[i * k + column]);
        }
    });
}

/// The eigenvectors of a symmetric matrix, as rows, with one number for each.
pub struct Spectrum<'a, T> {
    pub k: usize,
    pub vectors: &'a mut Matrix<T>,
    pub values: &'a mut [Block<T>],
    /// Two matrices of scratch memory.
    pub spare: &'a mut Matrix<T>,
}

impl<'a, T: Real> Spectrum<'a, T> {
    /// The blocks of memory that one needs.
    pub fn memory(k: usize) -> usize {
        3 * k * k + k
    }

    /// Starts from a copy of `matrix`, in `memory`.
    pub fn new(k: usize, matrix: &Matrix<T>, memory: &'a mut [Block<T>]) -> Self {
        let (vectors, rest) = memory.split_at_mut(k * k);
        let (values, spare) = rest.split_at_mut(k);
        vectors.copy_from_slice(matrix);
        Self { k, vectors, values, spare }
    }

    /// Takes the matrix as a factor `b`, and finds the eigenvalues of `b·bᵀ` by one-sided Jacobi
    /// rotations. They never form that product, so small eigenvalues keep their relative accuracy.
    fn of_factor(&mut self) {
        let (k, rows) = (self.k, &mut *self.vectors);
        transpose(k, rows);
        simd!(T, |z| {
            let mut size = z;
            for entry in rows.iter() {
                size = size.max(z.load(entry).abs());
            }
            scale(z, z.splat(1.0) / size, rows);
            for _ in 0..MOST_SWEEPS {
                let mut turned = false;
                for i in 1..k {
                    let (earlier, row) = rows.split_at_mut(i * k);
                    for other in earlier.chunks_exact_mut(k) {
                        turned |= orthogonalise(z, other, &mut row[..k]);
                    }
                }
                if !turned {
                    break;
                }
            }
            for (row, value) in rows.chunks_exact_mut(k).zip(self.values.iter_mut()) {
                let squared = inner(z, row, row);
                scale(z, z.splat(1.0) / squared.sqrt(), row);
                (squared * size * size).store(value);
            }
        });
    }

    /// Takes the matrix as a factor `b`, and finds the spectrum of `log(b·bᵀ)`.
    pub fn of_logarithm(&mut self) {
        self.of_factor();
        simd!(T, |z| for value in self.values.iter_mut() {
            ln(z.load(value)).store(value);
        });
    }

    /// Finds the spectrum of the symmetric matrix, by shifting it until it is positive definite.
    pub fn of_symmetric(&mut self) {
        let (k, mut shift) = (self.k, Block::ZERO);
        simd!(T, |z| {
            (inner(z, self.vectors, self.vectors).sqrt() * 1.25 + T::EPS).store(&mut shift);
            for i in 0..k {
                z.load(&shift).add_to(&mut self.vectors[i * k + i]);
            }
        });
        cholesky(k, self.vectors);
        self.of_factor();
        simd!(T, |z| for value in self.values.iter_mut() {
            (-z.load(&shift)).add_to(value);
        });
    }

    /// Writes the matrix that has this spectrum, or with `exponential` its exponential.
    pub fn compose(&mut self, exponential: bool, out: &mut Matrix<T>) {
        let k = self.k;
        simd!(T, |z| {
            for (value, spare) in self.values.iter().zip(self.spare.iter_mut()) {
                (if exponential { exp(z.load(value)) } else { z.load(value) }).store(spare);
            }
            for i in 0..k {
                for j in 0..=i {
                    let mut sum = z;
                    for (row, value) in self.vectors.chunks_exact(k).zip(self.spare.iter()) {
                        sum = (z.load(&row[i]) * z.load(&row[j])).fma(z.load(value), sum);
                    }
                    sum.store(&mut out[i * k + j]);
                    sum.store(&mut out[j * k + i]);
                }
            }
        });
    }

    /// Applies to the symmetric `m` a linear map that is entrywise in the eigenbasis.
    pub fn filter(&mut self, filter: Filter, m: &mut Matrix<T>) {
        let k = self.k;
        sandwich(k, self.vectors, m, self.spare);
        simd!(T, |z| for i in 0..k {
            for j in 0..=i {
                let (a, b) = (z.load(&self.values[i]), z.load(&self.values[j]));
                let (middle, half) = ((a + b) * 0.5, (a - b) * 0.5);
                let ratio = sinhc(half);
                let factor = match filter {
                    Filter::Exponential => exp(middle) * ratio,
                    Filter::Logarithm => exp(-middle) / ratio,
                    Filter::Curvature => half.fma(half, z.splat(1.0) / (ratio * ratio)).sqrt(),
                };
                (z.load(&m[i * k + j]) * factor).store(&mut m[i * k + j]);
                m[j * k + i] = m[i * k + j];
            }
        });
        transpose(k, self.vectors);
        sandwich(k, self.vectors, m, self.spare);
        transpose(k, self.vectors);
    }
}

/// Linear maps at a matrix whose logarithm has eigenvalues `a`, `b`, …. They are written through
/// `h = (a − b) / 2` and `sinh(h) / h`, which stay accurate where eigenvalues repeat.
#[derive(Clone, Copy)]
pub enum Filter {
    /// The derivative of `exp`: `(eᵃ − eᵇ) / (a − b)` (Daleckii and Krein).
    Exponential,
    /// The derivative of `log`, which is the inverse.
    Logarithm,
    /// The Hessian of half the squared affine-invariant distance: `h coth h`.
    Curvature,
}

/// Jacobi's method converges quadratically and takes under 15; this only stops lanes of NaN.
const MOST_SWEEPS: usize = 60;

/// Rotates two rows until they are orthogonal. Returns whether they were not yet.
#[inline(always)]
fn orthogonalise<V: Lanes>(z: V, a: &mut Points<V>, b: &mut Points<V>) -> bool {
    let (mut aa, mut bb, mut ab) = (z, z, z);
    for (a, b) in a.iter().zip(b.iter()) {
        let (a, b) = (z.load(a), z.load(b));
        (aa, bb, ab) = (a.fma(a, aa), b.fma(b, bb), a.fma(b, ab));
    }
    let skew = (aa * bb * (V::T::EPS * V::T::EPS * a.len() as f64)).lt(ab * ab);
    if V::bits(skew) == 0 {
        return false;
    }
    let (gap, twice) = (bb - aa, ab + ab);
    let tangent = (twice / (gap + gap.fma(gap, twice * twice).sqrt().copysign(gap))).only(skew);
    let cos = z.splat(1.0) / tangent.fma(tangent, z.splat(1.0)).sqrt();
    let sin = tangent * cos;
    for (a, b) in a.iter_mut().zip(b) {
        let (x, y) = (z.load(a), z.load(b));
        (-sin).fma(y, cos * x).store(a);
        sin.fma(x, cos * y).store(b);
    }
    true
}
