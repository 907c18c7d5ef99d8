//! Sets as JSON describes them, checked and turned into shapes.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::ball::Ball;
use super::bounds::Bounds;
use super::list::List;
use super::polytope::{self, Constraint, Polytope};
use super::region::Region;
use super::shape::Shape;
use super::whole::Whole;
use crate::space::{Manifold, Space};

/// A set, less the tensor that holds the points of a list or the vertices of a region.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub enum Description {
    Whole {},
    Box {
        #[serde(default)]
        lower: Limit,
        #[serde(default)]
        upper: Limit,
    },
    Ball {
        #[serde(alias = "centre")]
        center: Vec<f64>,
        radius: f64,
    },
    Polytope(Linear),
    Points {},
    Region {
        /// For each polygon, the number of vertices in each of its rings.
        rings: Vec<Vec<usize>>,
    },
}

/// `{y : Ay ≤ b, Cy = d, lower ≤ y ≤ upper}`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Linear {
    #[serde(rename = "A")]
    a: Vec<Vec<f64>>,
    b: Vec<f64>,
    #[serde(rename = "C")]
    c: Vec<Vec<f64>>,
    d: Vec<f64>,
    lower: Limit,
    upper: Limit,
}

/// A bound on every coordinate, or on each; `null` is no bound.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "`lower` and `upper` expected a number or a list of numbers")]
pub enum Limit {
    Every(Option<f64>),
    Each(Vec<Option<f64>>),
}

impl Default for Limit {
    fn default() -> Self {
        Self::Every(None)
    }
}

impl Limit {
    fn width(&self) -> Option<usize> {
        if let Self::Each(limits) = self { Some(limits.len()) } else { None }
    }

    fn values(&self, name: &str, width: usize, absent: f64) -> Result<Vec<f64>> {
        let limits = match self {
            Self::Every(limit) => &vec![*limit; width],
            Self::Each(limits) => limits,
        };
        ensure!(limits.len() == width, "`{name}` expected {width} numbers, got {}", limits.len());
        Ok(limits.iter().map(|limit| limit.unwrap_or(absent)).collect())
    }
}

fn bounds(lower: &Limit, upper: &Limit, width: usize) -> Result<Bounds> {
    Bounds::new(lower.values("lower", width, f64::NEG_INFINITY)?, upper.values("upper", width, f64::INFINITY)?)
}

fn constraints([left, right]: [&str; 2], rows: &[Vec<f64>], limits: &[f64], width: usize) -> Result<Vec<Constraint>> {
    let (count, most) = (rows.len(), polytope::MAX_ROWS);
    ensure!(count <= most, "`{left}` expected at most {most} rows, got {count}");
    ensure!(limits.len() == count, "`{right}` expected {count} numbers, one per row of `{left}`, got {}", limits.len());
    let each = rows.iter().zip(limits).enumerate().map(|(i, (row, &limit))| {
        ensure!(row.len() == width, "`{left}[{i}]` expected {width} numbers, got {}", row.len());
        Ok(Constraint { row: row.clone().into(), limit })
    });
    each.collect()
}

impl Linear {
    fn build(&self, space: &Space) -> Result<Polytope> {
        let (width, most) = (space.width(), polytope::MAX_WIDTH);
        ensure!(width <= most, "expected at most {most} coordinates for a polytope, got {width}");
        let mut equalities = constraints(["C", "d"], &self.c, &self.d, width)?;
        let mut bounds = bounds(&self.lower, &self.upper, width)?;
        if space.only() == Some(Manifold::Simplex) {
            equalities.push(Constraint { row: vec![1.0; width].into(), limit: 1.0 });
            bounds.0.iter_mut().for_each(|[lower, _]| *lower = lower.max(0.0));
        }
        Polytope::new(constraints(["A", "b"], &self.a, &self.b, width)?, equalities, bounds)
    }
}

impl Description {
    /// `space` with its sizes set, from this set where it leaves them open.
    pub fn size(&self, numbers: Option<&Tensor>, space: &Space) -> Result<Space> {
        let allowed = match self {
            Self::Box { .. } | Self::Polytope(_) => &[Manifold::Euclidean, Manifold::Simplex][..],
            Self::Ball { .. } => &[Manifold::Euclidean],
            Self::Region { .. } => &[Manifold::Sphere, Manifold::Euclidean],
            Self::Whole {} | Self::Points {} => &[],
        };
        if !allowed.is_empty() && !space.only().is_some_and(|manifold| allowed.contains(&manifold)) {
            let names: Vec<_> = allowed.iter().map(|manifold| format!("`{}`", manifold.name())).collect();
            bail!("expected the space {} for this kind of set, got `{space}`; list its points", names.join(" or "));
        }
        let width = match self {
            Self::Whole {} => None,
            Self::Box { lower, upper } => lower.width().or(upper.width()),
            Self::Ball { center, .. } => Some(center.len()),
            Self::Polytope(Linear { a, c, lower, upper, .. }) => {
                a.first().or(c.first()).map(Vec::len).or(lower.width()).or(upper.width())
            }
            Self::Region { .. } => Some(if space.only() == Some(Manifold::Sphere) { 3 } else { 2 }),
            Self::Points {} => {
                let shape = numbers.context("expected the points of the list; keep them in a CSV file")?.size();
                let expected = if space.point_rank() == 2 { "[count, k, k]" } else { "[count, width]" };
                ensure!(shape.len() == 1 + space.point_rank(), "`points` expected shape {expected}, got {shape:?}");
                return space.sized(&shape[1..]).context("`points`");
            }
        };
        let Some(width) = width else {
            let sized = space.factors.iter().all(|factor| factor.size > 0);
            ensure!(sized, "expected a space with its size, as in `sphere:3`, got `{space}`");
            return space.sized(&space.point_shape());
        };
        space.sized(&[width as i64]).context("the set does not fit the space")
    }

    /// The shape in `space`, which came from [`Description::size`].
    pub fn build(&self, numbers: Option<&Tensor>, space: &Space) -> Result<Arc<dyn Shape>> {
        let numbers = || numbers.context("expected the vertices of the region; write it as GeoJSON");
        Ok(match self {
            Self::Whole {} => Arc::new(Whole),
            Self::Box { lower, upper } if space.only() == Some(Manifold::Simplex) => {
                Arc::new(Linear { lower: lower.clone(), upper: upper.clone(), ..Linear::default() }.build(space)?)
            }
            Self::Box { lower, upper } => Arc::new(bounds(lower, upper, space.width())?.closed()?),
            Self::Ball { center, radius } => Arc::new(Ball::new(center.clone(), *radius)?),
            Self::Polytope(linear) => Arc::new(linear.build(space)?),
            Self::Points {} => Arc::new(List::new(numbers()?, space)?),
            Self::Region { rings } => Arc::new(Region::new(rings, numbers()?, space.only() == Some(Manifold::Sphere))?),
        })
    }
}
