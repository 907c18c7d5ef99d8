//! Draws from a measure, by inverting the running sum of its masses.

use super::rank::write_indices;
use crate::kernel::simd::{Block, Lanes, Real, flat, simd};

/// Blocks between the running sums that are kept.
const SPAN: usize = 2;

/// The running sums of a row of masses.
#[derive(Default)]
pub struct Ladder(Vec<f64>);

impl Ladder {
    /// The particles at which the running sum of `mass` passes each of `levels`, which are in [0, 1).
    /// None has zero mass.
    pub fn draw<'a, T: Real>(
        &'a mut self,
        mass: &'a [Block<T>],
        levels: impl Iterator<Item = f64> + 'a,
    ) -> impl Iterator<Item = usize> + 'a {
        self.0.resize(mass.len().div_ceil(SPAN), 0.0);
        let mut total = 0.0;
        simd!(T, |z| for (span, out) in mass.chunks(SPAN).zip(&mut self.0) {
            let mut sum = z;
            for block in span {
                sum = sum + z.load(block);
            }
            total += sum.sum();
            *out = total;
        });
        levels.map(move |level| {
            let level = (level * total).min(total.next_down());
            let span = self.0.partition_point(|&sum| sum <= level);
            let mut left = level - if span == 0 { 0.0 } else { self.0[span - 1] };
            let masses = flat(&mass[span * SPAN..mass.len().min((span + 1) * SPAN)]);
            let passed = masses.iter().position(|mass| {
                left -= mass.wide();
                left < 0.0
            });
            // Rounding can leave a little of the level over.
            span * SPAN * T::LANES + passed.or_else(|| masses.iter().rposition(|&mass| mass > T::zero())).unwrap_or(0)
        })
    }
}

/// [`Ladder::draw`] with a row in each lane, and `count` of `levels` for each. `sums` is scratch.
pub fn draw_across<T: Real>(mass: &[Block<T>], levels: &[f64], count: usize, sums: &mut [Block<T>], out: &mut [i64]) {
    simd!(T, |z| {
        let mut total = z;
        for (mass, sum) in mass.iter().zip(&mut *sums) {
            total = total + z.load(mass);
            total.store(sum);
        }
        for place in 0..count {
            let (mut level, mut index) = (Block::ZERO, z);
            level.iter_mut().zip(levels[place..].iter().step_by(count)).for_each(|(out, &level)| *out = T::of(level));
            let level = z.load(&level).min(z.splat(1.0 - T::EPS)) * total;
            for sum in &*sums {
                index = (index + 1.0).or_else(z.load(sum).le(level), index);
            }
            write_indices(index, place, count, out);
        }
    });
}
