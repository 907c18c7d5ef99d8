//! The default network's training: each step scores a random draw of the particles.

use std::collections::HashMap;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::{Kind, Tensor};

use super::loss::Loss;
use super::{Course, Rows, Step, in_batches};
use crate::model::draw::{draw_evenly, gather};
use crate::model::encoder::Encoder;
use crate::model::ensemble::{self, Member};
use crate::model::network::{self, Batch, Parameter, key_parameters, query_parameters};
use crate::model::pool::{Slot, Slots};
use crate::model::settings::Tuning;

/// Particles in a training step, and the most in a validation.
const STEP_PARTICLES: usize = 256;
const VALIDATION_PARTICLES: usize = 4096;
/// The even draws that stand for a forecast in a validation.
const VALIDATION_DRAWS: usize = 64;
/// The share of units dropped, for up to this many training rows. More rows need less.
const DROPOUT: (f64, f64) = (0.25, 5000.0);
/// Noisy data are learned within about this share of the steps. What goes on longer needs precision, so dropout then fades.
const NOISY: f64 = 0.125;

pub struct Attending {
    /// The query network's, and then the key network's.
    parameters: Vec<Parameter>,
    queries: usize,
    tuning: Tuning,
    /// The coordinates of the particles, and those whitened.
    particles: Tensor,
    whitened: Tensor,
    slots: Slots,
    /// The particles that it is validated on.
    validation: Tensor,
    /// Dropout's factors, less 1. A stretch at a random offset serves as a fresh mask.
    masks: Tensor,
}

impl Attending {
    pub fn new(
        encoder: &Encoder,
        tuning: &Tuning,
        [particles, whitened]: &[Tensor; 2],
        slots: Slots,
        rows: usize,
        random: &mut StdRng,
    ) -> Self {
        let mut parameters = query_parameters(encoder, tuning);
        let queries = parameters.len();
        parameters.extend(key_parameters(particles.size()[1]));
        // In the pool's order, so that even draws are well spread.
        let count = VALIDATION_PARTICLES.min(slots.targets.len() + slots.generated.len());
        let validation = indices(&slots.draw(count, random), particles).msort();
        let dropout = DROPOUT.0 * (DROPOUT.1 / rows as f64).min(1.0);
        let mask = |_| if random.random_bool(dropout) { -1.0 } else { (dropout / (1.0 - dropout)) as f32 };
        let masks: Vec<f32> = (0..2 * tuning.batch_size * tuning.width).map(mask).collect();
        let masks = Tensor::from_slice(&masks).to_device(particles.device());
        let (particles, whitened) = (particles.alias(), whitened.alias());
        Self { parameters, queries, tuning: *tuning, particles, whitened, slots, validation, masks }
    }

    /// The member with these `weights`, and a key for each particle.
    pub fn finish(&self, weights: &[Tensor]) -> Member {
        self.member(weights, &self.whitened)
    }

    fn member(&self, weights: &[Tensor], whitened: &Tensor) -> Member {
        let (query, key) = weights.split_at(self.queries);
        Member {
            query: query.iter().map(Tensor::alias).collect(),
            keys: network::outputs(key, whitened).into(),
            anchored: None,
        }
    }
}

impl Course for Attending {
    fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    fn gradient(&self, weights: &[Tensor], step: Step) -> Result<(Tensor, Tensor)> {
        let (Rows { inputs, targets }, random, loss) = (step.rows, step.random, self.tuning.loss);
        let slots = self.slots.draw(STEP_PARTICLES, random);
        let (drawn, count) = (indices(&slots, &self.particles), (inputs.rows() * self.tuning.width) as i64);
        let strength = (NOISY * self.tuning.steps as f64 / f64::from(step.number)).min(1.0);
        let mask = |_| self.masks.narrow(0, random.random_range(0..count), count) * strength + 1.0;
        let (masks, hidden) = ((0..self.tuning.depth).map(mask).collect(), own_particles(step.indices, &slots));
        let batch = Batch { inputs, masks, particles: self.whitened.index_select(0, &drawn), hidden };
        let ((query, key), particles) = (weights.split_at(self.queries), self.particles.index_select(0, &drawn));
        let mut score = Tensor::new();
        let gradient =
            network::gradient(query, key, &batch, &mut |logits| loss.total(logits, &particles, &targets, &mut score))?;
        Ok((score, gradient))
    }

    fn score(&self, weights: &[Tensor], rows: &Rows) -> Result<Tensor> {
        let member = [self.member(weights, &self.whitened.index_select(0, &self.validation))];
        let particles = self.particles.index_select(0, &self.validation);
        let (flat, loss) = (self.validation.zeros_like().to_kind(Kind::Float), self.tuning.loss);
        in_batches(rows, |Rows { inputs, targets }| {
            let masses = ensemble::masses(&member, &flat, &inputs);
            if loss != Loss::EnergyScore {
                return loss.score(&masses.log(), &particles, &targets);
            }
            let draws = gather(&particles, &draw_evenly(&masses, VALIDATION_DRAWS));
            let logits = draws.select(2, 0).zeros_like();
            Ok(crate::energy_score(&logits, &draws, &targets, None, "euclidean", None)?.mean(None))
        })
    }
}

/// The particles of `slots`, on the device of `like`.
fn indices(slots: &[Slot], like: &Tensor) -> Tensor {
    Tensor::from_slice(&slots.iter().map(|slot| slot.particle).collect::<Vec<_>>()).to_device(like.device())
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
