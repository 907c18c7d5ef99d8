use anyhow::Result;
use tch::Tensor;

use crate::ops::call::Call;
use crate::ops::measure::reference::Formula;
use crate::space::formula::total;

pub fn cross_entropy(call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    let log_mass = formula.log_mass.masked_fill(&formula.masked(), 0.0);
    Ok(formula.finish(-total(&(formula.labels(call.number("bandwidth")) * log_mass))))
}
