//! Rotations as unit quaternions (w, x, y, z). The distance is the angle turned.

use tch::Tensor;

use super::formula::{Formula, inner};
use super::geometry::Points;
use super::sphere::{Round, Sphere};
use crate::kernel::simd::Lanes;

pub struct Rotation;

/// Entry `e` of the matrix, by rows, is `δ + 2 Σ sign · q[i] · q[j]` over the two `(sign, i, j)` here.
const MATRIX: [[(f64, usize, usize); 2]; 9] = [
    [(-1.0, 2, 2), (-1.0, 3, 3)],
    [(1.0, 1, 2), (-1.0, 0, 3)],
    [(1.0, 1, 3), (1.0, 0, 2)],
    [(1.0, 1, 2), (1.0, 0, 3)],
    [(-1.0, 1, 1), (-1.0, 3, 3)],
    [(1.0, 2, 3), (-1.0, 0, 1)],
    [(1.0, 1, 3), (-1.0, 0, 2)],
    [(1.0, 2, 3), (1.0, 0, 1)],
    [(-1.0, 1, 1), (-1.0, 2, 2)],
];

fn identity(entry: usize) -> f64 {
    f64::from(entry.is_multiple_of(4))
}

/// The matrix, by rows, of the unit quaternion `q`.
pub fn rotation_matrix(q: &[f64]) -> [f64; 9] {
    std::array::from_fn(|entry| {
        MATRIX[entry].iter().fold(identity(entry), |sum, &(sign, i, j)| sum + 2.0 * sign * q[i] * q[j])
    })
}

/// `⟨m, the matrix of q⟩ + 1` as a quadratic form in `q`. For a rotation `m` it is `4 q qᵀ`.
fn form(m: &[f64]) -> [[f64; 4]; 4] {
    let mut form = [[0.0; 4]; 4];
    (0..4).for_each(|i| form[i][i] = 1.0 + m[0] + m[4] + m[8]);
    for (terms, m) in MATRIX.iter().zip(m) {
        for &(sign, i, j) in terms {
            form[i][j] += sign * m;
            form[j][i] += sign * m;
        }
    }
    form
}

/// A multiple of the quaternion of the rotation matrix `m`, and never a short one.
pub fn rotation_direction(m: &[f64]) -> [f64; 4] {
    // The row with the largest diagonal entry loses least to rounding.
    let rows = form(m);
    rows[(1..4).fold(0, |best, i| if rows[i][i] > rows[best][best] { i } else { best })]
}

impl Round for Rotation {
    const PROJECTIVE: bool = true;

    #[inline(always)]
    fn size(&self) -> usize {
        4
    }

    #[inline(always)]
    fn embed_unit<V: Lanes>(z: V, q: &Points<V>, out: &mut Points<V>) {
        for (entry, terms) in MATRIX.iter().enumerate() {
            let mut sum = z.splat(identity(entry));
            for &(sign, i, j) in terms {
                sum = (z.load(&q[i]) * (2.0 * sign)).fma(z.load(&q[j]), sum);
            }
            sum.store(&mut out[entry]);
        }
    }

    #[inline(always)]
    fn embed_unit_back<V: Lanes>(z: V, q: &Points<V>, slope: &Points<V>, out: &mut Points<V>) {
        for out in out.iter_mut() {
            z.store(out);
        }
        for (terms, slope) in MATRIX.iter().zip(slope) {
            for &(sign, i, j) in terms {
                let slope = z.load(slope) * (2.0 * sign);
                (slope * z.load(&q[j])).add_to(&mut out[i]);
                (slope * z.load(&q[i])).add_to(&mut out[j]);
            }
        }
    }
}

const SPHERE: Sphere<0> = Sphere(4);

/// `y` or `−y`, whichever `alignment` is not negative for.
fn turned(y: &Tensor, alignment: &Tensor) -> Tensor {
    y.where_self(&alignment.ge(0.0), &-y)
}

impl Formula for Rotation {
    fn dimension(&self, _: usize) -> usize {
        3
    }

    fn enter(&self, x: &Tensor, rounding: f64) -> Tensor {
        SPHERE.enter(x, rounding)
    }

    fn embedded_width(&self, _: usize) -> usize {
        9
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        SPHERE.fault(point)
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        SPHERE.violation(x)
    }

    fn read(&self, x: &Tensor) -> Tensor {
        SPHERE.read(x)
    }

    fn write(&self, x: &Tensor) -> Tensor {
        turned(x, &x.narrow(-1, 0, 1))
    }

    fn embed(&self, x: &Tensor) -> Tensor {
        let q = x.unbind(-1);
        let term = |(sign, i, j): (f64, usize, usize)| &q[i] * &q[j] * (2.0 * sign);
        let entries = MATRIX.iter().enumerate().map(|(entry, &[a, b])| term(a) + term(b) + identity(entry));
        Tensor::stack(&entries.collect::<Vec<_>>(), -1)
    }

    /// The top eigenvector of the [`form`] comes by repeated squaring.
    fn unembed(&self, embedded: &Tensor) -> Tensor {
        // The form is affine in the matrix, so those of 0 and of each single entry give all others.
        let forms: [_; 10] =
            std::array::from_fn(|k| form(&std::array::from_fn::<_, 9, _>(|entry| f64::from(entry == k))));
        let forms = Tensor::from_slice(forms.as_flattened().as_flattened()).view([10, 16]);
        let forms = forms.to_kind(embedded.kind()).to_device(embedded.device());
        let mut form = (embedded.matmul(&(forms.narrow(0, 0, 9) - forms.get(9))) + forms.get(9)).unflatten(-1, [4, 4]);
        for _ in 0..4 {
            form = form.matmul(&form);
        }
        let column = form.diagonal(0, -2, -1).argmax(-1, true).unsqueeze(-1);
        Formula::write(self, &SPHERE.unembed(&form.take_along_dim(&column, -1).squeeze_dim(-1)))
    }

    fn squared(&self, x: &Tensor, y: &Tensor) -> Tensor {
        SPHERE.squared(x, &turned(y, &inner(x, y))) * 4.0
    }

    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        SPHERE.log(x, &turned(y, &inner(x, y))) * 2.0
    }

    fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        SPHERE.advance(x, &(v / 2.0))
    }
}
