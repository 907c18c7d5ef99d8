//! Regions that hold the truth with a given probability, by conformal prediction.
//!
//! Each patch of a forecast stands for a round Gaussian. A point's score is how far the densest of these
//! falls short, at that point, of the forecast's peak. The points with a score below a threshold form a union
//! of balls, and the threshold is a quantile of the scores of held-out rows.

use anyhow::{Context, Result, ensure};
use tch::{Device, Kind, Tensor};

use super::answers::{Grouping, Groups, blank};
use super::{Forecast, Model};

/// A union of balls for each row.
pub struct Region {
    /// `[rows, PATCHES, *point]`, densest first. Where a row has fewer patches, the rest are NaN.
    pub centres: Tensor,
    /// `[rows, PATCHES]`, in the space's distance, with NaN for an absent patch.
    pub radii: Tensor,
    space: String,
    /// The centres with nothing blanked.
    all_centres: Tensor,
}

/// `[rows, PATCHES]`: how far each of `points [rows, *point]` is from its row's centres.
fn distances(centres: &Tensor, points: &Tensor, space: &str) -> Result<Tensor> {
    let (expected, shape) = (centres.select(1, 0).size(), points.size());
    ensure!(shape == expected, "expected one point for each row, of shape {expected:?}, got {shape:?}");
    crate::distance(centres, &points.to_device(Device::Cpu).to_kind(Kind::Double).unsqueeze(1), space)
}

impl Region {
    /// `[rows]`: whether each row's region holds its one of `points [rows, *point]`.
    pub fn contains(&self, points: &Tensor) -> Result<Tensor> {
        Ok(distances(&self.all_centres, points, &self.space)?.le_tensor(&self.radii).any_dim(1, false))
    }
}

/// A forecast's patches before a coverage is chosen.
pub(super) struct Patches {
    space: String,
    centres: Tensor,
    /// The standard deviation in each direction.
    deviations: Tensor,
    /// The score at each centre: 0 for the first, and infinite for an absent patch.
    offsets: Tensor,
}

impl Patches {
    /// `[rows]`: the least threshold at which each row's region holds its point.
    pub fn scores(&self, points: &Tensor) -> Result<Tensor> {
        let standard = distances(&self.centres, points, &self.space)? / &self.deviations;
        Ok((standard.square() / 2.0 + &self.offsets).amin(1, false).clamp_max(f64::MAX))
    }

    pub fn region(&self, threshold: f64) -> Region {
        // The margin keeps a point whose score is the threshold inside, despite rounding.
        let radii = ((threshold * (1.0 + 1e-9) + 1e-9 - &self.offsets) * 2.0).sqrt() * &self.deviations;
        let (centres, space) = (blank(&self.centres, &radii.isnan()), self.space.clone());
        Region { centres, radii, space, all_centres: self.centres.shallow_clone() }
    }
}

impl Model {
    /// The score that a new row stays below with probability `coverage` (Vovk et al. 2005).
    pub(super) fn threshold(&self, coverage: f64) -> Result<f64> {
        ensure!(coverage > 0.0 && coverage < 1.0, "`coverage` expected a number between 0 and 1, got {coverage}");
        let count = self.calibration.len();
        let rank = (coverage * (count + 1) as f64 - 1e-9).ceil().max(1.0) as usize;
        self.calibration.get(rank - 1).copied().with_context(|| {
            let most = (count as f64 / (count + 1) as f64 * 1e4).floor() / 1e4;
            format!(
                "the model was calibrated on {count} rows, which support a coverage of at most {most}, got {coverage}"
            )
        })
    }

    /// Refuses a coverage that the model has too few calibration rows for.
    pub fn check_coverage(&self, coverage: f64) -> Result<()> {
        self.threshold(coverage).map(drop)
    }
}

impl Forecast<'_> {
    /// Regions that hold the truth with probability `coverage`, over rows like those that the model was fitted on.
    pub fn region(&self, coverage: f64) -> Result<Region> {
        let threshold = self.model.threshold(coverage)?;
        Ok(self.patches()?.region(threshold))
    }

    pub(super) fn patches(&self) -> Result<Patches> {
        let Groups { centres, shares, spreads } = self.groups(Grouping::Patches)?;
        let (dimension, floor) = (self.model.space().dimension() as f64, self.model.about.least_spread);
        let deviations = spreads.hypot(&Tensor::from(floor)) / dimension.sqrt();
        let (offsets, order) = (deviations.log() * dimension - shares.log()).sort_stable(true, 1, false);
        let rows = Tensor::arange(self.rows() as i64, (Kind::Int64, Device::Cpu)).unsqueeze(1);
        let [centres, deviations] = [centres, deviations].map(|all| all.index(&[Some(&rows), Some(&order)]));
        let offsets = &offsets - offsets.narrow(1, 0, 1);
        Ok(Patches { space: self.model.space().to_string(), centres, deviations, offsets })
    }
}
