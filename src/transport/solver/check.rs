//! The misplaced mass, estimated from counts of fresh samples.

use tch::Tensor;

/// Total variations between the cells' masses and those asked for.
#[derive(Clone, Copy)]
pub struct Check {
    /// Corrected for noise.
    pub error: f64,
    /// What a perfect map would show.
    pub noise: f64,
    /// The error is unlikely to be outside these.
    pub least: f64,
    pub most: f64,
}

/// The total variation that `count` samples of exactly `shares` show, on average.
pub fn noise(shares: &[f64], count: usize) -> f64 {
    // Half the mean absolute deviation of a Poisson count, narrowed to that of a binomial one.
    let (shares, count) = (Tensor::from_slice(shares), count as f64);
    let mean = &shares * count;
    let half = ((mean.floor() + 1.0) * mean.log() - &mean - (mean.floor() + 1.0).lgamma()).exp();
    half.dot(&(-shares + 1.0).clamp_min(0.0).sqrt()).double_value(&[]) / count
}

impl Check {
    pub fn new(counts: &[f64], shares: &[f64]) -> Self {
        let (count, cells) = (counts.iter().sum::<f64>(), || counts.iter().zip(shares));
        let seen = cells().map(|(hits, share)| (hits / count - share).abs()).sum::<f64>() / 2.0;
        let noise = noise(shares, count as usize);
        // Error and noise add in squares when each cell's error is normal; a few large errors come out too high.
        let mut floor = 0.0;
        if count < 16.0 * shares.len() as f64 {
            // Small counts hide errors from `seen`, but pairs of samples in one cell still show the variance.
            let pairs: f64 = cells().map(|(hits, share)| hits * (hits - 1.0) / share).sum();
            floor = (0.4 * (pairs / (count * (count - 1.0)) - 1.0).max(0.0).sqrt()).min(seen);
        }
        let corrected = |seen: f64| (seen.max(noise).powi(2) - noise * noise).sqrt().max(floor);
        // Two standard deviations of `seen`.
        let margin = 0.8 / count.sqrt();
        Self {
            error: corrected(seen),
            noise,
            least: corrected(seen - margin),
            most: corrected(seen.max(noise) + margin),
        }
    }
}
