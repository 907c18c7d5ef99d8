//! Brings a column of numbers to a size that a network can use, whatever its unit and its tails.

use serde::{Deserialize, Serialize};

/// Scaled numbers approach this bound, so that no outlier can throw a network off.
const BOUND: f64 = 4.0;
/// Statistics come from at most this many values.
const SAMPLE: usize = 65_536;

/// `x ↦ z / √(1 + (z / 4)²)`, where `z = (bent − centre) / spread` and `bent` is `asinh(x / knee)`, or `x`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scaling {
    /// For a skewed column, the size beyond which values count by their logarithm.
    pub knee: Option<f64>,
    centre: f64,
    spread: f64,
}

/// The mean, standard deviation and absolute skewness of sorted values.
fn moments(sorted: &[f64]) -> (f64, f64, f64) {
    let (count, cut) = (sorted.len() as f64, sorted.len().div_ceil(100).min((sorted.len() - 1) / 4));
    // The outer hundredths are pulled in, unless they hold all the variation.
    let cut = if sorted[cut] < sorted[sorted.len() - 1 - cut] { cut } else { 0 };
    let (low, high) = (sorted[cut], sorted[sorted.len() - 1 - cut]);
    // Dividing first keeps the powers of huge and tiny values finite.
    let size = low.abs().max(high.abs()).max(f64::MIN_POSITIVE);
    let values = || sorted.iter().map(|x| x.clamp(low, high) / size);
    let mean = values().sum::<f64>() / count;
    let moment = |power| values().map(|x| (x - mean).powi(power)).sum::<f64>() / count;
    (mean * size, moment(2).sqrt() * size, (moment(3) / moment(2).powf(1.5)).abs())
}

impl Scaling {
    /// From values of which at least one is not NaN.
    pub fn fit(values: &[f64]) -> Self {
        let mut sorted: Vec<f64> = values.iter().copied().filter(|x| !x.is_nan()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let last = sorted[sorted.len() - 1];
        sorted = sorted.iter().copied().step_by(sorted.len().div_ceil(SAMPLE)).collect();
        *sorted.last_mut().expect("there is a value") = last;
        let (centre, spread, skewness) = moments(&sorted);
        let plain = Self { knee: None, centre, spread: if spread > 0.0 { spread } else { 1.0 } };
        let mut sizes: Vec<f64> = sorted.iter().map(|x| x.abs()).filter(|size| *size > 0.0).collect();
        if skewness.is_nan() || skewness <= 1.0 {
            return plain;
        }
        let tenth = sizes.len() / 10;
        let knee = *sizes.select_nth_unstable_by(tenth, f64::total_cmp).1;
        let (centre, spread, bent) = moments(&sorted.iter().map(|x| (x / knee).asinh()).collect::<Vec<_>>());
        if bent < 0.8 * skewness { Self { knee: Some(knee), centre, spread } } else { plain }
    }

    /// The scaled value, or 0 for NaN.
    pub fn apply(&self, x: f64) -> f64 {
        let bent = self.knee.map_or(x, |knee| (x / knee).asinh());
        let z = ((bent - self.centre) / self.spread).clamp(-1e9, 1e9);
        if z.is_nan() { 0.0 } else { z / (1.0 + (z / BOUND).powi(2)).sqrt() }
    }
}
