//! Training and prediction on the CPU kernels.

use anyhow::Result;
use tch::Tensor;

use super::head::Head;
use super::layers::Pass;
use super::{Batch, LABEL, Loss, with_labels};
use crate::kernel::gemm::matrix;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::simd::{Block, flat};

fn dense(tensors: &[Tensor]) -> Vec<Dense<f32>> {
    tensors.iter().map(Dense::new).collect()
}

fn slices(dense: &[Dense<f32>]) -> Vec<&[f32]> {
    dense.iter().map(|numbers| &numbers[..]).collect()
}

pub fn gradient(query: &[Tensor], key: &[Tensor], batch: &Batch, loss: Loss) -> Result<Tensor> {
    let (layers, inputs) = tch::no_grad(|| with_labels(query, &batch.inputs));
    let [x, y] = [&inputs, &batch.particles].map(|tensor| (Dense::new(tensor), tensor.size()[1] as usize));
    let (all_query, all_key, masks) = (dense(query), dense(key), dense(&batch.masks));
    let (all_query, all_key) = (slices(&all_query), slices(&all_key));
    let queries = Pass::forward(&all_query[..layers.len()], matrix(&x.0, x.1), &slices(&masks));
    let keys = Pass::forward(&all_key, matrix(&y.0, y.1), &[]);

    let (head, rows, count) = (Head::new(keys.out.view()), batch.inputs.rows(), keys.out.view().nrows());
    let (mut distances, mut row) = (vec![Block::ZERO; rows * head.groups()], vec![Block::ZERO; head.groups()]);
    head.distances(queries.out.view(), &mut distances);
    let mut logits = Fresh::<f32>::empty(&[rows, count]);
    for (i, out) in logits.numbers().chunks_mut(count).enumerate() {
        row.copy_from_slice(&distances[i * head.groups()..][..head.groups()]);
        head.logits(queries.out.view().row(i), &mut row);
        out.copy_from_slice(&flat(&row)[..count]);
    }
    batch.hidden.iter().for_each(|&cell| logits.numbers()[cell as usize] = f32::NEG_INFINITY);
    let logits = logits.tensor().set_requires_grad(true);
    let slope = Tensor::f_run_backward(&[loss(&logits)?], &[&logits], false, false)?;
    let [for_queries, for_keys] = head.backward(queries.out.view(), &mut distances, &Dense::new(&slope[0]));

    let sizes = || all_query.iter().chain(&all_key).map(|numbers| numbers.len());
    let mut gradient = Fresh::<f32>::zeros(&[sizes().sum()]);
    let mut rest = gradient.numbers();
    let mut pieces: Vec<_> = sizes().map(|size| rest.split_off_mut(..size).expect("the sizes add up")).collect();
    keys.backward(for_keys.view(), &mut pieces[query.len()..], y.1);
    let numbers = batch.inputs.numbers.size()[1] as usize;
    let for_labels = queries.backward(for_queries.view(), &mut pieces[..layers.len()], numbers);
    let (table, label) = (&mut pieces[query.len() - 1], LABEL as usize);
    let codes = Dense::<i64>::new(&batch.inputs.codes);
    for (&code, slope) in codes.iter().zip(for_labels.numbers().chunks(label)) {
        table[code as usize * label..].iter_mut().zip(slope).for_each(|(out, slope)| *out += slope);
    }
    Ok(gradient.tensor())
}

/// The outputs of a network that is not training.
pub fn outputs(layers: &[Tensor], x: &Tensor) -> Tensor {
    let (layers, (rows, columns)) = (dense(layers), x.size2().expect("inputs are a matrix"));
    let (layers, x) = (slices(&layers), Dense::new(x));
    let out = Pass::forward(&layers, matrix(&x, columns as usize), &[]).out;
    Tensor::from_slice(out.numbers()).view([rows, out.view().ncols() as i64])
}
