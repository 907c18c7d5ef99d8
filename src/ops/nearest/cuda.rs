use super::{Nearest, Search};
use crate::kernel::cuda::Address;
use crate::kernel::cuda::least::{LEAST, Selection, least};
use crate::ops::cuda::MOST_COUNT;
use crate::ops::distance::cuda::Pairs;
use crate::ops::measure::cuda::prelude::*;
use crate::ops::measure::index::{gather, scatter};
use crate::space::cuda::Points;

/// `Search` in `kernel.cu`.
#[repr(C)]
struct Arguments<'a> {
    selection: Selection<'a>,
    points: [Address<'a>; 2],
    stride: i64,
}

/// The points and the particles, and how many there are of those for a row.
fn read(gpu: Gpu, call: &Call, search: &Search) -> Result<([Points; 2], i64)> {
    let [points, particles] =
        search.tensors(call).map(|given| Points::read(gpu, &search.space, View::Intrinsic, &given));
    Ok(([points?, particles?], search.leading[search.leading.len() - 1]))
}

impl Kernels for Nearest {
    fn space(&self, call: &Call) -> Result<Option<Space>> {
        let Search { space, leading, .. } = Search::new(call)?;
        Ok((leading[leading.len() - 1] as usize <= MOST_COUNT).then_some(space))
    }

    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results> {
        let search = Search::new(call)?;
        let (both, count) = read(gpu, call, &search)?;
        let program = search.space.program(call.kind()).with(&[LEAST, source!("kernel.cu")]);
        let (rows, stride) = (both[0].working.size()[0], if search.shared() { 0 } else { count });
        let (squared, indices) = least(gpu, [rows, count, search.k], call.kind(), |teams, selection| {
            let arguments = Arguments { selection, points: both.each_ref().map(|x| (&x.working).into()), stride };
            // SAFETY: `Search` checked the sizes of the points and particles, for which the selection was made.
            unsafe { gpu.launch(&program, "nearest", teams, &arguments) }
        })?;
        let spoiled = squared.narrow(1, 0, 1).lt(0.0);
        Ok((squared.sqrt().masked_fill(&spoiled, f64::NAN), Some(indices)))
    }

    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()> {
        let search = Search::new(call)?;
        let ([points, particles], count) = read(gpu, call, &search)?;
        let (indices, all) = (back.saved.reshape([-1, search.k]), particles.working.unflatten(0, [-1, count]));
        let pairs = Pairs::new(gpu, &search.space, [points.working.unsqueeze(1), gather(&all, &indices)]);
        let upstream = back.upstream.masked_fill(&back.output.isnan(), 0.0);
        if back.wants("points") {
            back.set("points", points.read_back(&pairs.pull(0, &upstream)?)?);
        }
        if back.wants("particles") {
            back.set("particles", particles.read_back(&scatter(&all, &indices, &pairs.pull(1, &upstream)?))?);
        }
        Ok(())
    }
}
