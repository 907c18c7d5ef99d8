//! What the operators on weighted samples share.

pub mod bandwidth;
pub mod pairs;
pub mod radial;
pub mod tiled;

use anyhow::{Context, Result, bail, ensure};
use tch::{Kind, Tensor};

use super::call::{Call, show};
use crate::kernel::memory::Dense;
use crate::kernel::simd::Real;
use crate::space::Space;
use crate::space::cloud::Cloud;
use crate::space::reader::{Origin, Reader, View};

/// The names of a sample's points and of its masses.
pub type Names = [&'static str; 2];

/// Those of the operators that compare two samples.
pub const SIDES: [Names; 2] = [["x", "x_mass"], ["y", "y_mass"]];

/// The space named `word`, sized for the points of `x`. A vector is a sample of single numbers.
pub fn space(call: &Call, word: &str) -> Result<Space> {
    let (space, sizes) = (word.parse::<Space>().context("`space`")?, call.sizes("x"));
    let point = if sizes.len() == 1 { &[1] } else { sizes.get(1..).unwrap_or_default() };
    let point: Vec<i64> = point.iter().map(|&size| if size < 0 { (call.concrete)(size) } else { size }).collect();
    let expected = if space.point_rank() == 2 { "[n, k, k]" } else { "[n, m]" };
    let fits = point.len() == space.point_rank() && point.iter().all(|&size| size > 0);
    ensure!(fits, "`x` expected shape {expected}, got {}", show(sizes));
    space.sized(&point).context("`x`")
}

/// Checks the shapes of `samples`, whose points are in the space named `word`.
pub fn check(call: &Call, word: &str, samples: &[Names]) -> Result<()> {
    space(call, word)?;
    for &[points, mass] in samples {
        let count = call.sizes(points).first().copied().unwrap_or(-1);
        call.expect(points, &[&[count], &call.sizes("x")[1..]].concat())?;
        ensure!(count != 0, "`{points}` expected at least one point, got shape {}", show(call.sizes(points)));
        call.expect(mass, &[count])?;
    }
    Ok(())
}

/// The points of the argument `name`, checked to be in `space`.
pub fn cloud<T: Real>(call: &Call, name: &str, space: &Space) -> Result<Cloud<T>> {
    Reader::new(space, View::Intrinsic).read(&call.dense(name), Origin(name, &call.sizes(name)[..1], 0))
}

/// Refuses `rows` with a number that is not finite, naming the first.
pub fn check_finite(name: &str, rows: &Tensor) -> Result<()> {
    // One pass settles it unless the sum overflows.
    if !rows.sum(None).double_value(&[]).is_finite() {
        let bad = Dense::<i64>::new(&rows.isfinite().all_dim(1, false).logical_not().nonzero());
        ensure!(bad.is_empty(), "`{name}[{}]` expected finite numbers", bad[0]);
    }
    Ok(())
}

/// Checked masses, divided by their sum.
pub struct Masses {
    pub shares: Vec<f64>,
    total: f64,
}

impl Masses {
    pub fn new(call: &Call, [points, name]: Names) -> Result<Self> {
        let equal = || vec![1.0; call.sizes(points)[0] as usize];
        Self::check(name, if call.has(name) { call.dense(name).to_vec() } else { equal() })
    }

    /// From the numbers of the argument `name`.
    pub fn check(name: &str, mut shares: Vec<f64>) -> Result<Self> {
        if let Some(bad) = shares.iter().position(|mass| !(0.0..f64::INFINITY).contains(mass)) {
            bail!("`{name}[{bad}]` expected a finite mass of at least 0, got {}", shares[bad]);
        }
        let total: f64 = shares.iter().sum();
        ensure!(total.is_normal(), "`{name}` expected a positive, finite sum, got {total}");
        shares.iter_mut().for_each(|mass| *mass /= total);
        Ok(Self { shares, total })
    }

    /// The gradient for the masses as given, from that for the shares.
    pub fn gradient(&self, slopes: &[f64]) -> Tensor {
        let mean: f64 = slopes.iter().zip(&self.shares).map(|(slope, share)| slope * share).sum();
        (Tensor::from_slice(slopes) - mean) / self.total
    }
}

/// A sample for the formulas: points as rows, and float64 masses as they were given.
pub struct Sample {
    pub points: Tensor,
    pub mass: Tensor,
}

impl Sample {
    pub fn of(call: &Call, [points, mass]: Names) -> Self {
        let (count, device) = (call.sizes(points)[0], call.tensor(points).device());
        let equal = || Tensor::ones([count], (Kind::Double, device));
        let mass = if call.has(mass) { call.tensor(mass).to_kind(Kind::Double) } else { equal() };
        Self { points: call.real(points).reshape([count, -1]), mass }
    }

    /// The masses divided by their sum; NaN if any mass or point is invalid.
    pub fn shares(&self) -> Tensor {
        let valid = self.mass.ge(0.0).all().logical_and(&self.points.isfinite().all());
        (&self.mass / self.mass.sum(None)).masked_fill(&valid.logical_not(), f64::NAN)
    }
}
