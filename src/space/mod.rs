//! The spaces that points lie in, one file for each geometry.
//!
//! A geometry is written twice over: on vectors, for the CPU kernels (`Geometry`), and in libtorch
//! operations, for other devices and as the reference in tests (`Formula`).

mod angles;
pub(crate) mod cloud;
pub(crate) mod cuda;
mod driver;
mod euclidean;
pub(crate) mod fan;
pub(crate) mod formula;
pub(crate) mod geometry;
mod hyperbolic;
mod linalg;
pub(crate) mod metric;
pub(crate) mod moments;
pub(crate) mod reader;
mod rotation;
mod simplex;
mod spd;
mod spd_log;
mod spec;
mod sphere;

pub(crate) use rotation::{rotation_direction, rotation_matrix};
pub(crate) use simplex::onto_simplex;
pub use spec::{Factor, Space};

use crate::kernel::simd::Real;
use driver::{Kernels, drive};
use formula::Formula;

/// A family of spaces, one for each size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manifold {
    /// Vectors.
    Euclidean,
    /// Shares that sum to 1, with the Euclidean distance.
    Simplex,
    /// Unit vectors.
    Sphere,
    /// Angles in radians: the circle, or a torus.
    Angles,
    /// Unit quaternions (w, x, y, z), with q and −q one point.
    Rotation,
    /// Positive definite matrices, with the affine-invariant distance.
    Spd,
    /// Positive definite matrices, with the log-Euclidean distance.
    SpdLog,
    /// The Poincaré ball.
    Hyperbolic,
}

impl Manifold {
    /// Every family, with its name.
    pub const ALL: [(&str, Self); 8] = [
        ("euclidean", Self::Euclidean),
        ("simplex", Self::Simplex),
        ("sphere", Self::Sphere),
        ("angles", Self::Angles),
        ("rotation", Self::Rotation),
        ("spd", Self::Spd),
        ("spd_log", Self::SpdLog),
        ("hyperbolic", Self::Hyperbolic),
    ];

    /// The name that operators take as `space`.
    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, manifold)| *manifold == self).expect("every family is listed").0
    }

    /// Whether a point is a square matrix.
    pub fn is_matrix(self) -> bool {
        matches!(self, Self::Spd | Self::SpdLog)
    }

    /// Whether distances are Euclidean in the coordinates that kernels work in.
    pub(crate) fn is_flat(self) -> bool {
        matches!(self, Self::Euclidean | Self::Simplex | Self::SpdLog)
    }

    /// Whether the distance is a rising function of the straight one between those coordinates.
    pub(crate) fn follows_chord(self) -> bool {
        self.is_flat() || self == Self::Sphere
    }

    /// For a compact space, the radius of a ball small enough to hold only one median (Afsari 2011,
    /// Theorem 2.1). Elsewhere every local minimiser is global.
    pub(crate) fn convexity_radius(self) -> Option<f64> {
        match self {
            Self::Sphere => Some(std::f64::consts::FRAC_PI_4),
            Self::Angles | Self::Rotation => Some(std::f64::consts::FRAC_PI_2),
            _ => None,
        }
    }

    pub(crate) fn formula(self) -> &'static dyn Formula {
        match self {
            Self::Euclidean => &euclidean::Euclidean::<0>(0),
            Self::Simplex => &simplex::Simplex(0),
            Self::Sphere => &sphere::Sphere::<0>(0),
            Self::Angles => &angles::Angles::<0>(0),
            Self::Rotation => &rotation::Rotation,
            Self::Spd => &spd::Spd(0),
            Self::SpdLog => &spd_log::SpdLog(0),
            Self::Hyperbolic => &hyperbolic::Hyperbolic(0),
        }
    }

    /// The commonest sizes have their loops unrolled.
    fn kernels<T: Real>(self, size: usize) -> Box<dyn Kernels<T>> {
        match (self, size) {
            (Self::Euclidean, 2) => drive(euclidean::Euclidean::<2>(2)),
            (Self::Euclidean, 3) => drive(euclidean::Euclidean::<3>(3)),
            (Self::Euclidean, _) => drive(euclidean::Euclidean::<0>(size)),
            (Self::Simplex, _) => drive(simplex::Simplex(size)),
            (Self::Sphere, 3) => drive(sphere::Sphere::<3>(3)),
            (Self::Sphere, _) => drive(sphere::Sphere::<0>(size)),
            (Self::Angles, 1) => drive(angles::Angles::<1>(1)),
            (Self::Angles, 2) => drive(angles::Angles::<2>(2)),
            (Self::Angles, _) => drive(angles::Angles::<0>(size)),
            (Self::Rotation, _) => drive(rotation::Rotation),
            (Self::Spd, _) => drive(spd::Spd(size)),
            (Self::SpdLog, _) => drive(spd_log::SpdLog(size)),
            (Self::Hyperbolic, _) => drive(hyperbolic::Hyperbolic(size)),
        }
    }
}

/// How far from its space a point may be and still count as a rounded point of it.
pub(crate) const ROUNDING: f64 = 0.01;
