//! One network while it trains.

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tch::Tensor;

use super::course::{Course, Rows, Step};
use super::optimiser::Optimiser;

/// The most rows that a learner is validated on.
const VALIDATION_ROWS: usize = 1536;
/// The share of labels that training hides, so that the network learns what to make of an unseen one.
const HIDDEN_LABELS: f64 = 0.02;
/// As any prior should, the lasso weakens beyond this many rows, and below this held-out score.
const FEW_ROWS: f64 = 2000.0;
const NOISY_SCORE: f64 = 0.1;

pub struct Learner<C> {
    pub course: C,
    all: Rows,
    random: StdRng,
    optimiser: Optimiser,
    batch_size: usize,
    /// The training rows, and how many of them this epoch has left.
    rows: Vec<i64>,
    left: usize,
    held: Rows,
    /// The scores of the steps since the last validation.
    scores: Vec<Tensor>,
    best: Tensor,
    last_score: f64,
}

fn select(all: &Rows, rows: &[i64]) -> Rows {
    let rows = Tensor::from_slice(rows).to_device(all.targets.device());
    all.map(|tensor| tensor.index_select(0, &rows))
}

impl<C: Course> Learner<C> {
    /// One that trains on the first of these rows of `all`, and is validated on the second.
    pub fn new(course: C, all: &Rows, (rows, mut held): (Vec<i64>, Vec<i64>), batch_size: usize, seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let optimiser = Optimiser::new(course.parameters(), all.targets.device(), &mut random);
        held.shuffle(&mut random);
        held.truncate(VALIDATION_ROWS);
        let (best, batch_size, held) = (optimiser.average.copy(), batch_size.min(rows.len()), select(all, &held));
        let all = all.map(Tensor::shallow_clone);
        Self {
            course,
            all,
            random,
            optimiser,
            batch_size,
            rows,
            left: 0,
            held,
            scores: Vec::new(),
            best,
            last_score: 1.0,
        }
    }

    /// Trains on one batch of rows.
    pub fn step(&mut self, rate: f64) -> Result<()> {
        if self.left < self.batch_size {
            self.rows.shuffle(&mut self.random);
            self.left = self.rows.len();
        }
        self.left -= self.batch_size;
        let (indices, random) = (&self.rows[self.left..][..self.batch_size], &mut self.random);
        let mut rows = select(&self.all, indices);
        let codes = &mut rows.inputs.codes;
        if codes.numel() > 0 {
            let shown: Vec<_> = (0..codes.numel()).map(|_| i64::from(!random.random_bool(HIDDEN_LABELS))).collect();
            *codes *= Tensor::from_slice(&shown).to_device(codes.device()).view_as(codes);
        }
        let step = Step { number: self.optimiser.steps, rows, indices, random };
        let (score, gradient) = self.course.gradient(&self.optimiser.views, step)?;
        self.scores.push(score);
        if C::LASSO > 0.0 {
            let need = (FEW_ROWS / self.rows.len() as f64).min(1.0) * (self.last_score / NOISY_SCORE).clamp(1e-6, 1.0);
            self.optimiser.shrink_inputs(rate * C::LASSO * need);
        }
        self.optimiser.step(gradient, rate);
        Ok(())
    }

    /// Instead of any steps, takes the flat weights that `solve` finds from batches of the training rows.
    pub fn solve(&mut self, solve: impl FnOnce(&C, &mut dyn Iterator<Item = Rows>) -> Result<Tensor>) -> Result<()> {
        let batches = || self.rows.chunks(VALIDATION_ROWS).map(|rows| select(&self.all, rows));
        self.best = solve(&self.course, &mut batches())?;
        self.optimiser.average.copy_(&self.best);
        self.scores.push(self.course.score(&self.weights(), &batches().next().expect("there are training rows"))?);
        Ok(())
    }

    /// The mean score of the recent training steps, and that of the averaged weights on held-out rows.
    pub fn validate(&mut self) -> Result<(f64, f64)> {
        let held = self.course.score(&self.optimiser.unflatten(&self.optimiser.average), &self.held)?;
        let trained = Tensor::stack(&std::mem::take(&mut self.scores), 0);
        self.last_score = held.double_value(&[]);
        Ok((trained.mean(None).double_value(&[]), self.last_score))
    }

    /// Remembers the averaged weights as the best so far.
    pub fn keep(&mut self) {
        self.best.copy_(&self.optimiser.average);
    }

    /// Those best weights.
    pub fn weights(&self) -> Vec<Tensor> {
        self.optimiser.unflatten(&self.best)
    }
}
