//! Trains each kind of network on the folds of one data set.

use std::ops::ControlFlow;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::Tensor;

use super::course::anchored::{Anchored, Classifier};
use super::course::attending::Attending;
use super::course::direct::Regression;
use super::course::{Course, Rows};
use super::encoder::Encoder;
use super::ensemble::Member;
use super::folds::Folds;
use super::learner::Learner;
use super::pool::Slots;
use super::settings::{Training, Tuning};
use super::train::{self, Checkpoint, Outcome};
use super::{Event, Loss};

/// The most networks in a direct estimate.
const ESTIMATORS: usize = 2;

pub struct School<'a> {
    pub all: Rows,
    pub encoder: &'a Encoder,
    pub tuning: Tuning,
    pub folds: &'a Folds,
    /// What turns a distance in the chart into one in the embedding.
    pub spread: f64,
    pub random: StdRng,
    pub watch: &'a mut dyn FnMut(Event) -> ControlFlow<()>,
}

impl School<'_> {
    /// One learner for each of `count` members. With `whole`, they hold out no rows.
    fn enrol<C: Course>(
        &mut self,
        count: usize,
        whole: bool,
        course: impl Fn(usize, &mut StdRng) -> C,
    ) -> Vec<Learner<C>> {
        let learner = |member| {
            let rows = if whole { (self.folds.used(), Vec::new()) } else { self.folds.split(member) };
            Learner::new(
                course(member, &mut self.random),
                &self.all,
                rows,
                self.tuning.batch_size,
                self.random.random(),
            )
        };
        (0..count).map(learner).collect()
    }

    fn train<C: Course>(&mut self, learners: &mut [Learner<C>]) -> Result<Outcome> {
        // Only the Brier score is no distance.
        let spread = if self.tuning.loss == Loss::BrierScore { 1.0 } else { self.spread };
        train::train(learners, &self.tuning, self.all.inputs.rows(), spread, self.watch)
    }

    /// The default members, for `particles` in the chart and whitened.
    pub fn attending(&mut self, particles: &[Tensor; 2], slots: &Slots) -> Result<(Vec<Member>, Outcome)> {
        let Self { encoder, tuning, folds, .. } = *self;
        let rows = self.all.inputs.rows();
        let mut learners = self.enrol(tuning.members, false, |member, random| {
            Attending::new(encoder, &tuning, particles, slots.filter(|row| folds.trains(member, row)), rows, random)
        });
        let outcome = self.train(&mut learners)?;
        Ok((learners.iter().map(|learner| learner.course.finish(&learner.weights())).collect(), outcome))
    }

    /// As many again, trained on all rows at `rates`, unless that is interrupted.
    pub fn repeat(&mut self, particles: &[Tensor; 2], slots: &Slots, rates: &[f64]) -> Result<Option<Vec<Member>>> {
        let Self { encoder, tuning, .. } = *self;
        let rows = self.all.inputs.rows();
        let mut learners = self.enrol(tuning.members, true, |_, random| {
            Attending::new(encoder, &tuning, particles, slots.clone(), rows, random)
        });
        let finished = train::repeat(&mut learners, rates, self.watch)?;
        Ok(finished.then(|| learners.iter().map(|learner| learner.course.finish(&learner.weights())).collect()))
    }

    /// Members that are paper 1's network.
    pub fn anchored(&mut self, sizes: Anchored, particles: &Tensor) -> Result<(Vec<Member>, Outcome)> {
        let Self { encoder, tuning, .. } = *self;
        let mut learners =
            self.enrol(tuning.members, false, |_, random| Classifier::new(sizes, encoder, &tuning, particles, random));
        let solve = |(member, learner): (usize, &mut Learner<Classifier>)| {
            learner.solve(Classifier::solve)?;
            learner.validate().map(|(train, validation)| Checkpoint { member, step: 1, train, validation })
        };
        let outcome = if sizes.training == Training::Ridge {
            let curve = learners.iter_mut().enumerate().map(solve).collect::<Result<_>>()?;
            Outcome { curve, interrupted: false, rates: Vec::new() }
        } else {
            self.train(&mut learners)?
        };
        Ok((learners.iter().map(|learner| learner.course.finish(&learner.weights())).collect(), outcome))
    }

    /// The weights of the networks of a direct estimate, unless their training is interrupted.
    pub fn direct(&mut self) -> Result<Option<Vec<Vec<Tensor>>>> {
        let (Self { encoder, tuning, .. }, coordinates) = (&*self, self.all.targets.size()[1]);
        let (encoder, tuning) = (*encoder, Tuning { learning_rate: tuning.learning_rate / 2.0, ..*tuning });
        let count = ESTIMATORS.min(tuning.members);
        let mut learners = self.enrol(count, false, |_, _| Regression::new(encoder, &tuning, coordinates));
        let last_phase = &mut |_| (self.watch)(Event::Progress { done: 1.0, score: None });
        let outcome = train::train(&mut learners, &tuning, self.all.inputs.rows(), 1.0, last_phase)?;
        Ok((!outcome.interrupted).then(|| learners.iter().map(Learner::weights).collect()))
    }
}
