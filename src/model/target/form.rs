//! How one factor of a space is laid out in a user's columns.

use std::f64::consts::FRAC_PI_2;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::Unit;
use crate::space::{Factor, Manifold, ROUNDING, rotation_direction, rotation_matrix};

/// A way to write a point of one factor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "snake_case")]
pub enum Form {
    /// The point's own coordinates.
    Coordinates,
    /// Shares that sum to 100.
    Percent,
    /// Angles in the user's unit.
    Angles {
        /// For each, whether it runs from −180° rather than from 0°.
        signed: Vec<bool>,
    },
    /// A place on the globe.
    Place {
        /// Whether longitude stands before latitude.
        longitude_first: bool,
        /// Whether longitude runs from −180° rather than from 0°.
        signed: bool,
    },
    /// A rotation matrix by rows.
    Matrix,
    /// The upper triangle of a symmetric matrix by rows.
    Triangle,
}

impl Form {
    /// How many columns a point of `factor` takes.
    pub(super) fn columns(&self, factor: &Factor) -> usize {
        match self {
            Self::Place { .. } => 2,
            Self::Matrix => 9,
            Self::Triangle => factor.size * (factor.size + 1) / 2,
            _ => factor.width(),
        }
    }

    /// Whether points of `factor` can be written this way.
    pub(super) fn suits(&self, factor: &Factor) -> bool {
        match self {
            Self::Coordinates => factor.manifold != Manifold::Angles,
            Self::Percent => factor.manifold == Manifold::Simplex,
            Self::Angles { signed } => factor.manifold == Manifold::Angles && signed.len() == factor.size,
            Self::Place { .. } => factor.manifold == Manifold::Sphere && factor.size == 3,
            Self::Matrix => factor.manifold == Manifold::Rotation,
            Self::Triangle => factor.manifold.is_matrix(),
        }
    }

    /// Whether the columns are angles.
    pub(super) fn needs_unit(&self) -> bool {
        matches!(self, Self::Angles { .. } | Self::Place { .. })
    }

    /// The form in words.
    pub(super) fn describe(&self, factor: &Factor, unit: Unit) -> String {
        let range = |signed| match (unit, signed) {
            (Unit::Deg, true) => "-180° to 180°",
            (Unit::Deg, false) => "0° to 360°",
            (Unit::Rad, true) => "-π to π",
            (Unit::Rad, false) => "0 to 2π",
        };
        match (self, factor.manifold) {
            (Self::Angles { signed }, _) => {
                let mut ranges: Vec<_> = signed.iter().map(|&signed| range(signed)).collect();
                if ranges.iter().all(|range| *range == ranges[0]) {
                    ranges.truncate(1);
                }
                format!("{} from {}", if factor.size == 1 { "an angle" } else { "angles" }, ranges.join(", "))
            }
            (Self::Place { longitude_first: true, .. }, _) => "longitude and latitude".into(),
            (Self::Place { .. }, _) => "latitude and longitude".into(),
            (Self::Percent, _) => "shares in percent".into(),
            (Self::Matrix, _) => "a rotation matrix by rows".into(),
            (Self::Triangle, _) => format!("the upper triangle of a {0}×{0} positive definite matrix", factor.size),
            (_, Manifold::Spd | Manifold::SpdLog) => format!("a {0}×{0} positive definite matrix", factor.size),
            (_, Manifold::Simplex) => "shares that sum to 1".into(),
            (_, Manifold::Sphere) => "a unit vector".into(),
            (_, Manifold::Rotation) => "a unit quaternion".into(),
            (_, Manifold::Hyperbolic) => "a point of the Poincaré ball".into(),
            _ => if factor.size == 1 { "a number" } else { "numbers" }.into(),
        }
    }

    /// Writes the coordinates that `values` stand for into `point`, repairing nothing.
    pub(super) fn decode(&self, unit: Unit, values: &[f64], point: &mut [f64]) -> Result<()> {
        match self {
            Self::Coordinates => point.copy_from_slice(values),
            Self::Percent => point.iter_mut().zip(values).for_each(|(share, percent)| *share = percent / 100.0),
            Self::Angles { .. } => {
                for (radians, &angle) in point.iter_mut().zip(values) {
                    *radians = unit.radians(angle)?;
                }
            }
            &Self::Place { longitude_first, .. } => {
                let given = values[usize::from(longitude_first)];
                let latitude = given / unit.per_radian();
                // π/2 as files round it is a little beyond the pole.
                match unit {
                    Unit::Deg if given.abs() > 90.0 => {
                        bail!("latitude {given} is beyond 90°; name the latitude's column first, then the longitude's")
                    }
                    Unit::Rad if latitude.abs() > FRAC_PI_2 + 5e-4 => {
                        bail!("latitude {given} is beyond π/2 and looks like degrees; use the unit `deg`")
                    }
                    _ => {}
                }
                let longitude = unit.radians(values[usize::from(!longitude_first)])?;
                let ring = latitude.cos();
                point.copy_from_slice(&[ring * longitude.cos(), ring * longitude.sin(), latitude.sin()]);
            }
            Self::Matrix => {
                point.copy_from_slice(&rotation_direction(values));
                divide(point, length(point));
                let gap = matrix_gap(values, point);
                ensure!(
                    gap <= 2.0 * ROUNDING,
                    "expected a rotation matrix by rows, got one with an entry {gap:.3} from a rotation's; \
                     check the order of the columns, and that it is no reflection"
                );
            }
            Self::Triangle => {
                let side = point.len().isqrt();
                for ((i, j), &value) in triangle(side).zip(values) {
                    (point[i * side + j], point[j * side + i]) = (value, value);
                }
            }
        }
        Ok(())
    }

    /// Writes `point` into `values` as the user keeps it.
    pub(super) fn encode(&self, factor: &Factor, unit: Unit, point: &[f64], values: &mut [f64]) {
        match self {
            Self::Coordinates | Self::Percent => values.copy_from_slice(point),
            Self::Angles { signed } => {
                for ((angle, &radians), &signed) in values.iter_mut().zip(point).zip(signed) {
                    *angle = unit.wrap(radians, signed);
                }
            }
            &Self::Place { longitude_first, signed } => {
                values[usize::from(longitude_first)] = unit.express(point[2].atan2(point[0].hypot(point[1])));
                values[usize::from(!longitude_first)] = unit.wrap(point[1].atan2(point[0]), signed);
            }
            Self::Matrix => values.copy_from_slice(&rotation_matrix(point)),
            Self::Triangle => {
                for (value, (i, j)) in values.iter_mut().zip(triangle(factor.size)) {
                    *value = point[i * factor.size + j];
                }
            }
        }
        // So that a listed point such as (0.2, 0.3, 0.5) is written as it was listed.
        if matches!(self, Self::Coordinates | Self::Percent | Self::Matrix) && is_normalised(factor.manifold) {
            let per_unit = if *self == Self::Percent { 1e12 } else { 1e14 };
            values.iter_mut().for_each(|value| *value = (*value * 1e14).round() / per_unit + 0.0);
        }
    }
}

fn is_normalised(manifold: Manifold) -> bool {
    matches!(manifold, Manifold::Simplex | Manifold::Sphere | Manifold::Rotation)
}

/// Puts a rounded `point` back into its space. One that is further off stays as it is.
pub fn repair(manifold: Manifold, point: &mut [f64]) {
    if manifold == Manifold::Simplex {
        // Whole percentages are each off by up to half of one.
        let slack = (0.005 * point.len() as f64).clamp(ROUNDING, 0.05) + 1e-9;
        if point.iter().all(|&share| share > -1e-4) && (point.iter().sum::<f64>() - 1.0).abs() <= slack {
            point.iter_mut().for_each(|share| *share = share.max(0.0));
            divide(point, point.iter().sum());
        }
    } else if is_normalised(manifold) && (length(point) - 1.0).abs() <= ROUNDING {
        divide(point, length(point));
    }
}

/// The largest difference between an entry of `matrix` and that of the rotation `q`.
pub fn matrix_gap(matrix: &[f64], q: &[f64]) -> f64 {
    rotation_matrix(q).iter().zip(matrix).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

fn length(vector: &[f64]) -> f64 {
    vector.iter().map(|x| x * x).sum::<f64>().sqrt()
}

fn divide(vector: &mut [f64], by: f64) {
    vector.iter_mut().for_each(|x| *x /= by);
}

fn triangle(side: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..side).flat_map(move |i| (i..side).map(move |j| (i, j)))
}
