//! A forecast's distinct answers.

use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

use super::clusters::{PATCHES, label};
use super::draw::{draw_evenly, gather};
use super::readout::read_out;
use super::{Forecast, Readout};
use crate::kernel::gemm::matrix;
use crate::kernel::memory::Dense;
use crate::kernel::runtime::parallel_rows;

/// Evenly spaced draws that stand for one forecast.
const DRAWS: usize = 512;
/// The most coordinates of draws to hold at once.
const CHUNK: usize = 1 << 22;

/// The likeliest distinct answers of each row, likeliest first.
pub struct Answers {
    /// `[rows, count, *point]`. Where a row has fewer answers, the rest are NaN.
    pub points: Tensor,
    /// `[rows, count]`, with 0 for an absent answer.
    pub probabilities: Tensor,
}

/// Up to [`PATCHES`] groups of draws in each row.
pub(super) struct Groups {
    /// `[rows, PATCHES, *point]`. An absent group has some point of the set.
    pub centres: Tensor,
    /// `[rows, PATCHES]`: the share of the draws in each, and their mean distance from its centre.
    pub shares: Tensor,
    pub spreads: Tensor,
}

/// Which way to group the draws.
#[derive(Clone, Copy)]
pub(super) enum Grouping {
    Answers,
    Patches,
}

/// `points [rows, count, *point]`, with NaN where `absent [rows, count]` holds.
pub(super) fn blank(points: &Tensor, absent: &Tensor) -> Tensor {
    points.flatten(2, -1).masked_fill(&absent.unsqueeze(2), f64::NAN).view_as(points)
}

impl Forecast<'_> {
    /// The `count` likeliest answers. Two answers are distinct if the forecast thins out between them.
    pub fn answers(&self, count: usize) -> Result<Answers> {
        ensure!((1..=PATCHES).contains(&count), "expected 1 to {PATCHES} answers, got {count}");
        let Groups { centres, shares, .. } = self.groups(Grouping::Answers)?;
        if let Some((pull, estimate)) = self.direct() {
            let mut likeliest = centres.select(1, 0);
            likeliest.copy_(&pull.apply(&self.model.set, &likeliest, &estimate.to_device(Device::Cpu))?.0);
        }
        let [points, probabilities] = [centres, shares].map(|all| all.narrow(1, 0, count as i64));
        Ok(Answers { points: blank(&points, &probabilities.eq(0.0)), probabilities })
    }

    /// `[rows, DRAWS]`: the group of each of the particles `drawn`.
    fn labels(&self, drawn: &Tensor, grouping: Grouping) -> Tensor {
        let (drawn, coordinates) = (&Dense::<i64>::new(drawn)[..], Dense::<f32>::new(&self.model.coordinates));
        let width = self.model.coordinates.size()[1] as usize;
        let coordinates = matrix(&coordinates, width);
        let (dimension, resolution) = (self.model.space().dimension(), self.model.about.resolution as f32);
        let mut labels = vec![0; drawn.len()];
        parallel_rows(&mut labels, DRAWS, DRAWS * PATCHES * width, |rows, out| {
            for (drawn, out) in drawn[rows.start * DRAWS..].chunks(DRAWS).zip(out.chunks_mut(DRAWS)) {
                let draws =
                    ndarray::Array2::from_shape_fn((width, DRAWS), |(i, j)| coordinates[(drawn[j] as usize, i)]);
                let other = &mut [0; DRAWS];
                match grouping {
                    Grouping::Answers => label(draws.view(), dimension, resolution, out, other),
                    Grouping::Patches => label(draws.view(), dimension, resolution, other, out),
                }
            }
        });
        Tensor::from_slice(&labels).view([-1, DRAWS as i64])
    }

    pub(super) fn groups(&self, grouping: Grouping) -> Result<Groups> {
        let (rows, space, particles) = (self.rows() as i64, self.model.space(), self.particles());
        let drawn = draw_evenly(&self.masses, DRAWS);
        let indices = Tensor::arange(PATCHES as i64, (Kind::Int64, Device::Cpu)).view([1, -1, 1]);
        let inside = self.labels(&drawn, grouping).unsqueeze(1).eq_tensor(&indices).flatten(0, 1);
        let shares = inside.sum_dim_intlist(1, false, Kind::Double) / DRAWS as f64;
        let mut centres = particles.index_select(0, &shares.zeros_like().to_kind(Kind::Int64));
        let mut spreads = shares.zeros_like();
        for present in shares.nonzero().squeeze_dim(1).split((CHUNK / DRAWS / space.width()).max(1) as i64, 0) {
            let logits =
                Tensor::where_scalar(&inside.index_select(0, &present), 0.0, f64::NEG_INFINITY).to_kind(Kind::Double);
            let own = gather(&particles, &drawn.index_select(0, &present.floor_divide_scalar(PATCHES as i64)));
            let found = read_out(&self.model.set, Readout::Auto, &logits, &own, None)?;
            let _ = spreads.index_copy_(
                0,
                &present,
                &crate::wasserstein(&logits, &own, &found, None, &space.to_string(), 1.0)?,
            );
            let _ = centres.index_copy_(0, &present, &found);
        }
        let [centres, shares, spreads] = [centres, shares, spreads].map(|all| all.unflatten(0, [rows, PATCHES as i64]));
        Ok(Groups { centres, shares, spreads })
    }
}
