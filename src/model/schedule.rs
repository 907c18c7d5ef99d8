//! Sets the learning rate, and decides when to validate and when to stop.

/// Steps over which the rate rises at the start.
const WARM_UP: f64 = 30.0;
/// The fewest steps between two validations.
const INTERVAL: usize = 20;
/// The phase at the full rate ends after this many epochs without progress, within a range of steps, or after
/// as many steps as led to the last progress if that is more.
const PATIENCE: usize = 12;
const PATIENT_STEPS: (usize, usize) = (150, 800);
/// A score must fall by this share to count as progress.
const PROGRESS: f64 = 1e-3;

/// The rate stays at its peak while the validation score falls, for at most half the steps, then falls to 0.
#[derive(Clone, Copy)]
pub struct Schedule {
    patience: usize,
    /// The step from which the rate falls.
    turn: usize,
    /// The step at which training ends.
    pub end: usize,
    /// The step and the score of the last progress.
    progress: (usize, f64),
}

impl Schedule {
    /// For at most `steps` steps, of which `epoch` see every row once.
    pub fn new(steps: usize, epoch: usize) -> Self {
        let patience = (PATIENCE * epoch).clamp(PATIENT_STEPS.0, PATIENT_STEPS.1);
        Self { patience, turn: steps / 2, end: steps, progress: (0, f64::INFINITY) }
    }

    /// The share of the peak rate for `step`, counted from 0.
    pub fn rate(&self, step: usize) -> f64 {
        let falling = (self.end - step) as f64 / (self.end - self.turn) as f64;
        falling.min((step + 1) as f64 / WARM_UP).min(1.0)
    }

    /// When to validate next, having just done so after `step` steps.
    pub fn next_validation(&self, step: usize) -> usize {
        (step + (step / 10).max(INTERVAL)).min(self.end)
    }

    /// Takes note of the validation score after `step` steps.
    pub fn observe(&mut self, step: usize, score: f64) {
        if score < self.progress.1 * (1.0 - PROGRESS) {
            self.progress = (step, score);
        } else if step < self.turn && step - self.progress.0 >= self.patience.max(self.progress.0) {
            (self.turn, self.end) = (step, self.end.min(step + step / 2));
        }
    }
}
