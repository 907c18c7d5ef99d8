//! What a fit learns from held-out rows, each forecast only by the networks that did not train on it.

use anyhow::Result;
use rand::rngs::StdRng;
use tch::{Device, Tensor};

use super::direct::{Direct, Pull};
use super::encoder::Inputs;
use super::folds::{Folds, choose};
use super::pool::Slots;
use super::{BATCH, Forecast, Model, Readout, ensemble};

const MOST_ROWS: usize = 4096;

/// Some rows of one fold.
struct Batch {
    fold: usize,
    inputs: Inputs,
    truth: Tensor,
}

pub struct HeldOut<'a> {
    folds: &'a Folds,
    slots: &'a Slots,
    batches: Vec<Batch>,
}

impl<'a> HeldOut<'a> {
    pub fn new(
        folds: &'a Folds,
        slots: &'a Slots,
        points: &Tensor,
        inputs: &Inputs,
        members: usize,
        random: &mut StdRng,
    ) -> Self {
        let (used, mut batches) = (folds.count.min(members), Vec::new());
        for fold in 0..used {
            for rows in choose(&folds.split(fold).1, MOST_ROWS / used, random).split(BATCH as i64, 0) {
                let inputs = inputs.select(&rows.to_device(inputs.numbers.device()));
                batches.push(Batch { fold, inputs, truth: points.index_select(0, &rows) });
            }
        }
        Self { folds, slots, batches }
    }

    fn forecast<'m>(&self, model: &'m Model, batch: &Batch) -> Forecast<'m> {
        let device = model.prior.device();
        let members = model.members[batch.fold..].iter().step_by(self.folds.count);
        let members: Vec<_> = members.map(|member| member.to_device(device)).collect();
        let prior = self.slots.filter(|row| self.folds.trains(batch.fold, row)).prior(model.prior.numel());
        Forecast::new(model, ensemble::masses(&members, &prior.to_device(device), &batch.inputs))
    }

    /// The sorted conformity scores.
    pub fn calibrate(&self, model: &Model) -> Result<Vec<f64>> {
        let scores = self.batches.iter().map(|batch| self.forecast(model, batch).patches()?.scores(&batch.truth));
        Ok(Tensor::cat(&scores.collect::<Result<Vec<_>>>()?, 0).msort().try_into()?)
    }

    /// How predictions should follow `direct`, if at all.
    pub fn choose_pull(&self, model: &Model, direct: &Direct) -> Result<Option<Pull>> {
        let mut columns = [const { Vec::new() }; 3];
        for batch in self.batches.iter().filter(|batch| batch.fold < direct.networks.len()) {
            let mut own = direct.to_device(model.prior.device());
            own.networks = own.networks.into_iter().skip(batch.fold).step_by(self.folds.count).collect();
            let points = self.forecast(model, batch).point(Some(Readout::Auto))?;
            let row = [points, own.estimate(&batch.inputs).to_device(Device::Cpu), batch.truth.alias()];
            columns.iter_mut().zip(row).for_each(|(column, part)| column.push(part));
        }
        let [points, estimate, truth] = columns.map(|parts| Tensor::cat(&parts, 0));
        Pull::choose(&model.set, &points, &estimate, &truth)
    }
}
