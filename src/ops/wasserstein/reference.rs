use anyhow::Result;
use tch::Tensor;

use crate::ops::call::Call;
use crate::ops::measure::reference::Formula;
use crate::space::formula::{root, total, where_positive};

pub fn wasserstein(call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    let (distances, p) = (root(&formula.squared()), call.number("p"));
    if p == 1.0 {
        return Ok(formula.finish(total(&(&formula.mass * distances))));
    }
    // Scaling by the farthest particle with mass keeps the powers in range.
    let distances = distances.masked_fill(&formula.mass.eq(0.0), 0.0);
    let unit = where_positive(&distances.detach().amax(-1, true), 1.0, Tensor::copy);
    let mean = total(&(&formula.mass * (distances / &unit).pow_tensor_scalar(p)));
    Ok(formula.finish(where_positive(&mean, 0.0, |mean| mean.pow_tensor_scalar(1.0 / p)) * unit.squeeze_dim(-1)))
}
