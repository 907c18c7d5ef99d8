//! Euclidean coordinates of about unit size for the points of a space.
//!
//! Training works in these. The energy score is the same in them up to a factor, they cost nothing to
//! prepare in each step, and they keep their digits in float32 however far the data are from the origin.

use std::ops::Range;

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::{Factor, Manifold, Space};

pub struct Chart {
    space: Space,
    centre: Tensor,
    /// The mean distance of the embedded targets from their centre.
    pub spread: f64,
    /// For each coordinate, the size that [`Chart::whiten`] divides by.
    sizes: Tensor,
}

/// The embedding of `points [n, *point]`, with each factor scaled.
fn embed(space: &Space, points: &Tensor) -> Tensor {
    let (embedded, mut start) = (space.embed_given(&points.to_kind(Kind::Double)), 0);
    for factor in &space.factors {
        let mut own = embedded.narrow(1, start, factor.embedded_width() as i64);
        start += factor.embedded_width() as i64;
        if factor.manifold == Manifold::Hyperbolic {
            // The tangent space at the origin gives the edge of the ball the room that it has in the space.
            let radius = lengths(&own).clamp(1e-12, 1.0 - 1e-15).unsqueeze(1);
            own *= radius.atanh() * 2.0 / radius;
        }
    }
    embedded * space.embedded_scales()
}

/// The length of each row.
pub fn lengths(rows: &Tensor) -> Tensor {
    rows.linalg_norm(2.0, -1, false, None)
}

impl Chart {
    /// The chart in which `points` are centred and of unit size.
    pub fn new(space: &Space, points: &Tensor) -> Self {
        let embedded = embed(space, points);
        let centre = embedded.mean_dim(0, false, None);
        let spread = lengths(&(&embedded - &centre)).mean(None).double_value(&[]);
        // A spread at the level of rounding means that all targets are the same.
        let spread = if spread > 1e-13 * lengths(&centre).double_value(&[]) { spread } else { 1.0 };
        let mut variances = ((embedded - &centre) / spread).square().mean_dim(0, false, None);
        let mut start = 0;
        for factor in &space.factors {
            let mut own = variances.narrow(0, start, factor.embedded_width() as i64);
            start += factor.embedded_width() as i64;
            // Only plain numbers may each have a unit of their own.
            if factor.manifold != Manifold::Euclidean {
                own.copy_(&own.mean(None));
            }
        }
        let sizes = variances.sqrt_().clamp_min(1e-3).to_kind(Kind::Float);
        Self { space: space.clone(), centre, spread, sizes }
    }

    /// `[n, coordinates]` in float32.
    pub fn coordinates(&self, points: &Tensor) -> Tensor {
        let piece = |points: &Tensor| ((embed(&self.space, points) - &self.centre) / self.spread).to_kind(Kind::Float);
        Tensor::cat(&points.split(1 << 16, 0).iter().map(piece).collect::<Vec<_>>(), 0)
    }

    /// The factors and offsets that turn coordinates back into the unscaled embedding, unless a factor is hyperbolic.
    pub fn frame(&self) -> Option<[Tensor; 2]> {
        let scales = self.space.embedded_scales();
        self.space.embedding().is_flat().then(|| [scales.reciprocal() * self.spread, &self.centre / scales])
    }

    /// Coordinates as a network's inputs: each of unit variance, with its tails drawn in.
    pub fn whiten(&self, coordinates: &Tensor) -> Tensor {
        (coordinates / &self.sizes / 3.0).asinh() * 3.0
    }
}

/// The unscaled distances between two sets of a product's points, in the `factor` that has these `coordinates`.
pub fn factor_distances(factor: &Factor, coordinates: &Range<usize>, points: [&Tensor; 2]) -> Result<Tensor> {
    let alone = Space::from(Factor { scale: None, ..*factor });
    let [a, b] =
        points.map(|all| all.narrow(1, coordinates.start as i64, coordinates.len() as i64).reshape(alone.rows_shape()));
    crate::distance(&a, &b, &alone.to_string())
}

/// For each factor of a product, the scale that was given, or the one that puts two of `points`, which are
/// shuffled, a distance of 1 apart on average.
pub fn factor_scales(space: &Space, points: &Tensor) -> Result<Vec<f64>> {
    let scale = |(factor, range): (&Factor, Range<usize>)| {
        let apart = factor_distances(factor, &range, [points, &points.roll(1, 0)])?.mean(None).double_value(&[]);
        let chosen = if apart > 1e-300 { format!("{:.2e}", 1.0 / apart).parse()? } else { 1.0 };
        Ok(factor.scale.unwrap_or(chosen))
    };
    space.parts().map(scale).collect()
}
