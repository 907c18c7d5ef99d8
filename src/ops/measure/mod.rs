//! What the operators on a measure share. This file checks its shapes.

pub mod bundle;
pub mod cuda;
pub mod draw;
mod head;
pub mod index;
pub mod labels;
mod loader;
mod needs;
pub mod pairwise;
pub mod partners;
pub mod pick;
pub mod rank;
pub mod reference;
pub mod row;
mod share;
mod tiles;
pub mod walk;
mod walk_back;
mod weights;

use anyhow::{Result, bail, ensure};

use super::call::{Call, agree, elements, show};
use super::operator::Plan;
use super::registry::NOISE;
use crate::space::{Manifold, Space};

/// How a fused operator makes a logit from a query and a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Score {
    Dot,
    Distance,
}

/// The shapes of a batch of measures.
pub struct Measure {
    /// The leading dimensions of the logits or queries.
    pub batch: Vec<i64>,
    /// `[N]`, or `[N, Q]` with weights.
    pub atoms: Vec<i64>,
    pub space: Space,
    /// Whether all rows have the same particles.
    pub shared: bool,
    /// For a fused operator.
    pub score: Option<Score>,
}

impl Measure {
    /// Checks whichever of the logits, head, weights, particles and target the operator takes.
    pub fn new(call: &Call) -> Result<Self> {
        let (first, last) = if call.has("query") { ("query", "D") } else { ("logits", "N") };
        let Some((&length, batch)) = call.sizes(first).split_last() else {
            bail!("`{first}` expected shape [..., {last}], got []");
        };
        let (mut atoms, mut score) = (vec![length], None);
        if first == "query" {
            let keys = call.sizes("keys");
            ensure!(keys.len() == 2, "`keys` expected shape [N, D], got {}", show(keys));
            ensure!(length != 0, "`query` expected a width of at least 1, got 0");
            call.expect("keys", &[keys[0], length])?;
            call.expect("bias", &keys[..1])?;
            atoms[0] = keys[0];
            score = Some(match call.word("score") {
                "dot" => Score::Dot,
                "distance" => Score::Distance,
                other => bail!("`score` expected dot or distance, got `{other}`"),
            });
        }
        if call.has("weights") {
            let weights = call.sizes("weights");
            ensure!(weights.len() == 2, "`weights` expected shape [N, Q], got {}", show(weights));
            atoms.push(weights[1]);
            call.expect("weights", &atoms)?;
        }
        ensure!(!atoms.contains(&0), "expected at least one particle, got {}", show(&atoms));
        let (space, shared) = if call.has("particles") {
            let (space, leading) = call.space("particles")?;
            let (own, point) = ([batch, &atoms].concat(), space.point_shape());
            if !agree(leading, &atoms) && !agree(leading, &own) {
                let [shared, own] = [&atoms, &own].map(|leading| show(&[&leading[..], &point].concat()));
                let expected = if batch.is_empty() { shared } else { format!("{shared} or {own}") };
                bail!("`particles` expected shape {expected}, got {}", show(call.sizes("particles")));
            }
            call.expect("target", &[batch, &point].concat())?;
            (space, leading.len() == atoms.len())
        } else {
            (crate::space::Factor { manifold: Manifold::Euclidean, size: 1, scale: None }.into(), true)
        };
        Ok(Self { batch: batch.to_vec(), atoms, space, shared, score })
    }

    /// The number of measures.
    pub fn rows(&self) -> usize {
        elements(&self.batch)
    }

    /// The number of particles of each.
    pub fn count(&self) -> usize {
        elements(&self.atoms)
    }

    /// The plan for an output of sizes `each` per row.
    pub fn plan(&self, each: &[i64]) -> Plan {
        let mut rowwise = vec!["logits", "query", "target", NOISE];
        rowwise.extend((!self.shared).then_some("particles"));
        Plan::new(&self.batch, each, rowwise)
    }

    /// The sizes of a tensor with `each` per row.
    pub fn per_row(&self, each: &[i64]) -> Vec<i64> {
        [&self.batch, each].concat()
    }
}

/// What nearly every CPU kernel on a measure needs.
pub mod prelude {
    pub use anyhow::Result;

    pub use super::Measure;
    pub use super::needs::{Needs, SHORT};
    pub use super::row::Row;
    pub use super::share::Per;
    pub use super::tiles::Tile;
    pub use super::walk::Walk;
    pub use super::walk_back::Slopes;
    pub use crate::kernel::memory::Dense;
    pub(crate) use crate::kernel::simd::simd;
    pub use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut};
    pub(crate) use crate::kernel::sums::{sums, total};
    pub use crate::ops::call::Call;
    pub use crate::ops::operator::{Backward, Results};
}
