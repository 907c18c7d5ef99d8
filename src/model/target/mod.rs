//! Between targets as users keep them ("values") and points of a [`Space`].

mod form;
mod infer;
mod unit;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use crate::space::{Factor, Manifold, ROUNDING, Space};
pub use form::Form;
pub use unit::Unit;

/// The columns that a model predicts, and how they stand for a point.
///
/// ```
/// use pattn::model::{Target, Unit};
/// let places = tch::Tensor::from_slice2(&[[0.0, 90.0], [53.5, -16.5]]);
/// let target = Target::infer(&"sphere".parse()?, Some(Unit::Deg), &["lat".into(), "lon".into()], &places)?;
/// let points = target.to_points(&places)?;
/// assert_eq!(points.double_value(&[0, 1]), 1.0);
/// assert_eq!(target.to_values(&points), places);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Target {
    space: Space,
    columns: Vec<String>,
    unit: Option<Unit>,
    forms: Vec<Form>,
}

/// One factor of a [`Target`].
pub struct Part<'a> {
    /// Its space.
    pub factor: &'a Factor,
    /// How it is written.
    pub form: &'a Form,
    /// Its places among the user's columns.
    pub columns: Range<usize>,
    /// Its places among a point's coordinates.
    pub coordinates: Range<usize>,
}

/// A row that is no point of the space.
#[derive(Debug)]
pub struct BadRow {
    /// Counted from 0.
    pub row: usize,
    /// The cause and the cure.
    pub reason: String,
}

impl Target {
    /// The space, with every size set.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// Sets what each factor's distances are multiplied by.
    pub(super) fn set_scales(&mut self, scales: &[f64]) {
        self.space.factors.iter_mut().zip(scales).for_each(|(factor, &scale)| factor.scale = Some(scale));
    }

    /// The names of the user's columns.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The unit of angles, if one was given.
    pub fn unit(&self) -> Option<Unit> {
        self.unit
    }

    /// The factors, in order.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.space.parts().zip(&self.forms).scan(0, |end, ((factor, coordinates), form)| {
            let start = std::mem::replace(end, *end + form.columns(factor));
            Some(Part { factor, form, columns: start..*end, coordinates })
        })
    }

    /// How the columns are read, in words.
    pub fn describe(&self) -> String {
        let describe = |part: Part| {
            format!(
                "{} as {}",
                self.columns[part.columns].join(", "),
                part.form.describe(part.factor, self.angle_unit())
            )
        };
        self.parts().map(describe).collect::<Vec<_>>().join("; ")
    }

    /// What turns a distance between points into the user's unit.
    pub fn distance_scale(&self) -> f64 {
        self.common_unit().0
    }

    /// That unit: `deg`, `rad`, `%` or nothing.
    pub fn distance_unit(&self) -> &'static str {
        self.common_unit().1
    }

    /// The scale and the unit of distances within one factor.
    pub fn unit_of(&self, part: &Part) -> (f64, &'static str) {
        match (part.factor.manifold.convexity_radius().is_some(), self.angle_unit()) {
            (true, Unit::Deg) => (Unit::Deg.per_radian(), "deg"),
            (true, Unit::Rad) => (1.0, "rad"),
            _ if *part.form == Form::Percent => (100.0, "%"),
            _ => (1.0, ""),
        }
    }

    /// The points `[n, *point]` that `values [n, columns]` stand for, in float64, with rounding repaired.
    /// The error for a row that stands for none is a [`BadRow`].
    pub fn to_points(&self, values: &Tensor) -> Result<Tensor> {
        let (rows, width) = (numbers(values, self.columns.len())?, self.space.width());
        let mut points = vec![0.0; rows.len() / self.columns.len() * width];
        for (row, (values, point)) in rows.chunks(self.columns.len()).zip(points.chunks_mut(width)).enumerate() {
            self.decode(values, point).map_err(|error| BadRow { row, reason: error.to_string() })?;
            self.repair(point);
        }
        let flat = Tensor::from_slice(&points).view([-1, width as i64]);
        let outside = self.space.violation(&flat).gt(ROUNDING).nonzero();
        if outside.numel() > 0 {
            let row = outside.int64_value(&[0, 0]) as usize;
            return Err(BadRow { row, reason: self.fault(&points[row * width..][..width]) }.into());
        }
        Ok(flat.reshape([&flat.size()[..1], &self.space.point_shape()].concat()))
    }

    /// `points [..., *point]` as the user keeps them: `[..., columns]`, in float64.
    pub fn to_values(&self, points: &Tensor) -> Tensor {
        let (width, count) = (self.space.width(), self.columns.len());
        let mut rows = flatten(points);
        let mut values = vec![0.0; rows.len() / width * count];
        for (point, values) in rows.chunks_mut(width).zip(values.chunks_mut(count)) {
            self.repair(point);
            for part in self.parts() {
                part.form.encode(part.factor, self.angle_unit(), &point[part.coordinates], &mut values[part.columns]);
            }
        }
        let batch = &points.size()[..points.dim() - self.space.point_rank()];
        Tensor::from_slice(&values).reshape([batch, &[count as i64]].concat())
    }

    /// How far each of `values [..., columns]` is from the space, with nothing repaired.
    pub fn violation(&self, values: &Tensor) -> Tensor {
        let (rows, width) = (flatten(values), self.space.width());
        let mut points = vec![0.0; rows.len() / self.columns.len() * width];
        let gaps = rows.chunks(self.columns.len()).zip(points.chunks_mut(width)).map(|(values, point)| {
            if self.decode(values, point).is_err() {
                return f64::INFINITY;
            }
            let matrices = self.parts().filter(|part| *part.form == Form::Matrix);
            matrices.map(|part| form::matrix_gap(&values[part.columns], &point[part.coordinates])).fold(0.0, f64::max)
        });
        let gaps = Tensor::from_slice(&gaps.collect::<Vec<_>>());
        let violation = self.space.violation(&Tensor::from_slice(&points).view([-1, width as i64])).maximum(&gaps);
        violation.reshape(&values.size()[..values.dim() - 1])
    }

    fn angle_unit(&self) -> Unit {
        self.unit.unwrap_or(Unit::Rad)
    }

    /// A product's distance has a unit only if its factors share one and none is scaled.
    fn common_unit(&self) -> (f64, &'static str) {
        let units: Vec<_> = self.parts().map(|part| self.unit_of(&part)).collect();
        let unscaled = self.space.factors.iter().all(|factor| factor.scale() == 1.0);
        if unscaled && units.iter().all(|unit| *unit == units[0]) { units[0] } else { (1.0, "") }
    }

    fn decode(&self, values: &[f64], point: &mut [f64]) -> Result<()> {
        for (name, value) in self.columns.iter().zip(values) {
            ensure!(value.is_finite(), "expected a finite number for `{name}`, got {value}");
        }
        self.parts().try_for_each(|part| {
            part.form.decode(self.angle_unit(), &values[part.columns], &mut point[part.coordinates])
        })
    }

    fn repair(&self, point: &mut [f64]) {
        self.space.parts().for_each(|(factor, range)| form::repair(factor.manifold, &mut point[range]));
    }

    fn fault(&self, point: &[f64]) -> String {
        for part in self.parts().filter(|part| part.factor.manifold == Manifold::Simplex) {
            let sum = 100.0 * point[part.coordinates].iter().sum::<f64>();
            if *part.form == Form::Percent && (sum - 100.0).abs() > 1.0 {
                return format!("expected percentages that sum to 100, got a sum of {sum:.2}; scale them to 100 first");
            }
        }
        let order = self.forms.iter().all(|form| *form == Form::Triangle);
        self.space.fault(point) + if order { ", or check that the columns are the upper triangle by rows" } else { "" }
    }
}

fn flatten(tensor: &Tensor) -> Vec<f64> {
    crate::kernel::memory::Dense::new(tensor).to_vec()
}

/// The entries of `values [n, count]` by rows.
fn numbers(values: &Tensor, count: usize) -> Result<Vec<f64>> {
    let shape = values.size();
    ensure!(count > 0, "expected at least one target column");
    ensure!(shape.len() == 2 && shape[1] == count as i64, "expected targets of shape [rows, {count}], got {shape:?}");
    Ok(flatten(values))
}

impl fmt::Display for BadRow {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "target row {}: {}", self.row, self.reason)
    }
}

impl std::error::Error for BadRow {}

/// A [`Target`] as a file has it.
#[derive(Deserialize)]
struct Unchecked {
    space: Space,
    columns: Vec<String>,
    unit: Option<Unit>,
    forms: Vec<Form>,
}

impl TryFrom<Unchecked> for Target {
    type Error = anyhow::Error;

    fn try_from(Unchecked { space, columns, unit, forms }: Unchecked) -> Result<Self> {
        let target = Self { space, columns, unit, forms };
        let sound = target.forms.len() == target.space.factors.len()
            && target.parts().all(|part| part.factor.size > 0 && part.form.suits(part.factor))
            && target.parts().last().is_some_and(|part| part.columns.end == target.columns.len());
        ensure!(sound, "the target's columns do not fit its space `{}`", target.space);
        Ok(target)
    }
}
