use anyhow::Result;
use tch::Tensor;

use crate::ops::call::Call;
use crate::ops::measure::reference::Formula;

pub fn attention(call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    Ok(formula.finish(formula.mass.unsqueeze(1).matmul(&formula.space.embed(&formula.particles))))
}
