//! What an operator provides, and how a call is served from it.

use anyhow::Result;
use tch::{Device, Kind, Tensor};

use super::call::{Call, Shape};
use super::cuda::{Kernels, Route, route};
use crate::kernel::memory::{Fresh, reshaped};
use crate::kernel::runtime::with_autograd;

/// The shapes of a call's results.
pub struct Plan {
    /// The sizes of the output, which has the type [`Call::kind`].
    pub output: Vec<i64>,
    /// What the forward pass leaves for the backward one. An operator with two results returns it second.
    pub saved: Shape,
    /// The sizes of the float64 uniform noise that the call needs, if any.
    pub noise: Option<Vec<i64>>,
    /// The tensors whose leading dimensions are the rows. `vmap` over only those is one call with more rows.
    pub rowwise: Vec<&'static str>,
}

impl Plan {
    /// An output of sizes `each` for every one of `rows`, with nothing saved.
    pub fn new(rows: &[i64], each: &[i64], rowwise: Vec<&'static str>) -> Self {
        let saved = Shape { sizes: [rows, &[0]].concat(), kind: Kind::Float };
        Self { output: [rows, each].concat(), saved, noise: None, rowwise }
    }

    /// With a saved tensor.
    pub fn saving(self, sizes: Vec<i64>, kind: Kind) -> Self {
        Self { saved: Shape { sizes, kind }, ..self }
    }
}

/// The output and what was saved, in any shapes with the planned numbers of elements.
pub type Results = (Tensor, Option<Tensor>);

/// A backward pass: what it starts from, and the gradients that it finds.
pub struct Backward<'a> {
    call: &'a Call<'a>,
    pub output: Tensor,
    pub saved: Tensor,
    pub upstream: Tensor,
    wanted: Vec<usize>,
    gradients: Vec<Option<Tensor>>,
}

impl Backward<'_> {
    /// Whether the tensor `name` was given and needs a gradient.
    pub fn wants(&self, name: &str) -> bool {
        self.call.slot(name).is_some_and(|slot| self.wanted.contains(&slot))
    }

    /// Gives the gradient for `name`, in any shape and floating type. One never given is zero.
    pub fn set(&mut self, name: &str, gradient: Tensor) {
        self.gradients[self.call.slot(name).expect("the tensor was given")] = Some(gradient);
    }

    /// Takes back what was given for `name`, if anything.
    pub fn take(&mut self, name: &str) -> Option<Tensor> {
        self.gradients[self.call.slot(name)?].take()
    }
}

/// An operator. Its messages leave out its name, which the caller adds.
pub trait Operator: Sync {
    /// Its signature, in PyTorch's schema language.
    fn schema(&self) -> &'static str;

    /// Whether a plan may ask for noise.
    fn is_random(&self) -> bool {
        false
    }

    /// Tensors whose type has no say in the one that a call computes in, besides the noise.
    fn typeless(&self) -> &'static [&'static str] {
        &[]
    }

    /// Checks every argument but the tensors' values, and gives the shapes of the results.
    fn plan(&self, call: &Call) -> Result<Plan>;

    /// The formula in libtorch operations, which autograd differentiates. It serves devices without a
    /// kernel, where raising would mean waiting for the device, so a row with invalid values gives NaN.
    /// One that has to wait anyway may raise.
    fn reference(&self, call: &Call) -> Result<Results>;

    /// Its CUDA kernels, if it has any.
    fn cuda(&self) -> Option<&dyn Kernels> {
        None
    }

    /// The CPU kernel.
    fn forward(&self, call: &Call) -> Result<Results>;

    /// The CPU kernel's backward pass.
    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()>;
}

fn device(call: &Call) -> Device {
    call.tensors.iter().flatten().next().expect("an operator takes a tensor").device()
}

fn conform(tensor: Tensor, sizes: &[i64], kind: Kind) -> Tensor {
    reshaped(if tensor.kind() == kind { tensor } else { tensor.to_kind(kind) }, sizes)
}

/// The output and the saved tensor, from a kernel unless the `reference` is asked for or needed.
pub fn forward(call: &Call, reference: bool) -> Result<[Tensor; 2]> {
    let (operator, device) = (call.entry.operator, device(call));
    let Plan { output: sizes, saved: shape, .. } = operator.plan(call)?;
    let (output, saved) = match route(call, device, reference)? {
        Route::Cuda(kernels, gpu) => match kernels.forward(gpu, call)? {
            // Kernels that save nothing read nothing back, so filling it would waste a launch.
            (output, None) => (output, Some(gpu.empty(&shape.sizes, shape.kind)?)),
            results => results,
        },
        Route::Formula => operator.reference(call)?,
        Route::Tiled(tiled) => tiled.forward(call)?,
        Route::Cpu => operator.forward(call)?,
    };
    let saved = saved.unwrap_or_else(|| match device {
        Device::Cpu if shape.sizes.contains(&0) => Fresh::<f32>::empty(&[0]).tensor(),
        _ => Tensor::zeros(&shape.sizes, (shape.kind, device)),
    });
    Ok([conform(output, &sizes, call.kind()), conform(saved, &shape.sizes, shape.kind)])
}

/// The gradients for the tensors in the slots `wanted`, given the output, the saved tensor and the output's gradient.
pub fn backward(call: &Call, reference: bool, results: [Tensor; 3], wanted: Vec<usize>) -> Result<Vec<Tensor>> {
    let ([output, saved, upstream], device) = (results, device(call));
    let gradients = call.tensors.iter().map(|_| None).collect();
    let mut back = Backward { call, output, saved, upstream, wanted, gradients };
    match route(call, device, reference)? {
        Route::Cuda(kernels, gpu) => kernels.backward(gpu, call, &mut back)?,
        Route::Formula => differentiate(call, &mut back)?,
        Route::Tiled(tiled) => tiled.backward(call, &mut back)?,
        Route::Cpu => call.entry.operator.backward(call, &mut back)?,
    }
    let finish = |&slot: &usize| {
        let Shape { sizes, kind } = call.shapes[slot].as_ref().expect("only given tensors are wanted");
        let found = back.gradients[slot].take();
        found.map_or_else(|| Tensor::zeros(sizes, (*kind, device)), |found| conform(found, sizes, *kind))
    };
    Ok(back.wanted.iter().map(finish).collect())
}

/// Runs the formula again, under autograd.
pub fn differentiate(call: &Call, back: &mut Backward) -> Result<()> {
    with_autograd(|| differentiate_recording(call, back))
}

fn differentiate_recording(call: &Call, back: &mut Backward) -> Result<()> {
    let tensors = call.tensors.iter().enumerate().map(|(slot, tensor)| {
        tensor.as_ref().map(|tensor| tensor.detach().set_requires_grad(back.wanted.contains(&slot)))
    });
    let again = Call { shapes: call.shapes.clone(), tensors: tensors.collect(), words: call.words.clone(), ..*call };
    let inputs: Vec<&Tensor> = back.wanted.iter().filter_map(|&slot| again.tensors[slot].as_ref()).collect();
    let output = call.entry.operator.reference(&again)?.0;
    let loss = (output.flatten(0, -1) * back.upstream.detach().flatten(0, -1)).sum(None);
    // An empty sum of each input ties in those that the output does not depend on.
    let loss = inputs.iter().fold(loss, |loss, input| loss + input.unsqueeze(0).narrow(0, 0, 0).sum(None));
    for (&slot, gradient) in back.wanted.iter().zip(Tensor::f_run_backward(&[loss], &inputs, false, false)?) {
        back.gradients[slot] = Some(gradient);
    }
    Ok(())
}

/// Implements [`Operator::forward`] and [`Operator::backward`] by the functions of those names in the
/// module `cpu`, which are generic over the number type.
macro_rules! cpu_kernels {
    () => {
        fn forward(&self, call: &Call) -> anyhow::Result<Results> {
            $crate::kernel::memory::with_real!(call.kind(), |T| cpu::forward::<T>(call))
        }

        fn backward(&self, call: &Call, back: &mut $crate::ops::operator::Backward) -> anyhow::Result<()> {
            $crate::kernel::memory::with_real!(call.kind(), |T| cpu::backward::<T>(call, back))
        }
    };
}
pub(crate) use cpu_kernels;
