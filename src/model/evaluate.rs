//! Scores a model on rows whose targets are known.

use anyhow::{Result, ensure};
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::chart::factor_distances;
use super::draw::{draw_evenly, gather};
use super::{Data, Forecast, Model};

/// The coverages at which calibration is checked.
const LEVELS: [f64; 11] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99];

/// The energy score costs the square of the particles in each row. Beyond this many, even draws stand in for them.
const MOST_EXACT: i64 = 8192;
const DRAWS: usize = 1024;

/// Means over rows. Distances are in the target's unit, and energy scores in the space's embedding.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Scores {
    /// How many rows were scored.
    pub rows: usize,
    /// From the prediction to the target.
    pub mean_distance: f64,
    /// Of the whole forecast.
    pub energy_score: f64,
    /// The largest distance of a prediction from the model's set.
    pub max_violation: f64,
    /// The share of targets inside their regions. This and the next two are NaN if the model was calibrated on too
    /// few rows for the coverage asked for.
    pub coverage: f64,
    /// The radius of one flat ball with as much volume as a region's patches together.
    pub region_size: f64,
    /// Patches in a region.
    pub patches: f64,
    /// `mean_distance` of the constant forecast that [`Model::baseline`] gives.
    pub baseline_mean_distance: f64,
    /// Its `energy_score`.
    pub baseline_energy_score: f64,
    /// Pairs of a coverage asked for and the share of targets that it held.
    pub calibration: Vec<(f64, f64)>,
    /// One for each factor of a product, whose own distance has no unit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub factors: Vec<FactorScore>,
}

/// The mean distance within one factor.
#[derive(Clone, Debug, Serialize)]
pub struct FactorScore {
    /// The user's names for it.
    pub columns: Vec<String>,
    /// From the prediction to the target.
    pub mean_distance: f64,
    /// Of that.
    pub unit: &'static str,
}

impl Forecast<'_> {
    /// `[rows]`, for the targets `truth`.
    fn energy_scores(&self, truth: &Tensor) -> Result<Tensor> {
        let (space, particles) = (self.model.space().to_string(), &self.model.particles);
        if particles.size()[0] <= MOST_EXACT {
            return crate::energy_score(
                &self.logits(),
                particles,
                &truth.to_device(particles.device()),
                None,
                &space,
                None,
            );
        }
        let drawn = draw_evenly(&self.masses, DRAWS);
        crate::energy_score(
            &drawn.zeros_like().to_kind(Kind::Double),
            &gather(&self.particles(), &drawn),
            truth,
            None,
            &space,
            None,
        )
    }
}

impl Model {
    /// Scores predictions, forecasts, and regions of the given `coverage`.
    pub fn evaluate(&self, data: &Data, coverage: f64) -> Result<Scores> {
        let (rows, space, device) = (data.rows(self.space())?, self.space().to_string(), self.prior.device());
        ensure!(rows > 0, "expected at least one row with a target");
        let threshold = match self.threshold(coverage) {
            Err(_) if coverage > 0.0 && coverage < 1.0 => f64::NAN,
            other => other?,
        };
        let (unit, dimension) = (self.target().distance_scale(), self.space().dimension() as f64);
        let share = |values: Tensor| values.sum(Kind::Double).double_value(&[]) / rows as f64;
        let baseline = self.baseline();
        let (usual, marginal) = (baseline.point(None)?, baseline.logits());
        let (embedding, embedded) = (self.space().embedding().to_string(), self.space().embed_given(&self.particles));
        let mean_distance = |points: &Tensor| {
            let logits = marginal.expand([points.size()[0], -1], false);
            crate::wasserstein(
                &logits,
                &embedded,
                &self.space().embed_given(&points.to_device(device)),
                None,
                &embedding,
                1.0,
            )
        };
        // The baseline's second term is the same in every row, so one row gives it.
        let half_spread = (mean_distance(&usual)? - baseline.energy_scores(&usual)?).double_value(&[0]);
        let (mut scores, mut conformities) = (Scores { rows, ..Scores::default() }, Vec::new());
        let parts: Vec<_> = self.target().parts().filter(|_| self.space().only().is_none()).collect();
        scores.factors.extend(parts.iter().map(|part| FactorScore {
            columns: self.target().columns()[part.columns.clone()].to_vec(),
            mean_distance: 0.0,
            unit: self.target().unit_of(part).1,
        }));
        let (all, mut start) = (data.points.to_device(Device::Cpu).to_kind(Kind::Double), 0);
        for forecast in self.batches(&data.features, rows)? {
            let truth = all.narrow(0, start, forecast.rows() as i64);
            start += forecast.rows() as i64;
            let (points, patches) = (forecast.point(None)?, forecast.patches()?);
            scores.mean_distance += unit * share(crate::distance(&points, &truth, &space)?);
            for (part, score) in parts.iter().zip(&mut scores.factors) {
                let distances = factor_distances(part.factor, &part.coordinates, [&points, &truth])?;
                score.mean_distance += self.target().unit_of(part).0 * share(distances);
            }
            scores.baseline_mean_distance += unit * share(crate::distance(&usual, &truth, &space)?);
            scores.energy_score += share(forecast.energy_scores(&truth)?);
            scores.baseline_energy_score += share(mean_distance(&truth)? - half_spread);
            let off_space = self.target().violation(&self.target().to_values(&points));
            let violation = (self.set.distance(&points)? * unit).maximum(&off_space).max().double_value(&[]);
            scores.max_violation = scores.max_violation.max(violation);
            let radii = patches.region(threshold).radii;
            let volumes = (radii.nan_to_num(0.0, None, None).log() * dimension).logsumexp(1, false);
            scores.region_size += unit * share((volumes / dimension).exp());
            scores.patches += share(radii.isfinite());
            conformities.push(patches.scores(&truth)?);
        }
        let conformities = Tensor::cat(&conformities, 0);
        let held = |threshold: f64| share(conformities.le(threshold));
        scores.coverage = held(threshold);
        if threshold.is_nan() {
            (scores.coverage, scores.region_size, scores.patches) = (f64::NAN, f64::NAN, f64::NAN);
        }
        scores.calibration =
            LEVELS.iter().filter_map(|&level| Some((level, held(self.threshold(level).ok()?)))).collect();
        Ok(scores)
    }
}
