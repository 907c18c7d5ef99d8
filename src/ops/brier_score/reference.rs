use anyhow::Result;
use tch::Tensor;

use crate::ops::call::Call;
use crate::ops::measure::reference::Formula;
use crate::space::formula::total;

pub fn brier_score(call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    Ok(formula.finish(total(&(&formula.mass - formula.labels(0.0)).square())))
}
