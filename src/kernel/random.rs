//! Tensors from a generator of our own, so that a seed gives the same result whatever else draws from PyTorch's.

use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use tch::Tensor;
use tch::kind::Element;

/// Filled by `next`, in order.
pub fn filled<T: Element>(shape: &[i64], next: impl FnMut() -> T) -> Tensor {
    let numbers: Vec<T> = std::iter::repeat_with(next).take(shape.iter().product::<i64>() as usize).collect();
    Tensor::from_slice(&numbers).view(shape)
}

/// Standard normal numbers in float64.
pub fn normal(shape: &[i64], random: &mut StdRng) -> Tensor {
    filled::<f64>(shape, || random.sample(StandardNormal))
}
