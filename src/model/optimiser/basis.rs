//! The axes in which Adam works on one weight matrix: the eigenvectors of its gradients' covariances, as in SOAP
//! (Vyas et al. 2024). Inputs or outputs that move together then no longer slow each other down.

use tch::Tensor;

/// A longer side of a matrix keeps its own axes, since finding others would cost more than the step.
const LONGEST: i64 = 256;
/// The covariances hear every this many steps, and keep this share of what they held.
const LISTEN: i32 = 4;
const MEMORY: f64 = 0.92;
/// The range of the steps between two renewals of the axes.
const RENEWAL: (i32, i32) = (8, 128);

/// The rows' side of the matrix, or the columns'.
struct Side {
    covariance: Tensor,
    axes: Tensor,
}

pub struct Basis {
    sides: [Option<Side>; 2],
    /// The step at which the axes are next renewed.
    due: i32,
}

impl Basis {
    /// For the gradients of the matrix `weight`.
    pub fn new(weight: &Tensor) -> Self {
        let side = |size: i64| {
            let axes = Tensor::eye(size, (weight.kind(), weight.device()));
            Side { covariance: &axes * 1e-12, axes }
        };
        Self { sides: [0, 1].map(|i| weight.size()[i]).map(|size| (size <= LONGEST).then(|| side(size))), due: 0 }
    }

    /// Takes note of the `gradient` of `step`. If the axes change, Adam's two moments follow them.
    pub fn observe(&mut self, step: i32, gradient: &Tensor, [momentum, squares]: &mut [Tensor; 2]) {
        for (side, i) in self.sides.iter_mut().zip(0..).filter(|_| step % LISTEN == 0) {
            if let Some(Side { covariance, .. }) = side {
                let gradient = gradient.transpose(0, i);
                *covariance = (&*covariance * MEMORY).addmm(&gradient, &gradient.tr());
            }
        }
        if step >= self.due {
            self.due = step + (step / 4).clamp(RENEWAL.0, RENEWAL.1);
            self.turn(momentum, true);
            for (side, i) in self.sides.iter_mut().zip(0..).filter_map(|(side, i)| Some((side.as_mut()?, i))) {
                // A gradient that is not finite leaves the axes alone; the trainer reports it.
                if let Ok((_, axes)) = side.covariance.f_linalg_eigh("L") {
                    let mut own = squares.transpose(0, i);
                    own.copy_(&axes.tr().mm(&side.axes).square().mm(&own));
                    side.axes = axes;
                }
            }
            self.turn(momentum, false);
            // Otherwise momentum that lands on a quiet axis would take a huge step.
            let _ = squares.clamp_min_tensor_(&momentum.square());
        }
    }

    /// Turns `matrix` into these axes, or `back`, in place.
    pub fn turn(&self, matrix: &Tensor, back: bool) {
        let [left, right] = [(&self.sides[0], !back), (&self.sides[1], back)].map(|(side, flip)| {
            side.as_ref().map(|side| if flip { side.axes.tr() } else { side.axes.shallow_clone() })
        });
        let half = left.map_or_else(|| matrix.copy(), |left| left.mm(matrix));
        match right {
            Some(right) => drop(half.mm_out(matrix, &right)),
            None => matrix.shallow_clone().copy_(&half),
        }
    }
}
