//! The backward pass of the walk.

use anyhow::Result;
use tch::Tensor;

use super::{Arguments, Fold, Logits, Tile, Walk};
use crate::kernel::cuda::Teams;
use crate::ops::operator::Backward;

/// A gradient that comes a tile at a time.
#[derive(Default)]
pub struct Parts(Vec<Tensor>);

impl Parts {
    /// Takes the next rows.
    pub fn push(&mut self, part: Tensor) {
        self.0.push(part);
    }

    /// Takes a term of the whole.
    pub fn add(&mut self, part: Tensor) {
        match self.0.first_mut() {
            Some(sum) => *sum += part,
            None => self.0.push(part),
        }
    }

    /// The gradient, if any part came.
    pub fn whole(mut self) -> Option<Tensor> {
        if self.0.len() > 1 { Some(Tensor::cat(&self.0, 0)) } else { self.0.pop() }
    }
}

/// The sum over the first dimension.
pub fn sum_pieces(pieces: Tensor) -> Tensor {
    if pieces.size()[0] == 1 { pieces.squeeze_dim(0) } else { pieces.sum_dim_intlist(0, false, None) }
}

/// One tile's gradients, each in pieces along its first dimension but for the logits'.
struct Found {
    logits: Option<Tensor>,
    targets: Option<Tensor>,
    particles: Option<Tensor>,
    shares: Option<Tensor>,
}

impl Walk {
    fn tile_back(&self, tile: &Tile, fold: &Fold, upstream: &Tensor, back: &Backward) -> Result<Found> {
        let (teams, padded) = (self.teams(tile), self.padded());
        let make = |wanted: bool, sizes: &[i64], kind| wanted.then(|| self.gpu.empty(sizes, kind)).transpose();
        let pieces = Teams::across(self.gpu, self.count, tile.rows).all.splits;
        let chunk = if self.measure.shared { (tile.rows - 1) / pieces + 1 } else { 1 };
        let chunks = (tile.rows - 1) / chunk + 1;
        let scored = ["logits", "query", "keys", "bias"].iter().any(|name| back.wants(name));
        let found = Found {
            logits: make(scored, &tile.logits.size(), self.kinds()[1])?,
            targets: make(back.wants("target"), &[teams.all.splits, tile.rows, padded], self.kind)?,
            particles: make(back.wants("particles"), &[chunks, self.count, padded], self.kind)?,
            shares: make(back.wants("weights"), &[chunks, self.count], self.kind)?,
        };
        let summaries = make(found.particles.is_some() || found.shares.is_some(), &[tile.rows, fold.room], self.kind)?;
        let common = Arguments {
            upstream: upstream.into(),
            summaries: (&summaries).into(),
            ..self.arguments(tile, fold, teams.all)
        };
        let rows = Arguments { slopes: (&found.logits).into(), pulls: (&found.targets).into(), ..common };
        let columns =
            Arguments { pulls: (&found.particles).into(), share_slopes: (&found.shares).into(), chunk, ..common };
        // SAFETY: the walk's tensors have the sizes that `Measure` checked, and the others those made here.
        unsafe {
            self.launch(fold, "backward", teams, rows)?;
            if summaries.is_some() {
                self.launch(fold, "columns", Teams::each(chunks * self.count), columns)?;
            }
        }
        Ok(found)
    }

    /// Finds every wanted gradient. For each tile, `prepare` gives the fold and any gradient for
    /// [`Walk::particles`] that the fold leaves out.
    pub fn backward(
        &self,
        back: &mut Backward,
        mut prepare: impl FnMut(&Tile) -> Result<(Fold, Option<Tensor>)>,
    ) -> Result<()> {
        let upstream = back.upstream.to_kind(self.kind).contiguous();
        let [mut logits, mut targets, mut particles, mut shares] = std::array::from_fn(|_| Parts::default());
        let mut head = if let Logits::Fused(head) = &self.logits { Some(head.gradients(back)) } else { None };
        for tile in self.tiles() {
            let tile = tile?;
            let (fold, extra) = prepare(&tile)?;
            let found = self.tile_back(&tile, &fold, &tile.part(&upstream, self.rows), back)?;
            match (found.logits, &mut head) {
                (Some(slopes), Some(head)) => head.add(&tile, &slopes)?,
                (slopes, _) => slopes.into_iter().for_each(|slopes| logits.push(slopes)),
            }
            found.targets.into_iter().for_each(|pieces| targets.push(sum_pieces(pieces)));
            found.shares.into_iter().for_each(|pieces| shares.add(sum_pieces(pieces)));
            if let Some(pieces) = found.particles {
                let mut slope = if self.measure.shared { sum_pieces(pieces).unsqueeze(0) } else { pieces };
                extra.into_iter().for_each(|extra| slope += extra);
                if self.measure.shared { particles.add(slope) } else { particles.push(slope) }
            }
        }
        logits.whole().into_iter().for_each(|gradient| back.set("logits", gradient));
        head.into_iter().for_each(|head| head.finish(back));
        for (name, points, parts) in [("target", &self.targets, targets), ("particles", &self.particles, particles)] {
            if let (Some(points), Some(slope)) = (points, parts.whole()) {
                back.set(name, points.read_back(&slope)?);
            }
        }
        if let (Some(weights), Some(slope)) = (&self.weights, shares.whole()) {
            back.set("weights", weights.read_back(&slope));
        }
        Ok(())
    }
}
