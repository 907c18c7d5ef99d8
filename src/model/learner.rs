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
use super::loss::Loss;
use super::network::{self, Batch, key_parameters, query_parameters};
use super::optimiser::Optimiser;
use super::pool::{Slot, Slots};
use super::settings::{Training, Tuning};

/// Particles in a training step, and the most in a validation.
const STEP_PARTICLES: usize = 256;
const VALIDATION_PARTICLES: usize = 4096;
/// The most rows that a member is validated on, and the even draws that stand for each of their forecasts.
const VALIDATION_ROWS: usize = 1536;
const VALIDATION_DRAWS: usize = 64;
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
    /// The tensors that keep their random start. They come before the optimiser's.
    fixed: Vec<Tensor>,
    /// How many of all the tensors belong to the query network.
    queries: usize,
    tuning: Tuning,
    batch_size: usize,
    /// The training rows, and how many of them this epoch has left.
    rows: Vec<i64>,
    left: usize,
    slots: Slots,
    /// The rows and the particles that it is validated on.
    validation: [Tensor; 2],
    /// Dropout's factors, less 1. A stretch at a random offset serves as a fresh mask.
    masks: Tensor,
    /// The scores of the steps since the last validation.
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
        let keys = || key_parameters(lessons.particles.size()[1]);
        parameters.extend(tuning.anchored.map_or_else(keys, |anchored| anchored.last_parameters(tuning)));
        let is_fixed = tuning.anchored.is_some_and(|anchored| anchored.training != Training::All);
        let (fixed, moving) = parameters.split_at(if is_fixed { queries } else { 0 });
        let fixed = fixed.iter().map(|parameter| parameter.start(&mut random).to_device(device)).collect();
        let optimiser = Optimiser::new(moving, device, &mut random);
        held.shuffle(&mut random);
        held.truncate(VALIDATION_ROWS);
        // In the pool's order, so that even draws are well spread.
        let count = VALIDATION_PARTICLES.min(slots.targets.len() + slots.generated.len());
        let drawn = particle_indices(&slots.draw(count, &mut random), device).msort();
        let validation = [indices(&held, device), drawn];
        let batch_size = tuning.batch_size.min(rows.len());
        let dropout = super::knob("DROP", DROPOUT);
        let mask = |_| if random.random_bool(dropout) { -1.0 } else { (dropout / (1.0 - dropout)) as f32 };
        let masks = Tensor::from_slice(&(0..2 * batch_size * tuning.width).map(mask).collect::<Vec<_>>());
        let (best, masks) = (optimiser.average.copy(), masks.to_device(device));
        Self {
            lessons,
            random,
            optimiser,
            fixed,
            queries,
            tuning: *tuning,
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

    /// Trains on one batch of rows against one draw of particles, or against all anchors.
    pub fn step(&mut self, rate: f64) -> Result<()> {
        let (batch, slots) = (self.next_batch(), self.slots.draw(STEP_PARTICLES, &mut self.random));
        let ((query, key), grouped) = (self.parameters(&self.optimiser.views), self.grouped());
        let Self { lessons, random, masks, tuning, .. } = self;
        let device = masks.device();
        let (rows, drawn) = (indices(&batch, device), particle_indices(&slots, device));
        let mut inputs = lessons.inputs.select(&rows);
        if inputs.codes.numel() > 0 {
            let shown = (0..inputs.codes.numel()).map(|_| i64::from(!random.random_bool(HIDDEN_LABELS)));
            inputs.codes *= indices(&shown.collect::<Vec<_>>(), device).view_as(&inputs.codes);
        }
        let noise = super::knob("NOISE", 0.0);
        if noise > 0.0 {
            inputs.numbers = &inputs.numbers + inputs.numbers.randn_like() * noise;
        }
        let particles = grouped.unwrap_or_else(|| lessons.particles.index_select(0, &drawn));
        let targets = lessons.targets.index_select(0, &rows);
        let loss = &mut |logits: &Tensor| {
            let score = tuning.loss.score(logits, &particles, &targets)?;
            self.scores.push(score.detach());
            tuning.loss.total(score, logits, &particles, &targets)
        };
        let gradient = if let Some(anchored) = tuning.anchored {
            anchored.gradient(&query, &key[0], &inputs, loss)
        } else {
            let count = masks.numel() as i64 / 2;
            let strength = (super::knob("NOISY", NOISY_STEPS) / f64::from(self.optimiser.steps)).min(1.0);
            let mask = |_| masks.narrow(0, random.random_range(0..count), count) * strength + 1.0;
            let (masks, particles) = ((0..tuning.depth).map(mask).collect(), lessons.whitened.index_select(0, &drawn));
            network::gradient(&query, &key, &Batch { inputs, masks, particles, hidden: own_particles(&batch, &slots) }, loss)
        };
        self.optimiser.step(gradient?, rate);
        Ok(())
    }

    /// With anchors, the particles as `[anchors, neighbours, coordinates]`.
    fn grouped(&self) -> Option<Tensor> {
        self.tuning.anchored.map(|anchored| self.lessons.particles.unflatten(0, [anchored.anchors as i64, -1]))
    }

    /// Finds the last layer of paper 1's network in one step.
    pub fn solve(&mut self) -> Result<()> {
        let (Some(anchored), Some(grouped)) = (self.tuning.anchored, self.grouped()) else { return Ok(()) };
        let rows = indices(&self.rows, self.masks.device());
        let label = |rows: Tensor| {
            let targets = self.lessons.targets.index_select(0, &rows);
            let nearest = crate::nearest(&targets, &grouped.select(1, 0), 1, "euclidean")?.1;
            Ok((self.lessons.inputs.select(&rows), nearest.view(-1)))
        };
        let last = anchored.solve(&self.fixed, rows.split(VALIDATION_ROWS as i64, 0).into_iter().map(label))?;
        self.optimiser.average = last.flatten(0, 1);
        self.keep();
        self.scores.push(self.score(&rows.slice(0, 0, VALIDATION_ROWS as i64, 1))?);
        Ok(())
    }

    /// The mean score of the averaged weights on `rows`.
    fn score(&self, rows: &Tensor) -> Result<Tensor> {
        let (drawn, lessons, loss) = (&self.validation[1], &self.lessons, self.tuning.loss);
        let member = self.member(&self.optimiser.average, &lessons.whitened.index_select(0, drawn));
        let particles = self.grouped().unwrap_or_else(|| lessons.particles.index_select(0, drawn));
        let flat = drawn.zeros_like().to_kind(Kind::Float);
        let score = |rows: &Tensor| {
            let (inputs, targets) = (lessons.inputs.select(rows), lessons.targets.index_select(0, rows));
            let masses = || ensemble::masses(std::slice::from_ref(&member), &flat, &inputs);
            let mean = match member.anchored {
                Some(anchored) => loss.score(&anchored.logits(&member.query, &member.keys, &inputs), &particles, &targets),
                None if loss != Loss::EnergyScore => loss.score(&masses().log(), &particles, &targets),
                None => {
                    let draws = gather(&particles, &draw_evenly(&masses(), VALIDATION_DRAWS));
                    let logits = draws.select(2, 0).zeros_like();
                    Ok(crate::energy_score(&logits, &draws, &targets, None, "euclidean", None)?.mean(None))
                }
            };
            Ok(mean? * rows.numel() as f64)
        };
        let sums = rows.split(super::BATCH as i64, 0).iter().map(score).collect::<Result<Vec<_>>>()?;
        Ok(Tensor::stack(&sums, 0).sum(None) / rows.numel() as f64)
    }

    /// The mean score of the recent training steps, and that of the averaged weights on held-out rows.
    pub fn validate(&mut self) -> Result<(f64, f64)> {
        let trained = Tensor::stack(&std::mem::take(&mut self.scores), 0);
        Ok((trained.mean(None).double_value(&[]), self.score(&self.validation[0])?.double_value(&[])))
    }

    /// Remembers the averaged weights as the best so far.
    pub fn keep(&mut self) {
        self.best.copy_(&self.optimiser.average);
    }

    /// The member at its best, with a key for each particle.
    pub fn finish(&self) -> Member {
        self.member(&self.best, &self.lessons.whitened)
    }

    /// The tensors of the query network and of the key network, given those that learn.
    fn parameters(&self, moving: &[Tensor]) -> (Vec<Tensor>, Vec<Tensor>) {
        let mut query: Vec<_> = self.fixed.iter().chain(moving).map(Tensor::shallow_clone).collect();
        let key = query.split_off(self.queries);
        (query, key)
    }

    fn member(&self, weights: &Tensor, whitened: &Tensor) -> Member {
        let ((query, key), anchored) = (self.parameters(&self.optimiser.unflatten(weights)), self.tuning.anchored);
        let keys = if anchored.is_some() { key[0].shallow_clone() } else { network::keys(&key, whitened) };
        Member { query, keys, anchored }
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
