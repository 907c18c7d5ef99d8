//! Draws particles from masses, at given levels of the cumulative mass.

use tch::Tensor;

use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;

/// `[rows, count]` on the CPU: the particles at which a row's cumulative mass passes `level(row, draw)`, in [0, 1).
pub fn draw(masses: &Tensor, count: usize, level: impl Fn(usize, usize) -> f64 + Sync) -> Tensor {
    let (rows, particles) = (masses.size()[0] as usize, masses.size()[1] as usize);
    let (masses, mut drawn) = (&Dense::<f32>::new(masses)[..], Fresh::<i64>::empty(&[rows, count]));
    parallel_rows(drawn.numbers(), count, particles, |rows, out| {
        let mut sums = vec![0.0; particles];
        for (row, out) in rows.zip(out.chunks_mut(count.max(1))) {
            let mut total = 0.0;
            for (sum, &mass) in sums.iter_mut().zip(&masses[row * particles..]) {
                total += f64::from(mass);
                *sum = total;
            }
            for (draw, out) in out.iter_mut().enumerate() {
                let level = total * level(row, draw);
                *out = sums.partition_point(|sum| *sum <= level).min(particles - 1) as i64;
            }
        }
    });
    drawn.tensor()
}

/// Draws at evenly spaced levels.
pub fn draw_evenly(masses: &Tensor, count: usize) -> Tensor {
    draw(masses, count, |_, draw| (draw as f64 + 0.5) / count as f64)
}

/// `[rows, count, *point]`, for `indices [rows, count]` into `points [N, *point]`.
pub fn gather(points: &Tensor, indices: &Tensor) -> Tensor {
    points.index_select(0, &indices.flatten(0, 1).to_device(points.device())).unflatten(0, indices.size())
}
