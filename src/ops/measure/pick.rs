//! Read-outs that return some of the particles, exactly as they were given.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::index::{gather, scatter};
use super::reference::Formula;
use super::{Measure, cuda};
use crate::kernel::memory::{Dense, Fresh, with_real};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::Real;
use crate::ops::call::Call;
use crate::ops::cuda::Kernels;
use crate::ops::operator::{Backward, Operator, Plan, Results};

/// An operator that chooses particles. Its gradient goes to those, and none to the logits.
pub trait Pick: Sync {
    /// [`Operator::schema`].
    const SCHEMA: &str;
    /// [`Operator::is_random`].
    const RANDOM: bool = false;
    /// Whether it has a second result. Otherwise the indices take that place, for the backward pass.
    const SECOND: bool = false;

    /// [`Operator::plan`]. The provided method is for one particle per row.
    fn plan(_call: &Call, measure: &Measure) -> Result<Plan> {
        Ok(measure.plan(&measure.space.point_shape()))
    }

    /// The indices `[R, K]` of the chosen particles, and any second result.
    fn reference(call: &Call, formula: &Formula) -> Results;

    /// The same on the CPU, with −1 for a row with no mass.
    fn cpu<T: Real>(call: &Call, measure: &Measure) -> Result<Results>;

    /// The same for a tile on a GPU, given the logarithms of its masses.
    fn cuda(call: &Call, walk: &cuda::Walk, tile: &cuda::Tile, log_mass: &Tensor) -> Result<Results>;
}

/// The [`Operator`] of a [`Pick`].
pub struct Picking<P>(pub P);

/// `[1 or R, M, W]`.
fn given(call: &Call, measure: &Measure) -> Tensor {
    let sets = if measure.shared { 1 } else { measure.rows() };
    call.real("particles").reshape([sets, measure.count(), measure.space.width()].map(|size| size as i64))
}

/// The particles at `indices`, which has as many for each row.
fn copy_chosen<T: Real>(call: &Call, measure: &Measure, indices: &[i64]) -> Tensor {
    let (given, width) = (call.dense::<T>("particles"), measure.space.width());
    let (each, stride) = (indices.len() / measure.rows().max(1), if measure.shared { 0 } else { measure.count() });
    let mut out = Fresh::<T>::empty(&[indices.len(), width]);
    parallel_rows(out.numbers(), each * width, 2 * each * width, |rows, out| {
        let (given, indices) = (&given[rows.start * stride * width..], &indices[rows.start * each..]);
        match width {
            // With a known width a copy is no call.
            1 => copy_points(given, indices, [each, stride, 1], out),
            2 => copy_points(given, indices, [each, stride, 2], out),
            3 => copy_points(given, indices, [each, stride, 3], out),
            4 => copy_points(given, indices, [each, stride, 4], out),
            _ => copy_points(given, indices, [each, stride, width], out),
        }
    });
    out.tensor()
}

#[inline(always)]
fn copy_points<T: Real>(given: &[T], indices: &[i64], [each, stride, width]: [usize; 3], out: &mut [T]) {
    let (mut start, mut left) = (0, each);
    for (&index, out) in indices.iter().zip(out.chunks_exact_mut(width)) {
        match usize::try_from(index) {
            Ok(index) => out.copy_from_slice(&given[(start + index) * width..][..width]),
            Err(_) => out.fill(T::nan()),
        }
        (start, left) = if left == 1 { (start + stride, each) } else { (start, left - 1) };
    }
}

impl<P: Pick> Picking<P> {
    fn saves_indices(call: &Call) -> bool {
        call.keep && !P::SECOND
    }

    fn choose(call: &Call, measure: &Measure) -> Result<Results> {
        with_real!(call.kind(), |T| P::cpu::<T>(call, measure))
    }

    /// The forward pass on a GPU, given what chooses the indices.
    pub(super) fn gather(call: &Call, choose: impl FnOnce(&Measure) -> Result<Results>) -> Result<Results> {
        let measure = Measure::new(call)?;
        let (indices, second) = choose(&measure)?;
        let points = gather(&given(call, &measure), &indices.clamp_min(0));
        Ok((points.masked_fill(&indices.lt(0).unsqueeze(-1), f64::NAN), second))
    }

    /// The backward pass on any device, likewise.
    pub(super) fn scatter(
        call: &Call,
        back: &mut Backward,
        choose: impl FnOnce(&Measure) -> Result<Results>,
    ) -> Result<()> {
        if back.wants("particles") {
            let measure = Measure::new(call)?;
            let (indices, given) = (choose(&measure)?.0, given(call, &measure));
            let upstream = back
                .upstream
                .reshape([-1, measure.space.width() as i64])
                .masked_fill(&indices.lt(0).view([-1, 1]), 0.0);
            back.set("particles", scatter(&given, &indices.clamp_min(0), &upstream));
        }
        Ok(())
    }
}

impl<P: Pick> Operator for Picking<P> {
    fn schema(&self) -> &'static str {
        P::SCHEMA
    }

    fn is_random(&self) -> bool {
        P::RANDOM
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let measure = Measure::new(call)?;
        let plan = P::plan(call, &measure)?;
        let indices = plan.output[..plan.output.len() - measure.space.point_rank()].to_vec();
        Ok(if Self::saves_indices(call) { plan.saving(indices, Kind::Int64) } else { plan })
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let formula = Formula::new(call)?;
        let (indices, second) = P::reference(call, &formula);
        let points = gather(&given(call, &Measure::new(call)?), &indices);
        Ok((formula.finish(points), second.map(|second| formula.finish(second))))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        let measure = Measure::new(call)?;
        let (indices, second) = Self::choose(call, &measure)?;
        let points = with_real!(call.kind(), |T| copy_chosen::<T>(call, &measure, &Dense::new(&indices)));
        Ok((points, if Self::saves_indices(call) { Some(indices) } else { second }))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        let saved = (Self::saves_indices(call) && back.saved.numel() > 0).then(|| back.saved.shallow_clone());
        Self::scatter(call, back, |measure| match saved {
            Some(indices) => Ok((indices.reshape([measure.rows() as i64, -1]), None)),
            None => Self::choose(call, measure),
        })
    }
}
