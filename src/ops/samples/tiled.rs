//! Sums over all pairs in libtorch operations, in memory linear in the number of points.

use anyhow::Result;
use tch::{Kind, Tensor};

/// The most numbers in one tile of pairs.
const TILE: i64 = 1 << 24;

/// `Σᵢⱼ aᵢ bⱼ term(xᵢ, yⱼ)` in float64, for rows `x` and `y`. `term` gets a column of some `x` and a row of all `y`.
///
/// Autograd would keep every tile. So each is differentiated at once, and the gradients join the graph as a linear term.
pub fn pair_sum(inputs: [&Tensor; 4], term: impl Fn(&Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    let differentiate = inputs.iter().any(|input| (*input * 1.0).requires_grad());
    let leaves = inputs.map(|input| input.detach().set_requires_grad(differentiate));
    let [x, a, y, b] = &leaves;
    let (rows, mut sum) = ((TILE / y.numel() as i64).max(1), Tensor::zeros([], (Kind::Double, x.device())));
    let mut gradients = leaves.each_ref().map(Tensor::zeros_like);
    for start in (0..x.size()[0]).step_by(rows as usize) {
        let terms = term(&x.slice(0, start, start + rows, 1).unsqueeze(1), &y.unsqueeze(0));
        let part = terms.to_kind(Kind::Double).mv(b).dot(&a.slice(0, start, start + rows, 1));
        sum += part.detach();
        if differentiate {
            let found = Tensor::f_run_backward(&[part], &leaves, false, false)?;
            gradients.iter_mut().zip(found).for_each(|(gradient, found)| *gradient += found);
        }
    }
    let linear = inputs.iter().zip(gradients).map(|(&input, gradient)| ((input - input.detach()) * gradient).sum(None));
    Ok(linear.fold(sum, |sum, term| sum + term))
}
