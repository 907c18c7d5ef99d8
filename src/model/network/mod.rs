//! The networks that make a row's query and a particle's key, and the logits that compare the two.

mod cpu;
mod head;
mod keys;
mod layers;
mod reference;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::{Device, Tensor};

use super::encoder::{Encoder, Inputs};
use super::settings::Tuning;
pub use keys::Keys;
pub use reference::differentiate;

/// Coordinates of a query or a key. Each has one more output in front: a query's sharpness, a key's bias.
pub const LATENT: i64 = 31;
/// Coordinates of a label's vector.
const LABEL: i64 = 8;
const KEY_WIDTH: i64 = 64;
const KEY_DEPTH: usize = 2;
/// How fast logits fall with distance at a sharpness of 0, and the range of the sharpness.
const FALL: f64 = 3.0;
const SHARPNESS: (f64, f64) = (-8.0, 6.0);
/// Squared distances are at least this, which keeps the slope of their root finite.
const LEAST_SQUARE: f64 = 1e-6;

/// A tensor of a network.
pub struct Parameter {
    pub name: String,
    pub shape: Vec<i64>,
    /// It starts uniform between minus this and this.
    pub bound: f64,
}

impl Parameter {
    /// Its values before training.
    pub fn start(&self, random: &mut StdRng) -> Tensor {
        let draw = |_: i64| (self.bound * random.random_range(-1.0..1.0)) as f32;
        Tensor::from_slice(&(0..self.shape.iter().product()).map(draw).collect::<Vec<_>>()).view(&self.shape[..])
    }
}

/// The tensors of a residual network. `linear` sizes the linear path beside it.
pub fn parameters([inputs, width, outputs]: [i64; 3], depth: usize, linear: f64) -> Vec<Parameter> {
    let mut all = Vec::new();
    let mut add = |name: String, shape: &[i64], gain: f64, fan_in: i64| {
        all.push(Parameter { name, shape: shape.to_vec(), bound: gain / (fan_in as f64).sqrt() })
    };
    for layer in 0..depth {
        let fan_in = if layer == 0 { inputs } else { width };
        add(format!("hidden.{layer}.weight"), &[fan_in, width], 1.0, fan_in);
        add(format!("hidden.{layer}.bias"), &[width], 1.0, fan_in);
    }
    add("out.weight".into(), &[width, outputs], 0.3, width);
    add("out.bias".into(), &[outputs], 0.0, width);
    add("linear.weight".into(), &[inputs, outputs], linear, inputs);
    all
}

/// The weights and biases of a plain stack of layers, sized to keep the variance under ReLU (He et al. 2015).
pub fn plain_parameters(inputs: i64, widths: &[usize]) -> Vec<Parameter> {
    let (mut all, mut fan_in) = (Vec::new(), inputs);
    for (layer, width) in widths.iter().map(|&width| width as i64).enumerate() {
        let bound = (6.0 / fan_in as f64).sqrt();
        all.push(Parameter { name: format!("hidden.{layer}.weight"), shape: vec![fan_in, width], bound });
        all.push(Parameter { name: format!("hidden.{layer}.bias"), shape: vec![width], bound });
        fan_in = width;
    }
    all
}

/// The columns that [`with_labels`] gives.
pub fn input_width(encoder: &Encoder) -> i64 {
    encoder.numbers() as i64 + LABEL * encoder.categories() as i64
}

/// The table of labels, if there are any.
pub fn label_parameters(encoder: &Encoder, bound: f64) -> Option<Parameter> {
    let shape = vec![encoder.table_rows() as i64, LABEL];
    (encoder.categories() > 0).then(|| Parameter { name: "labels".into(), shape, bound })
}

/// The tensors that a member needs for its rows.
pub fn query_parameters(encoder: &Encoder, tuning: &Tuning) -> Vec<Parameter> {
    let default = || row_parameters(encoder, tuning, 1 + LATENT);
    tuning.anchored.map_or_else(default, |anchored| anchored.hidden_parameters(encoder, tuning))
}

/// The tensors that [`queries`] takes, for this many `outputs`.
pub fn row_parameters(encoder: &Encoder, tuning: &Tuning, outputs: i64) -> Vec<Parameter> {
    let mut all = parameters([input_width(encoder), tuning.width as i64, outputs], tuning.depth, 0.1);
    // Starting from 0, a label that a member never meets acts as an unseen one.
    all.extend(label_parameters(encoder, 0.0));
    all
}

/// The tensors that [`keys`] takes, for particles with this many coordinates.
pub fn key_parameters(coordinates: i64) -> Vec<Parameter> {
    parameters([coordinates, KEY_WIDTH, 1 + LATENT], KEY_DEPTH, 1.0)
}

/// A query network's layers, and their input: each row's numbers, then the vectors of its labels.
pub fn with_labels<'a>(parameters: &'a [Tensor], inputs: &Inputs) -> (&'a [Tensor], Tensor) {
    match parameters {
        [layers @ .., table] if inputs.codes.size()[1] > 0 => {
            let labels = Tensor::embedding(table, &inputs.codes, -1, false, false).flatten(1, 2);
            (layers, Tensor::cat(&[&inputs.numbers, &labels], 1))
        }
        layers => (layers, inputs.numbers.shallow_clone()),
    }
}

/// `[rows, outputs]`.
pub fn queries(parameters: &[Tensor], inputs: &Inputs) -> Tensor {
    let (layers, inputs) = with_labels(parameters, inputs);
    outputs(layers, &inputs)
}

/// The outputs of a residual network, which autograd can follow if its `layers` need a gradient.
pub fn outputs(layers: &[Tensor], x: &Tensor) -> Tensor {
    let is_plain = x.device() == Device::Cpu && !layers[0].requires_grad();
    if is_plain { cpu::outputs(layers, x) } else { reference::forward(layers, x, &[]) }
}

/// What a training step looks at.
pub struct Batch {
    pub inputs: Inputs,
    /// Dropout's factors for each hidden layer of the query network, flat.
    pub masks: Vec<Tensor>,
    /// Whitened coordinates.
    pub particles: Tensor,
    /// The logits to mask, as flat indices.
    pub hidden: Vec<i64>,
}

/// Makes one number from a batch's logits.
pub type Loss<'a> = &'a mut dyn FnMut(&Tensor) -> Result<Tensor>;

/// The gradient of `loss` for the tensors of the query network and then of the key network, flat.
pub fn gradient(query: &[Tensor], key: &[Tensor], batch: &Batch, loss: Loss) -> Result<Tensor> {
    let on_cpu = batch.particles.device() == Device::Cpu;
    (if on_cpu { cpu::gradient } else { reference::gradient })(query, key, batch, loss)
}

/// The mean over members of the softmax of their logits plus `prior`: `[rows, particles]`.
pub fn masses(queries: &[Tensor], keys: &[&Keys], prior: &Tensor) -> Tensor {
    (if prior.device() == Device::Cpu { keys::masses } else { reference::masses })(queries, keys, prior)
}

#[cfg(test)]
mod tests {
    use tch::Kind;

    use super::*;

    fn random(shape: &[i64]) -> Tensor {
        Tensor::randn(shape, (Kind::Float, Device::Cpu))
    }

    fn weights(parameters: &[Parameter]) -> Vec<Tensor> {
        parameters.iter().map(|parameter| random(&parameter.shape) * parameter.bound.max(0.1)).collect()
    }

    #[test]
    fn kernel_gradient_matches_autograd() -> Result<()> {
        for (rows, count, categories, depth) in [(7, 21, 0, 1), (33, 48, 2, 3)] {
            let mut query = weights(&parameters([3 + LABEL * categories, 19, 1 + LATENT], depth, 0.1));
            query.extend((categories > 0).then(|| random(&[5, LABEL])));
            let codes = Tensor::randint(5, [rows, categories], (Kind::Int64, Device::Cpu));
            let batch = Batch {
                inputs: Inputs { numbers: random(&[rows, 3]), codes },
                masks: (0..depth).map(|_| random(&[rows * 19]).gt(-1.0).to_kind(Kind::Float)).collect(),
                particles: random(&[count, 2]),
                hidden: vec![0, count + 3],
            };
            let (key, costs) = (weights(&key_parameters(2)), random(&[rows, count]));
            let mut loss = |logits: &Tensor| Ok((logits.softmax(1, None) * &costs).sum(None));
            let expected = reference::gradient(&query, &key, &batch, &mut loss)?;
            let error = cpu::gradient(&query, &key, &batch, &mut loss)? - &expected;
            assert!((error.abs().max() / expected.abs().max()).double_value(&[]) < 1e-3);
        }
        Ok(())
    }

    #[test]
    fn kernel_masses_match_the_formula() {
        let [queries, keys] = [70, 37].map(|count| [0, 1].map(|_| random(&[count, 1 + LATENT]) * 0.3));
        let prior = random(&[37]).index_fill(0, &Tensor::from_slice(&[4i64]), f64::NEG_INFINITY);
        let keys = keys.map(Keys::from);
        let expected = reference::masses(&queries, &keys.each_ref(), &prior);
        assert!(keys::masses(&queries, &keys.each_ref(), &prior).allclose(&expected, 1e-3, 1e-7, false));
    }
}
