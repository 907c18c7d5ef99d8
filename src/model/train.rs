//! Trains all members side by side, one on each thread.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Event;
use super::course::Course;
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
    /// The mean loss, by default the energy score, of the batches since the last checkpoint.
    pub train: f64,
    /// That on the member's held-out rows.
    pub validation: f64,
}

/// What training leaves, beside the learners.
pub struct Outcome {
    pub curve: Vec<Checkpoint>,
    pub interrupted: bool,
    /// The learning rate of each step up to the one that was kept.
    pub rates: Vec<f64>,
}

/// Trains until the held-out rows stop improving. The curve's scores are multiplied by `spread`.
///
/// All members stop at the last step whose mean score is not clearly worse than the best. That is steadier than
/// each choosing its own, and leaves the held-out rows fit for calibration, since they settle only one number.
pub fn train<C: Course>(
    learners: &mut [Learner<C>],
    tuning: &Tuning,
    rows: usize,
    spread: f64,
    watch: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> Result<Outcome> {
    let (mut schedule, mut curve, mut best) = (Schedule::new(tuning.steps, rows / tuning.batch_size), Vec::new(), None);
    let (mut step, mut due, mut stopping) = (0, schedule.next_validation(0), false);
    let (mut rates, mut at_best, mut kept_step) = (Vec::new(), Vec::new(), 0);
    while step < schedule.end {
        let steps = step..due.min(step + ROUND);
        step = steps.end;
        rates.extend(steps.clone().map(|step| tuning.learning_rate * schedule.rate(step)));
        let rounds = parallel(learners.iter_mut(), |learner| {
            with_autograd(|| {
                rates[steps.clone()].iter().try_for_each(|&rate| learner.step(rate))?;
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
            let held: Vec<f64> = scores.iter().map(|(_, validation)| *validation).collect();
            if best.is_none_or(|best| score < best) {
                (best, at_best) = (Some(score), held.clone());
            }
            if !is_worse(&held, &at_best) {
                kept_step = step;
                learners.iter_mut().for_each(Learner::keep);
            }
            schedule.observe(step, score);
            due = schedule.next_validation(step);
        }
        if stopping {
            break;
        }
        if watch(Event::Progress { done: step as f64 / schedule.end as f64, score: best }).is_break() {
            // One more step ends in a validation, so that the latest progress is not lost.
            (stopping, due) = (true, step + 1);
        }
    }
    rates.truncate(kept_step);
    Ok(Outcome { curve, interrupted: stopping, rates })
}

/// Whether the members' scores have risen from `before` by more than the standard error of their mean rise.
fn is_worse(scores: &[f64], before: &[f64]) -> bool {
    let rises: ndarray::Array1<f64> = scores.iter().zip(before).map(|(now, before)| now - before).collect();
    let error = if rises.len() > 1 { rises.std(1.0) / (rises.len() as f64).sqrt() } else { 0.0 };
    rises.mean().is_some_and(|rise| rise > error)
}

/// Trains `learners` at `rates` without validation. Returns whether they got to the end.
pub fn repeat<C: Course>(
    learners: &mut [Learner<C>],
    rates: &[f64],
    watch: &mut dyn FnMut(Event) -> ControlFlow<()>,
) -> Result<bool> {
    for rates in rates.chunks(ROUND) {
        let round = |learner: &mut Learner<C>| with_autograd(|| rates.iter().try_for_each(|&rate| learner.step(rate)));
        parallel(learners.iter_mut(), round).into_iter().collect::<Result<()>>()?;
        if watch(Event::Progress { done: 1.0, score: None }).is_break() {
            return Ok(false);
        }
    }
    learners.iter_mut().for_each(Learner::keep);
    Ok(true)
}
