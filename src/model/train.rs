//! Trains all members side by side, one on each thread.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Event;
use super::learner::Learner;
use super::schedule::Schedule;
use super::settings::Tuning;
use crate::kernel::runtime::{parallel, with_autograd};

/// The most steps between two chances to stop.
const ROUND: usize = 50;

/// A point of one member's training curve.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counted from 0.
    pub member: usize,
    /// Steps taken.
    pub step: usize,
    /// The mean energy score of the batches since the last checkpoint.
    pub train: f64,
    /// The energy score on the member's held-out rows.
    pub validation: f64,
}

/// Returns the curve, with scores multiplied by `spread`, and whether `watch` stopped training.
///
/// All members stop at the step with the best mean score. That is steadier than each choosing its own, and leaves
/// the held-out rows fit for calibration, since they have then settled only one number.
pub fn train(
    learners: &mut [Learner],
    tuning: &Tuning,
    spread: f64,
    watch: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> Result<(Vec<Checkpoint>, bool)> {
    let (mut schedule, mut curve, mut best) = (Schedule::new(tuning.steps), Vec::new(), None);
    let (mut step, mut due, mut stopping) = (0, schedule.next_validation(0), false);
    while step < schedule.end {
        let steps = step..due.min(step + ROUND);
        step = steps.end;
        let rounds = parallel(learners.iter_mut(), |learner| {
            with_autograd(|| {
                steps.clone().try_for_each(|step| learner.step(tuning.learning_rate * schedule.rate(step)))?;
                (step == due).then(|| learner.validate()).transpose()
            })
        });
        let scores: Vec<_> = rounds.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        if step == due {
            let finite = scores.iter().all(|(train, validation)| (train + validation).is_finite());
            ensure!(finite, "training diverged within {step} steps; lower `learning_rate`");
            let score = scores.iter().map(|(_, validation)| validation * spread).sum::<f64>() / scores.len() as f64;
            curve.extend(scores.iter().enumerate().map(|(member, (train, validation))| Checkpoint {
                member,
                step,
                train: train * spread,
                validation: validation * spread,
            }));
            if best.is_none_or(|best| score < best) {
                best = Some(score);
                learners.iter_mut().for_each(Learner::keep);
            }
            schedule.observe(step, score);
            due = schedule.next_validation(step);
        }
        if stopping {
            return Ok((curve, true));
        }
        if watch(Event::Progress { done: step as f64 / schedule.end as f64, score: best }).is_break() {
            // One more step ends in a validation, so that the latest progress is not lost.
            (stopping, due) = (true, step + 1);
        }
    }
    Ok((curve, stopping))
}
