//! Particles by their indices, in libtorch operations.

use tch::Tensor;

/// Where `indices [R, K]` are among all of `points [1 or R, M, W]`.
fn positions(points: &Tensor, indices: &Tensor) -> Tensor {
    match points.size()[..] {
        [sets, count, _] if sets != 1 => {
            indices + Tensor::arange(sets, (indices.kind(), indices.device())).unsqueeze(-1) * count
        }
        _ => indices.shallow_clone(),
    }
    .flatten(0, 1)
}

/// `[R, K, W]`: the `points [1 or R, M, W]` at `indices [R, K]`.
pub fn gather(points: &Tensor, indices: &Tensor) -> Tensor {
    points.flatten(0, 1).index_select(0, &positions(points, indices)).unflatten(0, indices.size())
}

/// The gradient for the `points` of [`gather`], from the `slope` for its result.
pub fn scatter(points: &Tensor, indices: &Tensor, slope: &Tensor) -> Tensor {
    let slope = slope.reshape([-1, points.size()[2]]);
    points.flatten(0, 1).zeros_like().index_add_(0, &positions(points, indices), &slope)
}

/// `[R, K]`: the particles at which the running sum of `mass [R, M]` passes each of `noise [R, K]`.
pub fn draw(mass: &Tensor, noise: &Tensor) -> Tensor {
    let running = mass.detach().cumsum(-1, tch::Kind::Double);
    let levels = (noise * running.narrow(-1, -1, 1)).contiguous();
    levels.searchsorted(&running, false, true, "right", None::<Tensor>).clamp_max(mass.size()[1] - 1)
}
