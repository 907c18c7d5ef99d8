//! One member of the ensemble while it trains.

use std::collections::HashMap;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tch::{Device, Kind, Tensor};

use super::draw::{draw_evenly, gather};
use super::encoder::{Encoder, Inputs};
use super::ensemble::{self, Member};
use super::network::{self, Batch, key_parameters, query_parameters};
use super::optimiser::Optimiser;
use super::pool::{Slot, Slots};
use super::settings::Tuning;

/// Particles in a training step, and the most in a validation.
const STEP_PARTICLES: usize = 256;
const VALIDATION_PARTICLES: usize = 4096;
/// The most rows that a member is validated on, and the even draws that stand for each of their forecasts.
const VALIDATION_ROWS: usize = 1536;
const VALIDATION_DRAWS: usize = 64;
/// The weights of two terms beside the energy score. The expectation's root mean square error teaches interpolation
/// between particles; its mean error would not be proper, and would inflate the likeliest answer. Cross-entropy
/// clears away stray mass, which the energy score barely sees.
const EXPECTATION: f64 = 0.3;
const CROSS_ENTROPY: f64 = 0.05;
const DROPOUT: f64 = 0.1;
/// Noisy data are learned within about this many steps. What goes on longer needs precision, so dropout then fades.
const NOISY_STEPS: f64 = 500.0;
/// The share of labels that training hides, so that the network learns what to make of an unseen one.
const HIDDEN_LABELS: f64 = 0.02;

/// What all members learn from, on the device.
pub struct Lessons {
    pub inputs: Inputs,
    /// The coordinates of each row's target.
    pub targets: Tensor,
    /// The coordinates of the particles, and those whitened.
    pub particles: Tensor,
    pub whitened: Tensor,
}

impl Clone for Lessons {
    fn clone(&self) -> Self {
        let [targets, particles, whitened] =
            [&self.targets, &self.particles, &self.whitened].map(Tensor::shallow_clone);
        Self { inputs: self.inputs.map(Tensor::shallow_clone), targets, particles, whitened }
    }
}

pub struct Learner {
    lessons: Lessons,
    random: StdRng,
    optimiser: Optimiser,
    /// How many of the parameters belong to the query network.
    queries: usize,
    depth: usize,
    batch_size: usize,
    /// The training rows, and how many of them this epoch has left.
    rows: Vec<i64>,
    left: usize,
    slots: Slots,
    /// The rows and the particles that it is validated on.
    validation: [Tensor; 2],
    /// Dropout's factors, less 1. A stretch at a random offset serves as a fresh mask.
    masks: Tensor,
    /// The energy scores of the steps since the last validation.
    scores: Vec<Tensor>,
    best: Tensor,
}

impl Learner {
    /// A member that trains on the first of `rows` and is validated on the second.
    pub fn new(
        lessons: Lessons,
        encoder: &Encoder,
        tuning: &Tuning,
        (rows, mut held): (Vec<i64>, Vec<i64>),
        slots: Slots,
        seed: u64,
    ) -> Self {
        let (mut random, device) = (StdRng::seed_from_u64(seed), lessons.targets.device());
        let mut parameters = query_parameters(encoder, tuning);
        let queries = parameters.len();
        parameters.extend(key_parameters(lessons.particles.size()[1]));
        let optimiser = Optimiser::new(&parameters, device, &mut random);
        held.shuffle(&mut random);
        held.truncate(VALIDATION_ROWS);
        // In the pool's order, so that even draws are well spread.
        let count = VALIDATION_PARTICLES.min(slots.targets.len() + slots.generated.len());
        let drawn = particle_indices(&slots.draw(count, &mut random), device).msort();
        let validation = [indices(&held, device), drawn];
        let batch_size = tuning.batch_size.min(rows.len());
        let mask = |_| if random.random_bool(DROPOUT) { -1.0 } else { (DROPOUT / (1.0 - DROPOUT)) as f32 };
        let masks = Tensor::from_slice(&(0..2 * batch_size * tuning.width).map(mask).collect::<Vec<_>>());
        let (best, masks) = (optimiser.average.copy(), masks.to_device(device));
        Self {
            lessons,
            random,
            optimiser,
            queries,
            depth: tuning.depth,
            batch_size,
            rows,
            left: 0,
            slots,
            validation,
            masks,
            scores: Vec::new(),
            best,
        }
    }

    fn next_batch(&mut self) -> Vec<i64> {
        if self.left < self.batch_size {
            self.rows.shuffle(&mut self.random);
            self.left = self.rows.len();
        }
        self.left -= self.batch_size;
        self.rows[self.left..][..self.batch_size].to_vec()
    }

    /// Trains on one batch of rows against one draw of particles.
    pub fn step(&mut self, rate: f64) -> Result<()> {
        let (batch, slots) = (self.next_batch(), self.slots.draw(STEP_PARTICLES, &mut self.random));
        let Self { lessons, random, masks, .. } = self;
        let device = masks.device();
        let (rows, drawn) = (indices(&batch, device), particle_indices(&slots, device));
        let mut inputs = lessons.inputs.select(&rows);
        if inputs.codes.numel() > 0 {
            let shown = (0..inputs.codes.numel()).map(|_| i64::from(!random.random_bool(HIDDEN_LABELS)));
            inputs.codes *= indices(&shown.collect::<Vec<_>>(), device).view_as(&inputs.codes);
        }
        let (query, key) = self.optimiser.views.split_at(self.queries);
        let count = masks.numel() as i64 / 2;
        let strength = (NOISY_STEPS / f64::from(self.optimiser.steps)).min(1.0);
        let mask = |_| masks.narrow(0, random.random_range(0..count), count) * strength + 1.0;
        let masks = (0..self.depth).map(mask).collect();
        let whitened = lessons.whitened.index_select(0, &drawn);
        let batch = Batch { inputs, masks, particles: whitened, hidden: own_particles(&batch, &slots) };
        let (particles, targets) = (lessons.particles.index_select(0, &drawn), lessons.targets.index_select(0, &rows));
        let gradient = network::gradient(query, key, &batch, &mut |logits| {
            let energy = crate::energy_score(logits, &particles, &targets, None, "euclidean", None)?.mean(None);
            let miss = (crate::attention(logits, &particles, None, "euclidean")? - &targets).norm();
            let surprise = crate::cross_entropy(logits, &particles, &targets, 0.0, None, "euclidean")?;
            self.scores.push(energy.detach());
            Ok(energy + miss * (EXPECTATION / (self.batch_size as f64).sqrt()) + surprise.mean(None) * CROSS_ENTROPY)
        })?;
        self.optimiser.step(gradient, rate);
        Ok(())
    }

    /// The mean energy score of the recent training steps, and that of the averaged weights on held-out rows.
    pub fn validate(&mut self) -> Result<(f64, f64)> {
        let ([rows, drawn], lessons) = (&self.validation, &self.lessons);
        let member = self.member(&self.optimiser.average, &lessons.whitened.index_select(0, drawn));
        let (particles, flat) = (lessons.particles.index_select(0, drawn), drawn.zeros_like().to_kind(Kind::Float));
        let score = |rows: &Tensor| {
            let masses = ensemble::masses(std::slice::from_ref(&member), &flat, &lessons.inputs.select(rows));
            let draws = gather(&particles, &draw_evenly(&masses, VALIDATION_DRAWS));
            let targets = lessons.targets.index_select(0, rows);
            crate::energy_score(&draws.select(2, 0).zeros_like(), &draws, &targets, None, "euclidean", None)
        };
        let held = Tensor::cat(&rows.split(super::BATCH as i64, 0).iter().map(score).collect::<Result<Vec<_>>>()?, 0);
        let trained = Tensor::stack(&std::mem::take(&mut self.scores), 0);
        Ok((trained.mean(None).double_value(&[]), held.mean(None).double_value(&[])))
    }

    /// Remembers the averaged weights as the best so far.
    pub fn keep(&mut self) {
        self.best.copy_(&self.optimiser.average);
    }

    /// The member at its best, with a key for each particle.
    pub fn finish(&self) -> Member {
        self.member(&self.best, &self.lessons.whitened)
    }

    fn member(&self, weights: &Tensor, whitened: &Tensor) -> Member {
        let mut query = self.optimiser.unflatten(weights);
        let keys = network::keys(&query.split_off(self.queries), whitened);
        Member { query, keys }
    }
}

fn indices(values: &[i64], device: Device) -> Tensor {
    Tensor::from_slice(values).to_device(device)
}

fn particle_indices(slots: &[Slot], device: Device) -> Tensor {
    indices(&slots.iter().map(|slot| slot.particle).collect::<Vec<_>>(), device)
}

/// The flat indices of the logits whose particle came from the row itself. At prediction a row's own target is not among the
/// particles, so in training it must not be either.
fn own_particles(batch: &[i64], slots: &[Slot]) -> Vec<i64> {
    let places: HashMap<i64, usize> = batch.iter().enumerate().map(|(place, &row)| (row, place)).collect();
    let mut own = vec![Vec::new(); batch.len()];
    for (column, slot) in slots.iter().enumerate() {
        if let Some(&place) = slot.row.and_then(|row| places.get(&row)) {
            own[place].push((place * slots.len() + column) as i64);
        }
    }
    own.into_iter().filter(|cells| cells.len() < slots.len()).flatten().collect()
}
