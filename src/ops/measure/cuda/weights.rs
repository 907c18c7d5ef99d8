//! Paper 1's weights on a GPU.

use tch::Tensor;

use crate::space::ROUNDING;
use crate::space::formula::inner;

pub struct Weights {
    /// The weights with each row scaled to sum to 1, or all NaN if any row is invalid.
    pub shares: Tensor,
    sums: Tensor,
    invalid: Tensor,
}

impl Weights {
    pub fn new(given: &Tensor) -> Self {
        let sums = given.sum_dim_intlist(-1, true, None);
        let invalid = (&sums - 1.0).abs().le(ROUNDING).logical_and(&given.ge(0.0)).all().logical_not();
        Self { shares: (given / &sums).masked_fill(&invalid, f64::NAN).contiguous(), sums, invalid }
    }

    /// The gradient for the given weights, from that for the shares.
    pub fn read_back(&self, slope: &Tensor) -> Tensor {
        let slope = slope.view_as(&self.shares);
        ((&slope - inner(&slope, &self.shares)) / &self.sums).masked_fill(&self.invalid, 0.0)
    }
}
