//! The networks that make a row's query and a particle's key, and the logits that compare the two.

use tch::Tensor;

use super::encoder::{Encoder, Inputs};
use super::settings::Tuning;

/// Coordinates of a query or a key. Each has one more output in front: a query's sharpness, a key's bias.
pub const LATENT: i64 = 32;
/// Coordinates of a label's vector.
const LABEL: i64 = 8;
const KEY_WIDTH: i64 = 64;
const KEY_DEPTH: usize = 2;
/// How fast logits fall with distance, at a sharpness of 0.
const FALL: f64 = 3.0;

/// A tensor of a network.
pub struct Parameter {
    pub name: String,
    pub shape: Vec<i64>,
    /// It starts uniform between minus this and this.
    pub bound: f64,
}

/// A residual network with a linear path beside it, as tensors in the order of [`Layers::parameters`].
struct Layers<'a>(&'a [Tensor]);

impl Layers<'_> {
    fn parameters(inputs: i64, width: i64, depth: usize, linear: f64) -> Vec<Parameter> {
        let mut all = Vec::new();
        let mut add = |name: String, shape: &[i64], gain: f64, fan_in: i64| {
            all.push(Parameter { name, shape: shape.to_vec(), bound: gain / (fan_in as f64).sqrt() })
        };
        for layer in 0..depth {
            let fan_in = if layer == 0 { inputs } else { width };
            add(format!("hidden.{layer}.weight"), &[fan_in, width], 1.0, fan_in);
            add(format!("hidden.{layer}.bias"), &[width], 1.0, fan_in);
        }
        add("out.weight".into(), &[width, 1 + LATENT], 0.3, width);
        add("out.bias".into(), &[1 + LATENT], 0.0, width);
        add("linear.weight".into(), &[inputs, 1 + LATENT], linear, inputs);
        all
    }

    /// `noise` may change each hidden layer's output.
    fn forward(&self, x: &Tensor, noise: &mut dyn FnMut(Tensor) -> Tensor) -> Tensor {
        let [hidden @ .., weight, bias, linear] = self.0 else { unreachable!("a network has an output layer") };
        let mut state = x.shallow_clone();
        for (layer, pair) in hidden.chunks(2).enumerate() {
            let change = noise(pair[1].addmm(&state, &pair[0]).silu());
            state = if layer == 0 { change } else { state + change };
        }
        bias.addmm(&state, weight).addmm(x, linear)
    }
}

/// The tensors that [`queries`] takes.
pub fn query_parameters(encoder: &Encoder, tuning: &Tuning) -> Vec<Parameter> {
    let inputs = encoder.numbers() as i64 + LABEL * encoder.categories() as i64;
    let mut all = Layers::parameters(inputs, tuning.width as i64, tuning.depth, 0.1);
    if encoder.categories() > 0 {
        // Starting from 0, a label that a member never meets acts as an unseen one.
        all.push(Parameter { name: "labels".into(), shape: vec![encoder.table_rows() as i64, LABEL], bound: 0.0 });
    }
    all
}

/// The tensors that [`keys`] takes, for particles with this many coordinates.
pub fn key_parameters(coordinates: i64) -> Vec<Parameter> {
    Layers::parameters(coordinates, KEY_WIDTH, KEY_DEPTH, 1.0)
}

/// `[rows, 1 + LATENT]`.
pub fn queries(parameters: &[Tensor], inputs: &Inputs, noise: &mut dyn FnMut(Tensor) -> Tensor) -> Tensor {
    match parameters {
        [layers @ .., table] if inputs.codes.size()[1] > 0 => {
            let labels = Tensor::embedding(table, &inputs.codes, -1, false, false).flatten(1, 2);
            Layers(layers).forward(&Tensor::cat(&[&inputs.numbers, &labels], 1), noise)
        }
        layers => Layers(layers).forward(&inputs.numbers, noise),
    }
}

/// `[particles, 1 + LATENT]`, from their whitened coordinates.
pub fn keys(parameters: &[Tensor], whitened: &Tensor) -> Tensor {
    Layers(parameters).forward(whitened, &mut |hidden| hidden)
}

/// `bias − 3 exp(sharpness) ‖query − key‖`, `[rows, particles]`.
pub fn logits(queries: &Tensor, keys: &Tensor) -> Tensor {
    let split = |both: &Tensor| (both.narrow(1, 0, 1), both.narrow(1, 1, LATENT));
    let ((sharpness, query), (bias, key)) = (split(queries), split(keys));
    let square = |x: &Tensor| x.square().sum_dim_intlist(1, true, None);
    let squared = (square(&query) + square(&key).tr()).addmm(&(query * -2.0), &key.tr());
    bias.tr() - squared.clamp_min(1e-6).sqrt() * (sharpness.clamp(-8.0, 6.0).exp() * FALL)
}
