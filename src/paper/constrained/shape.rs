//! The sets K, by their formulas.

use std::f64::consts::TAU;

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::curve::Curve;
use crate::set::Set;

#[derive(Clone, Copy)]
pub enum Shape {
    Sphere,
    Square,
    Disk,
    Curve(Curve),
}

/// The paper draws a curve's particles from this range of its parameter.
pub const SPAN: f64 = 10.0;

fn along(curve: &Curve, count: u32) -> Tensor {
    curve.points((0..count).map(|i| SPAN * (2.0 * f64::from(i) / f64::from(count - 1) - 1.0)))
}

impl Shape {
    /// The nearest points of K.
    pub fn project(&self, points: &Tensor) -> Result<Tensor> {
        let length = points.norm_scalaropt_dim(2, 1, true);
        match self {
            Self::Sphere => Ok(points / length),
            Self::Square => Ok(points.clamp(-1.0, 1.0)),
            Self::Disk => Ok(points / length.clamp_min(1.0)),
            Self::Curve(curve) => curve.project(points),
        }
    }

    /// K, as a user would give it to the default model.
    pub fn set(&self) -> Result<Set> {
        let plane = "euclidean:2".parse()?;
        match self {
            Self::Sphere => Set::whole(&"sphere:3".parse()?),
            Self::Square => Set::parse(r#"{"type": "box", "lower": -1, "upper": 1}"#, &plane),
            Self::Disk => Set::parse(r#"{"type": "ball", "center": [0, 0], "radius": 1}"#, &plane),
            Self::Curve(curve) => Set::points(&along(curve, 4096), &plane),
        }
    }

    pub fn outline(&self) -> Result<Tensor> {
        let angles = Tensor::linspace(0.0, TAU, 401, (Kind::Double, Device::Cpu));
        match self {
            Self::Curve(curve) => Ok(along(curve, 1000)),
            _ => self.project(&(Tensor::stack(&[angles.cos(), angles.sin()], 1) * 2.0)),
        }
    }
}
