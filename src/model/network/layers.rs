//! The CPU kernel of a residual network: its forward and backward passes, with one sweep for each activation.

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use crate::kernel::elementary::exp;
use crate::kernel::gemm::{matrix, matrix_mut, multiply};
use crate::kernel::simd::{Block, Lanes, blocks, flat, flat_mut, simd};

/// A matrix whose storage is a whole number of vectors.
pub struct Matrix {
    blocks: Vec<Block<f32>>,
    shape: (usize, usize),
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { blocks: blocks(rows * columns), shape: (rows, columns) }
    }

    /// `bias + x · weight`.
    fn affine(x: ArrayView2<f32>, weight: &[f32], bias: &[f32]) -> Self {
        let mut out = Self::zeros(x.nrows(), bias.len());
        flat_mut(&mut out.blocks).chunks_exact_mut(bias.len()).for_each(|row| row.copy_from_slice(bias));
        multiply(x, matrix(weight, bias.len()), out.view_mut(), true);
        out
    }

    pub fn numbers(&self) -> &[f32] {
        &flat(&self.blocks)[..self.shape.0 * self.shape.1]
    }

    pub fn view(&self) -> ArrayView2<'_, f32> {
        matrix(self.numbers(), self.shape.1)
    }

    pub fn view_mut(&mut self) -> ArrayViewMut2<'_, f32> {
        matrix_mut(&mut flat_mut(&mut self.blocks)[..self.shape.0 * self.shape.1], self.shape.1)
    }
}

/// A forward pass, with what the backward pass needs.
pub struct Pass<'a> {
    weights: &'a [&'a [f32]],
    x: ArrayView2<'a, f32>,
    /// For each hidden layer, the state after it and the slope of its activation.
    hidden: Vec<(Matrix, Matrix)>,
    pub out: Matrix,
}

impl<'a> Pass<'a> {
    /// `masks` holds dropout's factors for each hidden layer, or nothing.
    pub fn forward(weights: &'a [&'a [f32]], x: ArrayView2<'a, f32>, masks: &[&[f32]]) -> Self {
        let [layers @ .., weight, bias, linear] = weights else { unreachable!("a network has an output layer") };
        let mut hidden: Vec<(Matrix, Matrix)> = Vec::new();
        for (layer, pair) in layers.chunks(2).enumerate() {
            let before = hidden.last().map(|(state, _)| state);
            let mut state = Matrix::affine(before.map_or(x, Matrix::view), pair[0], pair[1]);
            let mut slope = Matrix::zeros(x.nrows(), pair[1].len());
            match masks.get(layer) {
                Some(mask) => flat_mut(&mut slope.blocks)[..mask.len()].copy_from_slice(mask),
                None => slope.blocks.fill(Block::splat(1.0)),
            }
            simd!(f32, |z| for (i, (state, slope)) in state.blocks.iter_mut().zip(&mut slope.blocks).enumerate() {
                let (sum, mask, one) = (z.load(state), z.load(slope), z.splat(1.0));
                let gate = one / (exp((-sum).min(z.splat(40.0))) + 1.0);
                let carried = if let Some(before) = before { z.load(&before.blocks[i]) } else { z };
                (mask * gate).fma(sum, carried).store(state);
                (mask * gate * sum.fma(one - gate, one)).store(slope);
            });
            hidden.push((state, slope));
        }
        let mut out = Matrix::affine(hidden[hidden.len() - 1].0.view(), weight, bias);
        multiply(x, matrix(linear, bias.len()), out.view_mut(), true);
        Self { weights, x, hidden, out }
    }

    /// Writes the weights' gradients, given the `slope` for the output. Returns that for the inputs from `first` on.
    pub fn backward(self, slope: ArrayView2<f32>, gradients: &mut [&mut [f32]], first: usize) -> Matrix {
        let Self { weights, x, mut hidden, .. } = self;
        let (depth, width) = (hidden.len(), hidden[0].0.shape.1);
        let (mut back, mut inputs) = (Matrix::zeros(x.nrows(), width), Matrix::zeros(x.nrows(), x.ncols() - first));
        // Passes a product's `slope` to its weight, to any bias, and to the columns of its input that `out` has.
        let mut through = |index: usize, input: ArrayView2<f32>, slope: ArrayView2<f32>, out: &mut Matrix| {
            multiply(input.t(), slope, matrix_mut(gradients[index], slope.ncols()), false);
            if let Some(bias) = gradients.get_mut(index + 1) {
                bias.iter_mut().zip(slope.sum_axis(Axis(0))).for_each(|(out, sum)| *out = sum);
            }
            if out.shape.1 > 0 {
                let weight = &weights[index][(input.ncols() - out.shape.1) * slope.ncols()..];
                multiply(slope, matrix(weight, slope.ncols()).t(), out.view_mut(), true);
            }
        };
        through(2 * depth + 2, x, slope, &mut inputs);
        through(2 * depth, hidden[depth - 1].0.view(), slope, &mut back);
        while let Some((_, mut slope)) = hidden.pop() {
            simd!(f32, |z| for (slope, back) in slope.blocks.iter_mut().zip(&back.blocks) {
                (z.load(slope) * z.load(back)).store(slope);
            });
            match hidden.last() {
                Some((state, _)) => through(2 * hidden.len(), state.view(), slope.view(), &mut back),
                None => through(0, x, slope.view(), &mut inputs),
            }
        }
        inputs
    }
}
