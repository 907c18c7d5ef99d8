//! A fused operator's formula, a tile of rows at a time, so that it too never holds all the logits.

use anyhow::Result;
use tch::Tensor;

use super::back::Parts;
use crate::ops::call::{Call, Shape};
use crate::ops::measure::Measure;
use crate::ops::operator::{self, Backward, Results};

/// The formula holds several arrays with this many numbers: a point for each particle of each row.
const TILE: usize = 1 << 24;

/// How the rows of a call are cut up.
pub struct Tiled {
    rows: i64,
    step: i64,
    /// The dimensions that make up the rows, and the slots of the tensors that have them.
    rank: usize,
    rowwise: Vec<usize>,
}

impl Tiled {
    /// The tiles of a fused call that needs several.
    pub fn new(call: &Call) -> Result<Option<Self>> {
        if !call.has("query") {
            return Ok(None);
        }
        let measure = Measure::new(call)?;
        let partners = call.optional("pairs").unwrap_or(1.0) as usize;
        let step = (TILE / measure.count() / measure.space.embedding().width() / partners).max(1);
        Ok((measure.rows() > step).then(|| Self {
            rows: measure.rows() as i64,
            step: step as i64,
            rank: measure.batch.len(),
            rowwise: measure.plan(&[]).rowwise.iter().filter_map(|name| call.slot(name)).collect(),
        }))
    }

    /// The rows of `tensor` in the tile from `start`.
    fn cut(&self, tensor: &Tensor, start: i64) -> Tensor {
        tensor.flatten(0, self.rank as i64 - 1).narrow(0, start, self.step.min(self.rows - start))
    }

    /// Each tile's first row and its call.
    fn calls<'a>(&self, call: &Call<'a>) -> impl Iterator<Item = (i64, Call<'a>)> {
        (0..self.rows).step_by(self.step as usize).map(move |start| {
            let own =
                |slot, x: &Tensor| if self.rowwise.contains(&slot) { self.cut(x, start) } else { x.shallow_clone() };
            let tensors: Vec<_> =
                call.tensors.iter().enumerate().map(|(slot, x)| Some(own(slot, x.as_ref()?))).collect();
            let shapes =
                tensors.iter().map(|x| x.as_ref().map(|x| Shape { sizes: x.size(), kind: x.kind() })).collect();
            (start, Call { shapes, tensors, words: call.words.clone(), ..*call })
        })
    }

    pub fn forward(&self, call: &Call) -> Result<Results> {
        let parts = self.calls(call).map(|(_, call)| operator::forward(&call, true)).collect::<Result<Vec<_>>>()?;
        let [output, saved] = [0, 1].map(|i| Tensor::cat(&parts.iter().map(|part| &part[i]).collect::<Vec<_>>(), 0));
        Ok((output, Some(saved)))
    }

    pub fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        let names = &call.entry.tensors;
        let wanted: Vec<usize> = (0..names.len()).filter(|&slot| back.wants(&names[slot])).collect();
        let mut gradients: Vec<Parts> = wanted.iter().map(|_| Parts::default()).collect();
        for (start, tile) in self.calls(call) {
            let results = [&back.output, &back.saved, &back.upstream].map(|result| self.cut(result, start));
            let found = operator::backward(&tile, true, results, wanted.clone())?;
            for ((slot, parts), part) in wanted.iter().zip(&mut gradients).zip(found) {
                if self.rowwise.contains(slot) { parts.push(part) } else { parts.add(part.to_kind(call.kind())) }
            }
        }
        for (slot, parts) in wanted.into_iter().zip(gradients) {
            back.set(&names[slot], parts.whole().expect("there are tiles"));
        }
        Ok(())
    }
}
