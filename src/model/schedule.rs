//! Sets the learning rate, and decides when to validate and when to stop.

/// Steps over which the rate rises at the start.
const WARM_UP: f64 = 30.0;
/// The fewest steps between two validations.
const INTERVAL: usize = 20;
/// The fewest steps without progress that end the phase at the full rate.
const PATIENCE: usize = 120;
/// A score must fall by this share to count as progress.
const PROGRESS: f64 = 1e-3;

/// The rate stays at its peak while the validation score falls, for at most half the steps, then falls to 0.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The step from which the rate falls.
    turn: usize,
    /// The step at which training ends.
    pub end: usize,
    /// The step and the score of the last progress.
    progress: (usize, f64),
}

impl Schedule {
    pub fn new(steps: usize) -> Self {
        Self { turn: steps / 2, end: steps, progress: (0, f64::INFINITY) }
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
        } else if step < self.turn && step - self.progress.0 >= PATIENCE.max(self.progress.0) {
            (self.turn, self.end) = (step, self.end.min(step + step / 2));
        }
    }
}
