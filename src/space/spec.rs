//! Names of spaces, such as `sphere` or `rotation*euclidean:3@0.5`, and the shapes of their points.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Manifold;

/// One factor of a [`Space`], written `name[:size][@scale]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factor {
    /// The family.
    pub manifold: Manifold,
    /// The length of a vector or the side of a matrix; 0 until [`Space::sized`] has set it.
    pub size: usize,
    /// What its distances are multiplied by, if that was given.
    pub scale: Option<f64>,
}

impl Factor {
    /// The number of coordinates of a point.
    pub fn width(&self) -> usize {
        if self.manifold.is_matrix() { self.size * self.size } else { self.size }
    }

    /// The number of coordinates in the embedding.
    pub fn embedded_width(&self) -> usize {
        self.manifold.formula().embedded_width(self.width())
    }

    /// What its distances are multiplied by.
    pub fn scale(&self) -> f64 {
        self.scale.unwrap_or(1.0)
    }

    /// The factor that the energy score measures distances in, between embedded points.
    pub(crate) fn embedding(&self) -> Self {
        // Hyperbolic distance is of negative type, so it needs no stand-in.
        let manifold = if self.manifold == Manifold::Hyperbolic { self.manifold } else { Manifold::Euclidean };
        Self { manifold, size: self.embedded_width(), scale: self.scale }
    }
}

/// A space, or a product of spaces with their coordinates side by side.
///
/// ```
/// let pose: pattn::Space = "rotation*euclidean@0.5".parse()?;
/// assert_eq!(pose.sized(&[7])?.to_string(), "rotation:4*euclidean:3@0.5");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Space {
    /// At least one.
    pub factors: Vec<Factor>,
}

impl Space {
    /// How many dimensions a point has: 2 for a matrix, and 1 otherwise.
    pub fn point_rank(&self) -> usize {
        1 + usize::from(self.only().is_some_and(Manifold::is_matrix))
    }

    /// The family, unless this is a product.
    pub fn only(&self) -> Option<Manifold> {
        (self.factors.len() == 1).then(|| self.factors[0].manifold)
    }

    /// The number of coordinates of a point.
    pub fn width(&self) -> usize {
        self.factors.iter().map(Factor::width).sum()
    }

    /// The shape of a point.
    pub fn point_shape(&self) -> Vec<i64> {
        if self.point_rank() == 2 { vec![self.factors[0].size as i64; 2] } else { vec![self.width() as i64] }
    }

    /// The shape of any number of points, which is −1.
    pub fn rows_shape(&self) -> Vec<i64> {
        [vec![-1], self.point_shape()].concat()
    }

    /// The shape of an embedded point.
    pub fn embedded_shape(&self) -> Vec<i64> {
        match self.only() {
            Some(Manifold::Rotation) => vec![3, 3],
            Some(manifold) if manifold.is_matrix() => self.point_shape(),
            _ => vec![self.embedding().width() as i64],
        }
    }

    /// Each factor with its coordinates.
    pub fn parts(&self) -> impl Iterator<Item = (&Factor, Range<usize>)> {
        self.factors.iter().scan(0, |start, factor| {
            *start += factor.width();
            Some((factor, *start - factor.width()..*start))
        })
    }

    /// Whether distances are Euclidean in the coordinates that kernels work in, up to each factor's scale.
    pub(crate) fn is_flat(&self) -> bool {
        self.factors.iter().all(|factor| factor.manifold.is_flat())
    }

    /// About how many simple operations it takes to read or measure a point.
    pub(crate) fn cost(&self) -> usize {
        self.factors.iter().map(|f| f.width() * if f.manifold.is_matrix() { 4 * f.size } else { 1 }).sum()
    }

    /// The space of embedded points.
    pub(crate) fn embedding(&self) -> Self {
        Self { factors: self.factors.iter().map(Factor::embedding).collect() }
    }

    /// This space with every size set, for points of shape `point`.
    pub fn sized(&self, point: &[i64]) -> Result<Self> {
        ensure!(self.point_rank() == 1 || point[0] == point[1], "expected square matrices, got shape {point:?}");
        let width = point.iter().product::<i64>() as usize;
        let mut sized = self.clone();
        let (open, left) = (self.factors.iter().filter(|f| f.size == 0).count(), width.saturating_sub(self.width()));
        ensure!(
            open <= 1 || left <= open,
            "expected a size for all but one factor of `{self}`, as in `angles:1*euclidean`"
        );
        for factor in sized.factors.iter_mut().filter(|factor| factor.size == 0) {
            factor.size = if factor.manifold.is_matrix() { (left / open).isqrt() } else { left / open }.max(1);
        }
        ensure!(sized.width() == width, "expected {} coordinates for `{self}`, got {width}", sized.width());
        let too_small = sized.factors.iter().any(|f| f.manifold == Manifold::Sphere && f.size < 2);
        ensure!(!too_small, "expected at least 2 coordinates for `sphere`, got 1; a single angle is `angles`");
        Ok(sized)
    }

    /// Why `point` is not in the space, and the cure.
    pub(crate) fn fault(&self, point: &[f64]) -> String {
        if let Some(bad) = point.iter().find(|x| !x.is_finite()) {
            return format!("expected finite numbers, got {bad}");
        }
        let mut faults = self.parts().filter_map(|(factor, range)| factor.manifold.formula().fault(&point[range]));
        faults.next().unwrap_or_else(|| format!("expected a point of `{self}`, got one too near its edge; use float64"))
    }
}

impl From<Factor> for Space {
    fn from(factor: Factor) -> Self {
        Self { factors: vec![factor] }
    }
}

impl FromStr for Factor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (rest, scale) = text.split_once('@').map_or((text, None), |(rest, scale)| (rest, Some(scale.trim())));
        let (name, size) = rest.split_once(':').map_or((rest, None), |(name, size)| (name, Some(size.trim())));
        let Some(&(_, manifold)) = Manifold::ALL.iter().find(|(known, _)| *known == name.trim()) else {
            bail!("expected one of {} or a product, got `{name}`", Manifold::ALL.map(|(name, _)| name).join(", "));
        };
        let size = size.map(|size| {
            let parsed = size.parse().ok().filter(|size| (1..1 << 24).contains(size));
            parsed.with_context(|| format!("expected a size of at least 1 after `:`, got `{size}`"))
        });
        let scale = scale.map(|scale| {
            let parsed = scale.parse().ok().filter(|scale: &f64| scale.is_finite() && *scale > 0.0);
            parsed.with_context(|| format!("expected a positive scale after `@`, got `{scale}`"))
        });
        let size = match (manifold, size.transpose()?) {
            (Manifold::Rotation, None | Some(4)) => 4,
            (Manifold::Rotation, Some(size)) => bail!("expected size 4 for `rotation`, a quaternion, got {size}"),
            (_, size) => size.unwrap_or(0),
        };
        Ok(Self { manifold, size, scale: scale.transpose()? })
    }
}

impl FromStr for Space {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { factors: text.split('*').map(str::parse).collect::<Result<_>>()? })
    }
}

impl fmt::Display for Space {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (i, factor) in self.factors.iter().enumerate() {
            write!(out, "{}{}", if i == 0 { "" } else { "*" }, factor.manifold.name())?;
            if factor.size > 0 {
                write!(out, ":{}", factor.size)?;
            }
            if let Some(scale) = factor.scale {
                write!(out, "@{scale}")?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Space {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Space> for String {
    fn from(space: Space) -> Self {
        space.to_string()
    }
}
