//! A model's read-out as an operator, so that scripted, compiled and exported modules can ask their set too.

use std::cell::RefCell;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use tch::Tensor;

use crate::model::{Pull, Readout, read_out};
use crate::ops::call::Call;
use crate::ops::operator::{Backward, Operator, Plan, Results, differentiate};
use crate::set::Set;

pub struct ReadOut;

/// The set of a call. Building one is slow, so each thread keeps its last.
fn set(call: &Call) -> Result<Set> {
    thread_local!(static LAST: RefCell<Option<(String, Tensor, Set)>> = const { RefCell::new(None) });
    let (text, numbers) = (call.word("set"), call.tensor("numbers").detach().to_device(tch::Device::Cpu));
    LAST.with_borrow_mut(|last| {
        if let Some((.., set)) = last.as_ref().filter(|last| last.0 == text && last.1.equal(&numbers)) {
            return Ok(set.clone());
        }
        let set = Set::restore(&serde_json::from_str(text)?, Some(&numbers).filter(|numbers| numbers.numel() > 0))?;
        Ok(last.insert((text.to_owned(), numbers.copy(), set)).2.clone())
    })
}

impl Operator for ReadOut {
    fn schema(&self) -> &'static str {
        "_read_out(Tensor particles, Tensor logits, Tensor numbers, Tensor? estimate, str space, str set, \
         str readout, float share, float reach) -> Tensor"
    }

    fn typeless(&self) -> &'static [&'static str] {
        &["numbers"]
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let logits = call.sizes("logits");
        let rows = &logits[..logits.len().saturating_sub(1)];
        Ok(Plan::new(rows, &call.space("particles")?.0.point_shape(), vec!["logits", "estimate"]))
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let readout = Readout::from_str(call.word("readout"), false).map_err(|_| {
            anyhow!("`readout` expected auto, median, mean, medoid, mode or expectation, got {}", call.word("readout"))
        })?;
        let rows = |name: &str| call.tensor(name).atleast_2d().flatten(0, -2);
        let estimate = call.has("estimate").then(|| rows("estimate"));
        let direct =
            estimate.as_ref().map(|it| (Pull { share: call.number("share"), reach: call.number("reach") }, it));
        Ok((read_out(&set(call)?, readout, &rows("logits"), call.tensor("particles"), direct)?, None))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        self.reference(call)
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        differentiate(call, back)
    }
}
