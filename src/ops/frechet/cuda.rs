use super::Centre;
use crate::kernel::cuda::File;
use crate::ops::measure::cuda::prelude::*;

/// A thread holds the whole Hessian.
const MOST_WIDTH: usize = 12;

impl Centre {
    /// Whether the centre is a plain average.
    fn is_flat(self, space: &Space) -> bool {
        self == Self::Mean && space.is_flat()
    }

    fn fold(self, walk: &Walk, files: &[File]) -> Fold {
        let (flat, width) = (self.is_flat(&walk.space), walk.space.width() as i64);
        let mut fold = walk.fold(&[&[source!("local.cu")], files].concat());
        fold.room += walk.padded() + if flat { 0 } else { width * (width + 1) / 2 };
        fold.define("MEDIAN", self == Self::Median).define("FLAT", flat)
    }
}

/// The `numbers` of `solve.cu`, which follow `restart::search`.
fn effort(walk: &Walk) -> [f64; 3] {
    let factors = || walk.space.factors.iter();
    if factors().all(|factor| factor.manifold.convexity_radius().is_none()) {
        return [0.0; 3];
    }
    let (starts, descents, gap) = super::restart::effort(walk.count as usize, factors().map(|factor| factor.scale()));
    [starts as f64, descents as f64, gap]
}

impl Kernels for Centre {
    fn space(&self, call: &Call) -> Result<Option<Space>> {
        Ok(Walk::space(call)?.filter(|space| self.is_flat(space) || space.width() <= MOST_WIDTH))
    }

    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results> {
        let mut walk = Walk::new(gpu, call, View::Intrinsic)?;
        let (mut fold, width) =
            (self.fold(&walk, &[source!("descent.cu"), source!("solve.cu")]), walk.space.width() as i64);
        fold.numbers = effort(&walk);
        walk.temporary = 2 * fold.numbers[0] as i64 * (walk.padded() + 4);
        let [out, saved] = walk.map(|tile| {
            let (saved, starts) = ([tile.rows, width + 1], [tile.rows, walk.temporary]);
            let saved = gpu.empty(&saved, walk.kind)?;
            fold.tensors = [Some(saved.shallow_clone()), Some(gpu.empty(&starts, walk.kind)?)];
            Ok([walk.run_own(tile, &fold, "solve", width)?, saved])
        })?;
        Ok((out, Some(saved)))
    }

    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()> {
        let (walk, saved) = (Walk::new(gpu, call, View::Intrinsic)?, back.saved.contiguous());
        walk.backward(back, |tile| {
            let mut fold = self.fold(&walk, &[source!("kernel.cu")]);
            fold.tensors[0] = Some(tile.part(&saved, walk.rows));
            Ok((fold, None))
        })
    }
}
