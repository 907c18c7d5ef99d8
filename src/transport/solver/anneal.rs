//! The first stage: Sinkhorn steps on fresh samples while the softmax cools to a hard maximum.
//!
//! While it is warm, every sample tells of many atoms and no cell is empty, so this finds roughly
//! the right cells from any start, at every scale that the points have.

use crate::transport::atoms::Atoms;

/// A cell is sharp when its own samples give it this weight on average.
const SHARP: f64 = 0.6;
/// Each step tells as much about each atom as this many samples in its cell would.
const COUNT: f64 = 4.0;

pub struct Anneal {
    pub temperature: f64,
    /// Fading sums of each atom's weights and of their squares. Their ratio is its sharpness.
    history: Vec<[f64; 2]>,
    /// The rise in each atom's bias that would make its cell `e` times as heavy.
    pub softness: Vec<f64>,
}

impl Anneal {
    /// For a source with standard deviation `spread` in each coordinate.
    pub fn new(atoms: &Atoms, spread: f64) -> Self {
        let longest = atoms.rows.chunks(atoms.width).map(|row| row.iter().map(|x| x * x).sum()).fold(1.0, f64::max);
        let (temperature, history) = (spread * longest.sqrt(), atoms.shares.iter().map(|&share| [1e-3, 1e-3 * share]));
        Self { temperature, history: history.collect(), softness: vec![temperature; atoms.count()] }
    }

    fn sharpness(&self) -> impl Iterator<Item = f64> {
        self.history.iter().map(|[sum, squares]| squares / sum)
    }

    /// The mean weight of the atom that a sample is drawn to.
    pub fn focus(&self, atoms: &Atoms) -> f64 {
        self.sharpness().zip(&atoms.shares).map(|(sharpness, share)| sharpness * share).sum()
    }

    /// Samples for the next step.
    pub fn wanted(&self, atoms: &Atoms) -> usize {
        ((COUNT * atoms.count() as f64 * self.focus(atoms)) as usize).max(256)
    }

    /// Whether nearly all of the mass is in sharp cells.
    pub fn is_cold(&self, atoms: &Atoms) -> bool {
        let blurred = self.sharpness().zip(&atoms.shares).filter(|(sharpness, _)| *sharpness < SHARP);
        blurred.map(|(_, share)| share).sum::<f64>() < 0.02
    }

    /// Moves `bias` by the `sums` over `count` samples, and halves the temperature at least `halvings` times.
    pub fn step(&mut self, atoms: &Atoms, sums: &[[f64; 2]], count: usize, halvings: f64, bias: &mut [f64]) {
        // Warm steps are cheap, so there are more of them to a halving.
        let pace = (count as f64 / (4.0 * COUNT * atoms.count() as f64)).clamp(1.0 / 16.0, 0.25).max(halvings);
        let fading = 0.25f64.powf(pace);
        for (j, &[sum, squares]) in sums.iter().enumerate() {
            let history = &mut self.history[j];
            // A few samples' worth of the right answer keeps a small count from throwing the bias far.
            let (sharpness, wanted) = (history[1] / history[0], count as f64 * atoms.shares[j]);
            bias[j] += self.temperature * ((wanted + 2.0 * sharpness) / (sum + 2.0 * sharpness)).ln();
            if sum > 0.0 {
                *history = [fading * history[0] + sum, (fading * history[1] + squares).max(1e-12 * sum)];
            }
            if sharpness < SHARP {
                self.softness[j] = self.temperature / (1.0 - sharpness);
            }
        }
        self.temperature *= 0.5f64.powf(pace);
    }
}
