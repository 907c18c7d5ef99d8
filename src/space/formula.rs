//! A geometry in libtorch operations, which run on any device and which autograd can follow.

use tch::Tensor;

use super::{ROUNDING, Space};

/// The counterpart of `Geometry` on tensors whose last dimension is a point. Arguments broadcast.
/// The provided methods are those of Euclidean space.
pub trait Formula: Sync {
    /// Coordinates in the embedding, for a point with `width`.
    fn embedded_width(&self, width: usize) -> usize {
        width
    }

    /// In how many directions a point of this `size` can move.
    fn dimension(&self, size: usize) -> usize {
        size
    }

    /// The points nearest to the float64 rows `x` that stay in the space under this relative `rounding`.
    /// Those that already do are left as they are.
    fn enter(&self, x: &Tensor, _rounding: f64) -> Tensor {
        x.shallow_clone()
    }

    /// Why a finite `point` is not in the space, and the cure.
    fn fault(&self, _point: &[f64]) -> Option<String> {
        None
    }

    /// How far finite points are from the space: 0 inside, and above `ROUNDING` where `read` must refuse them.
    fn violation(&self, x: &Tensor) -> Tensor {
        x.select(-1, 0).zeros_like()
    }

    /// Any one point, shaped like the last dimension of `like`.
    fn origin(&self, like: &Tensor) -> Tensor {
        Tensor::eye_m(1, last_size(like), (like.kind(), like.device())).squeeze_dim(0)
    }

    /// Working coordinates.
    fn read(&self, x: &Tensor) -> Tensor {
        x.shallow_clone()
    }

    /// The user's coordinates.
    fn write(&self, x: &Tensor) -> Tensor {
        x.shallow_clone()
    }

    /// The embedding.
    fn embed(&self, x: &Tensor) -> Tensor {
        x.shallow_clone()
    }

    /// The user's coordinates of the point whose embedding is near `embedded`. It may yet have to be projected.
    fn unembed(&self, embedded: &Tensor) -> Tensor {
        embedded.shallow_clone()
    }

    /// The squared distance.
    fn squared(&self, x: &Tensor, y: &Tensor) -> Tensor {
        total(&self.log(x, y).square())
    }

    /// The tangent vector at `x` that leads to `y`.
    fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        y - x
    }

    /// Moves `x` along `v`, following the geodesic to second order at least.
    fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        x + v
    }
}

/// The size of the last dimension.
pub fn last_size(x: &Tensor) -> i64 {
    x.size()[x.dim() - 1]
}

/// The sum over the last dimension.
pub fn total(x: &Tensor) -> Tensor {
    x.sum_dim_intlist(-1, false, None)
}

/// `⟨a, b⟩`, keeping the last dimension.
pub fn inner(a: &Tensor, b: &Tensor) -> Tensor {
    (a * b).sum_dim_intlist(-1, true, None)
}

/// `f(x)` where `x` is positive and `otherwise` elsewhere, with no NaN in the gradient.
pub fn where_positive(x: &Tensor, otherwise: f64, f: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    let outside = x.le(0.0);
    f(&x.masked_fill(&outside, 1.0)).masked_fill(&outside, otherwise)
}

/// Whether `x` is 1, but for the rounding of float64.
pub fn is_one(x: &Tensor) -> Tensor {
    (x - 1.0).abs().le(4.0 * f64::EPSILON)
}

/// The square root, with gradient 0 at 0.
pub fn root(x: &Tensor) -> Tensor {
    where_positive(x, 0.0, Tensor::sqrt)
}

impl Space {
    /// In how many directions a point can move, or 1 if in none.
    pub(crate) fn dimension(&self) -> usize {
        self.factors.iter().map(|factor| factor.manifold.formula().dimension(factor.size)).sum::<usize>().max(1)
    }

    /// Applies `f` to each factor's coordinates of `inputs`.
    fn map<const N: usize>(
        &self,
        inputs: [&Tensor; N],
        f: impl Fn(&dyn Formula, [Tensor; N]) -> Tensor,
    ) -> Vec<Tensor> {
        let own = |range: &std::ops::Range<usize>| inputs.map(|x| x.narrow(-1, range.start as i64, range.len() as i64));
        self.parts().map(|(factor, range)| f(factor.manifold.formula(), own(&range))).collect()
    }

    /// How far each of the points `[..., width]` is from the space; infinite if it is not finite.
    pub(crate) fn violation(&self, x: &Tensor) -> Tensor {
        let finite = x.detach().nan_to_num(0.0, 0.0, 0.0);
        let worst = Tensor::stack(&self.map([&finite], |formula, [x]| formula.violation(&x)), -1).amax(-1, false);
        worst.masked_fill(&x.isfinite().all_dim(-1, false).logical_not(), f64::INFINITY)
    }

    /// Working coordinates, and which points were not in the space. Those are replaced by a point that is.
    pub(crate) fn read(&self, x: &Tensor) -> (Tensor, Tensor) {
        let bad = self.violation(x).gt(ROUNDING);
        let read = self.map([x], |formula, [x]| formula.read(&formula.origin(&x).where_self(&bad.unsqueeze(-1), &x)));
        (Tensor::cat(&read, -1), bad)
    }

    /// The user's coordinates of working points.
    pub(crate) fn write(&self, x: &Tensor) -> Tensor {
        Tensor::cat(&self.map([x], |formula, [x]| formula.write(&x)), -1)
    }

    /// The embedding of working points, unscaled.
    pub(crate) fn embed(&self, x: &Tensor) -> Tensor {
        Tensor::cat(&self.map([x], |formula, [x]| formula.embed(&x)), -1)
    }

    /// The embedding of the user's points `[n, *point]`, unscaled.
    pub(crate) fn embed_given(&self, points: &Tensor) -> Tensor {
        self.embed(&self.read(&points.flatten(1, -1)).0)
    }

    /// Each factor's scale, for each of its coordinates in the embedding.
    pub(crate) fn embedded_scales(&self) -> Tensor {
        let scales = self.factors.iter().flat_map(|factor| vec![factor.scale(); factor.embedded_width()]);
        Tensor::from_slice(&scales.collect::<Vec<_>>())
    }

    /// The user's coordinates of the points near `embedded`, which is unscaled.
    pub(crate) fn unembed(&self, embedded: &Tensor) -> Tensor {
        let widths: Vec<i64> = self.factors.iter().map(|factor| factor.embedded_width() as i64).collect();
        let parts = embedded.split_with_sizes(widths, -1).into_iter().zip(&self.factors);
        Tensor::cat(&parts.map(|(own, factor)| factor.manifold.formula().unembed(&own)).collect::<Vec<_>>(), -1)
    }

    /// The squared distance between working points.
    pub(crate) fn squared(&self, x: &Tensor, y: &Tensor) -> Tensor {
        let squares = self.map([x, y], |formula, [x, y]| formula.squared(&x, &y));
        let scaled = squares.into_iter().zip(&self.factors).map(|(square, factor)| square * factor.scale().powi(2));
        scaled.reduce(|sum, term| sum + term).expect("a space has a factor")
    }

    /// Each factor's unscaled logarithm.
    pub(crate) fn log(&self, x: &Tensor, y: &Tensor) -> Tensor {
        Tensor::cat(&self.map([x, y], |formula, [x, y]| formula.log(&x, &y)), -1)
    }

    /// Moves working points along unscaled tangent vectors.
    pub(crate) fn advance(&self, x: &Tensor, v: &Tensor) -> Tensor {
        Tensor::cat(&self.map([x, v], |formula, [x, v]| formula.advance(&x, &v)), -1)
    }
}
