use tch::Tensor;

use super::{EnergyScore, saves_potentials};
use crate::ops::measure::cuda::Tile;
use crate::ops::measure::cuda::pairwise::Pairwise;
use crate::ops::measure::cuda::prelude::*;
use crate::ops::registry::NOISE;

fn pairwise<'a>(call: &Call, walk: &'a Walk, tile: &Tile) -> Result<Pairwise<'a>> {
    let noise = call.has(NOISE).then(|| tile.part(call.tensor(NOISE), walk.rows));
    Ok(Pairwise::new(walk, tile, walk.masses(tile, false)?, noise))
}

fn fold(walk: &Walk, potentials: Tensor) -> Fold {
    let mut fold = walk.fold(&[source!("kernel.cu")]);
    fold.tensors[0] = Some(potentials);
    fold
}

impl Kernels for EnergyScore {
    fn space(&self, call: &Call) -> Result<Option<Space>> {
        Walk::space(call)
    }

    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results> {
        let walk = Walk::new(gpu, call, View::Embedded)?.holding_masses();
        let saved = saves_potentials(call).then(|| gpu.empty(&[walk.rows, walk.count], walk.kind)).transpose()?;
        let [out] = walk.map(|tile| {
            let potentials = pairwise(call, &walk, tile)?.potentials()?;
            saved.iter().for_each(|saved| tile.part(saved, walk.rows).copy_(&potentials));
            Ok([walk.run(tile, &fold(&walk, potentials), 1)?])
        })?;
        Ok((out, saved))
    }

    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()> {
        let walk = Walk::new(gpu, call, View::Embedded)?.holding_masses();
        let saved = (back.saved.numel() > 0).then(|| back.saved.contiguous());
        let factors = back.wants("particles").then(|| -back.upstream.masked_fill(&back.output.isnan(), 0.0));
        walk.backward(back, |tile| {
            if let (Some(saved), None) = (&saved, &factors) {
                return Ok((fold(&walk, tile.part(saved, walk.rows)), None));
            }
            let pairwise = pairwise(call, &walk, tile)?;
            let potentials =
                saved.as_ref().map_or_else(|| pairwise.potentials(), |saved| Ok(tile.part(saved, walk.rows)));
            let pull = factors.as_ref().map(|factors| pairwise.pull(&tile.part(factors, walk.rows)));
            Ok((fold(&walk, potentials?), pull.transpose()?))
        })
    }
}
