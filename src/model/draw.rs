//! Draws particles from masses, at given levels of the cumulative mass.

use tch::Tensor;

use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{blocks, flat_mut};
use crate::ops::Ladder;

/// `[rows, count]` on the CPU: the particles at which a row's cumulative mass passes `level(row, draw)`, in [0, 1).
pub fn draw(masses: &Tensor, count: usize, level: impl Fn(usize, usize) -> f64 + Sync) -> Tensor {
    let (rows, particles) = (masses.size()[0] as usize, masses.size()[1] as usize);
    let (masses, mut drawn) = (&Dense::<f32>::new(masses)[..], Fresh::<i64>::empty(&[rows, count]));
    parallel_rows(drawn.numbers(), count, particles, |rows, out| {
        let (mut ladder, mut own) = (Ladder::default(), blocks::<f32>(particles));
        for (row, out) in rows.zip(out.chunks_mut(count.max(1))) {
            flat_mut(&mut own)[..particles].copy_from_slice(&masses[row * particles..][..particles]);
            let indices = ladder.draw(&own, (0..count).map(|draw| level(row, draw)));
            out.iter_mut().zip(indices).for_each(|(out, index)| *out = index as i64);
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
    crate::ops::gather(&points.unsqueeze(0), &indices.to_device(points.device()))
}
