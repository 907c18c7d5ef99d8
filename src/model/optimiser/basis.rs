//! The axes in which Adam works on one weight matrix: the eigenvectors of its gradients' covariance, as in SOAP
//! (Vyas et al. 2024). Inputs that move together then no longer slow each other down.

use tch::Tensor;

/// The covariance hears every this many steps, and keeps this share of what it held.
const LISTEN: i32 = 4;
const MEMORY: f64 = 0.92;

pub struct Basis {
    /// Which of the parameters it turns.
    pub parameter: usize,
    side: i64,
    covariance: Tensor,
    axes: Tensor,
    /// The step at which the axes are next renewed.
    due: i32,
}

impl Basis {
    /// For the gradients of `weight [inputs, outputs]`.
    pub fn new(parameter: usize, weight: &Tensor, side: i64) -> Self {
        let axes = Tensor::eye(weight.size()[side as usize], (weight.kind(), weight.device()));
        Self { parameter, side, covariance: &axes * 1e-12, axes, due: 0 }
    }

    /// Takes note of the `gradient` of `step`. If the axes change, `momentum` follows them.
    pub fn observe(&mut self, step: i32, gradient: &Tensor, momentum: &Tensor) {
        let gradient = gradient.transpose(0, self.side);
        if step % LISTEN == 0 {
            self.covariance = (&self.covariance * MEMORY).addmm(&gradient, &gradient.tr());
        }
        if step >= self.due {
            self.due = step + (step / 4).clamp(8, crate::model::knob("REFRESH", 64.0) as i32);
            // A gradient that is not finite leaves the axes alone; the trainer reports it.
            if let Ok((_, axes)) = self.covariance.f_linalg_eigh("L") {
                self.leave(momentum);
                self.axes = axes;
                self.enter(momentum);
            }
        }
    }

    /// Turns `matrix` into these axes, in place.
    pub fn enter(&self, matrix: &Tensor) {
        let mut matrix = matrix.transpose(0, self.side);
        matrix.copy_(&self.axes.tr().mm(&matrix));
    }

    /// Turns it back.
    pub fn leave(&self, matrix: &Tensor) {
        let mut matrix = matrix.transpose(0, self.side);
        matrix.copy_(&self.axes.mm(&matrix));
    }
}
