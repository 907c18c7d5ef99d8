//! The networks in libtorch operations, which serve every device and which the CPU kernels are tested against.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::{Batch, FALL, Keys, LATENT, LEAST_SQUARE, Loss, SHARPNESS, with_labels};

/// A residual network with a linear path beside it. `masks` holds dropout's factors for each hidden layer, or nothing.
pub fn forward(layers: &[Tensor], x: &Tensor, masks: &[Tensor]) -> Tensor {
    let [hidden @ .., weight, bias, linear] = layers else { unreachable!("a network has an output layer") };
    let mut state = x.shallow_clone();
    for (layer, pair) in hidden.chunks(2).enumerate() {
        let mut change = pair[1].addmm(&state, &pair[0]).silu();
        if let Some(mask) = masks.get(layer) {
            change = mask.view_as(&change) * change;
        }
        state = if layer == 0 { change } else { state + change };
    }
    bias.addmm(&state, weight).addmm(x, linear)
}

/// `bias − 3 exp(sharpness) ‖query − key‖`, `[rows, particles]`.
fn logits(queries: &Tensor, keys: &Tensor) -> Tensor {
    let split = |both: &Tensor| (both.narrow(1, 0, 1), both.narrow(1, 1, LATENT));
    let ((sharpness, query), (bias, key)) = (split(queries), split(keys));
    let square = |x: &Tensor| x.square().sum_dim_intlist(1, true, None);
    let squared = (square(&query) + square(&key).tr()).addmm(&(query * -2.0), &key.tr());
    bias.tr() - squared.clamp_min(LEAST_SQUARE).sqrt() * (sharpness.clamp(SHARPNESS.0, SHARPNESS.1).exp() * FALL)
}

/// The gradient of `loss` for `weights`, flat.
pub fn differentiate<'a>(
    weights: impl IntoIterator<Item = &'a Tensor>,
    loss: impl FnOnce(&[Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    let leaves: Vec<_> = weights.into_iter().map(|weight| weight.detach().set_requires_grad(true)).collect();
    let loss = loss(&leaves)?;
    // tch crashes on one that has none.
    ensure!(loss.requires_grad(), "expected a loss with a gradient");
    let gradients = Tensor::f_run_backward(&[loss], &leaves, false, false)?;
    Ok(Tensor::cat(&gradients.iter().map(|piece| piece.flatten(0, -1)).collect::<Vec<_>>(), 0))
}

pub fn gradient(query: &[Tensor], key: &[Tensor], batch: &Batch, loss: Loss) -> Result<Tensor> {
    differentiate(query.iter().chain(key), |leaves| {
        let (query, key) = leaves.split_at(query.len());
        let (layers, inputs) = with_labels(query, &batch.inputs);
        let logits = logits(&forward(layers, &inputs, &batch.masks), &forward(key, &batch.particles, &[]));
        let hidden = Tensor::from_slice(&batch.hidden).to_device(logits.device());
        loss(&logits.flatten(0, 1).index_fill(0, &hidden, f64::NEG_INFINITY).view_as(&logits))
    })
}

pub fn masses(queries: &[Tensor], keys: &[&Keys], prior: &Tensor) -> Tensor {
    let each = queries.iter().zip(keys).map(|(queries, keys)| (logits(queries, &keys.tensor) + prior).softmax(1, None));
    each.reduce(|sum, masses| sum + masses).expect("there is a member") / keys.len() as f64
}
