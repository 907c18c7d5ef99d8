//! Constraint sets: the part K of a space that predictions must lie in.
//!
//! Rounding must not carry a point out of K, so [`Set::project`] stops just short of the boundary.
//! Its float64 results stay in K when printed with 12 or more significant digits.

mod ball;
mod bounds;
mod description;
mod file;
mod list;
mod polytope;
mod region;
mod shape;
mod spread;
mod whole;

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tch::{Device, Kind, Tensor};

use crate::space::formula::total;
use crate::space::{Manifold, Space};
use description::Description;
use shape::{Precision, Shape};
use spread::Spread;

/// The most numbers that one call of [`Set::particles`] generates.
const MAX_GENERATED: usize = 1 << 26;

/// A closed, non-empty subset of a space.
///
/// ```
/// use pattn::set::Set;
///
/// let capped = Set::parse(r#"{"type": "box", "lower": 0, "upper": 0.5}"#, &"simplex:3".parse()?)?;
/// let nearest = capped.project(&tch::Tensor::from_slice(&[1.0, 0.0, 0.0]))?;
/// assert!(nearest.allclose(&tch::Tensor::from_slice(&[0.5, 0.25, 0.25]), 0.0, 1e-9, false));
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Set {
    space: Space,
    description: Arc<Description>,
    shape: Arc<dyn Shape>,
}

impl Set {
    /// All of `space`, whose sizes must be set.
    pub fn whole(space: &Space) -> Result<Self> {
        Self::new(Description::Whole {}, None, space)
    }

    /// A list of allowed points, `[count, *point]`.
    pub fn points(points: &Tensor, space: &Space) -> Result<Self> {
        Self::new(Description::Points {}, Some(points), space)
    }

    fn new(description: Description, numbers: Option<&Tensor>, space: &Space) -> Result<Self> {
        let space = description.size(numbers, space)?;
        let shape = description.build(numbers, &space)?;
        Ok(Self { space, description: Arc::new(description), shape })
    }

    /// The same set as a part of another space: with other scales, or `simplex` for `euclidean`.
    pub fn with_space(&self, space: &Space) -> Result<Self> {
        let kinds = |space: &Space| space.factors.iter().map(|f| (f.manifold, f.size)).collect::<Vec<_>>();
        if kinds(space) == kinds(&self.space) {
            return Ok(Self { space: space.clone(), ..self.clone() });
        }
        Self::new(Description::clone(&self.description), self.shape.numbers(&self.space).as_ref(), space)
    }

    /// The space, with every size set.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Whether this is all of its space.
    pub fn is_whole(&self) -> bool {
        matches!(*self.description, Description::Whole {})
    }

    /// Whether the mean and the median of points of the set always lie in it.
    pub fn is_convex(&self) -> bool {
        !matches!(*self.description, Description::Points {} | Description::Region { .. })
    }

    /// Whether particles can be spread evenly over it.
    pub fn is_bounded(&self) -> bool {
        let compact =
            |manifold| matches!(manifold, Manifold::Simplex | Manifold::Sphere | Manifold::Angles | Manifold::Rotation);
        !self.is_whole() || self.space.factors.iter().all(|factor| compact(factor.manifold))
    }

    /// The number of distinct points, if this is a list.
    pub fn size(&self) -> Option<usize> {
        self.shape.size()
    }

    /// `count` evenly spread points of the set in random order, in float64. A shorter list gives all it has.
    pub fn particles(&self, count: usize, seed: u64) -> Result<Tensor> {
        self.generate(count.min(self.size().unwrap_or(count)), seed, true).context("particles")
    }

    /// `count` random points, uniform on the set, in float64. In a polytope they are steps of a random walk.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Tensor> {
        self.generate(count, seed, false).context("sample")
    }

    fn generate(&self, count: usize, seed: u64, even: bool) -> Result<Tensor> {
        ensure!(self.is_bounded(), "expected a bounded set, got {self}; use a box, a ball or a list");
        let most = MAX_GENERATED / self.space.width();
        ensure!((1..=most).contains(&count), "`count` expected 1 to {most}, got {count}");
        let mut spread = Spread { random: StdRng::seed_from_u64(seed), even };
        let particles = self.shape.particles(&self.space, count, &mut spread)?;
        let mut order: Vec<i64> = (0..count as i64).collect();
        order.shuffle(&mut spread.random);
        let particles = particles.index_select(0, &Tensor::from_slice(&order));
        let particles = particles.view(self.space.rows_shape().as_slice());
        if self.size().is_some() { Ok(particles) } else { self.project(&particles) }
    }

    /// How far each of `points` `[..., *point]` is from the set, in float64; infinite if it is not finite.
    pub fn distance(&self, points: &Tensor) -> Result<Tensor> {
        let rows = Rows::new(points, &self.space).context("distance")?;
        let (distance, _) = self.measure(&rows.values)?;
        Ok(rows.per_point(&distance.masked_fill(&rows.missing, f64::INFINITY)))
    }

    /// Whether each of `points` is in the set, up to the rounding of its dtype.
    pub fn contains(&self, points: &Tensor) -> Result<Tensor> {
        let rows = Rows::new(points, &self.space).context("contains")?;
        let (distance, nearest) = self.measure(&rows.values)?;
        let (rounding, largest) = (4.0 * rows.precision.rounding(), |x: &Tensor| x.abs().amax(-1, false));
        let mut inside = largest(&(&nearest - &rows.values)).le_tensor(&(largest(&nearest) * rounding));
        // One angle or rotation has several sets of coordinates.
        if self.space.factors.iter().any(|f| matches!(f.manifold, Manifold::Angles | Manifold::Rotation)) {
            let least_scale = self.space.factors.iter().map(|factor| factor.scale()).fold(f64::INFINITY, f64::min);
            inside = inside.logical_or(&distance.le(4.0 * rounding * least_scale));
        }
        Ok(rows.per_point(&inside.masked_fill(&rows.missing, 0)))
    }

    /// The point of the set nearest to each of `points`, far enough inside that rounding leaves it there.
    /// Float32 stays float32. A point that is not finite gives NaN.
    pub fn project(&self, points: &Tensor) -> Result<Tensor> {
        let rows = Rows::new(points, &self.space).context("project")?;
        let nearest = self.shape.nearest(&self.space, &self.entered(&rows.values), rows.precision)?;
        let kind = if rows.precision == Precision::Single { Kind::Float } else { Kind::Double };
        let nearest = nearest.masked_fill(&rows.missing.unsqueeze(-1), f64::NAN);
        Ok(nearest.reshape(points.size()).to_kind(kind).to_device(rows.device))
    }

    /// [`Set::project`] for points that are nearly in the set, whose gradient passes through.
    pub(crate) fn project_through(&self, points: &Tensor) -> Result<Tensor> {
        let nearest = self.project(points)?;
        Ok(if points.requires_grad() { nearest + (points - points.detach()) } else { nearest })
    }

    /// Lists and regions can only measure from points of their space.
    fn entered(&self, rows: &Tensor) -> Tensor {
        if self.is_convex() { rows.shallow_clone() } else { whole::enter(&self.space, rows, Precision::Double) }
    }

    /// The distance of each row, and the point that it is measured to.
    fn measure(&self, rows: &Tensor) -> Result<(Tensor, Tensor)> {
        let entered = self.entered(rows);
        let nearest = self.shape.nearest(&self.space, &entered, Precision::Exact)?;
        let squared = if self.is_whole() {
            total(&(rows - &nearest).square())
        } else if self.is_convex() {
            self.space.squared(rows, &nearest)
        } else {
            let along = self.space.squared(&self.space.read(&entered).0, &self.space.read(&nearest).0);
            along.masked_fill(&entered.eq_tensor(&nearest).all_dim(-1, false), 0.0) + total(&(rows - entered).square())
        };
        Ok((squared.sqrt(), nearest))
    }
}

impl fmt::Display for Set {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        match (&*self.description, self.size().unwrap_or(0)) {
            (Description::Whole {}, _) => write!(out, "all of `{}`", self.space),
            (Description::Box { .. }, _) => write!(out, "a box"),
            (Description::Ball { .. }, _) => write!(out, "a ball"),
            (Description::Polytope(_), _) => write!(out, "a polytope"),
            (Description::Points {}, count) => write!(out, "a list of {count} point{}", plural(count)),
            (Description::Region { rings }, _) => {
                write!(out, "a region of {} polygon{}", rings.len(), plural(rings.len()))
            }
        }
    }
}

impl fmt::Debug for Set {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Set({self}, in `{}`)", self.space)
    }
}

/// The caller's points as float64 rows on the CPU.
struct Rows {
    /// With zeros in place of the points that are `missing`.
    values: Tensor,
    missing: Tensor,
    leading: Vec<i64>,
    precision: Precision,
    device: Device,
}

impl Rows {
    fn new(points: &Tensor, space: &Space) -> Result<Self> {
        let (shape, point) = (points.size(), space.point_shape());
        let leading = shape.strip_suffix(&point[..]);
        let leading =
            leading.with_context(|| format!("`points` expected a shape that ends in {point:?}, got {shape:?}"))?;
        let single = matches!(points.kind(), Kind::Float | Kind::Half | Kind::BFloat16);
        let values = points.detach().f_to_device(Device::Cpu)?.f_to_kind(Kind::Double)?;
        let values = values.reshape([-1, space.width() as i64]);
        let missing = values.isfinite().all_dim(-1, false).logical_not();
        Ok(Self {
            values: values.masked_fill(&missing.unsqueeze(-1), 0.0),
            missing,
            leading: leading.to_vec(),
            precision: if single { Precision::Single } else { Precision::Double },
            device: points.device(),
        })
    }

    fn per_point(&self, values: &Tensor) -> Tensor {
        values.reshape(&self.leading).to_device(self.device)
    }
}
