//! Read-outs that return some of the particles, on a GPU.

use tch::Tensor;

use super::prelude::*;
use crate::kernel::cuda::least::{LEAST, Selection, least};
use crate::kernel::cuda::{Address, Program};
use crate::ops::measure::pick::{Pick, Picking};

/// `Entries` in `pick.cu`.
#[repr(C)]
struct Arguments<'a> {
    selection: Selection<'a>,
    matrix: Address<'a>,
    sign: f64,
}

impl Walk {
    /// The `k` least entries of each row of `sign · matrix`, and their indices.
    pub fn least(&self, matrix: &Tensor, sign: f64, k: i64) -> Result<(Tensor, Tensor)> {
        let program = Program::new(self.kind).with(&[LEAST, source!("pick.cu")]);
        let (rows, count) = matrix.size2()?;
        least(self.gpu, [rows, count, k], self.kind, |teams, selection| {
            let arguments = Arguments { selection, matrix: matrix.into(), sign };
            // SAFETY: the selection was made for the sizes of the matrix, which has the walk's type.
            unsafe { self.gpu.launch(&program, "least_entries", teams, &arguments) }
        })
    }
}

/// The indices `[R, K]` of the chosen particles, with −1 in spoiled rows, and any second result.
fn choose<P: Pick>(gpu: Gpu, call: &Call) -> Result<Results> {
    let walk = Walk::new(gpu, call, View::Intrinsic)?.holding_masses();
    let [indices, second] = walk.map(|tile| {
        let log_mass = walk.masses(tile, true)?;
        let (indices, second) = P::cuda(call, &walk, tile, &log_mass)?;
        let spoiled = log_mass.narrow(1, 0, 1).isnan();
        let second = second.unwrap_or_else(|| log_mass.narrow(1, 0, 0));
        Ok([indices.masked_fill(&spoiled, -1), second.masked_fill(&spoiled, f64::NAN)])
    })?;
    Ok((indices, Some(second).filter(|second| second.numel() > 0)))
}

impl<P: Pick> Kernels for Picking<P> {
    fn space(&self, call: &Call) -> Result<Option<Space>> {
        Walk::space(call)
    }

    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results> {
        Self::gather(call, |_| choose::<P>(gpu, call))
    }

    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()> {
        Self::scatter(call, back, |_| choose::<P>(gpu, call))
    }
}
