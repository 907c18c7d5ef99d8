//! Draws from a measure, by inverting the running sum of its masses.

use super::rank::write_indices;
use crate::kernel::simd::{Block, Lanes, Real, bits, simd};

/// Blocks between the running sums that are kept.
const SPAN: usize = 4;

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
            let left = level - if span == 0 { 0.0 } else { self.0[span - 1] };
            let own = &mass[span * SPAN..mass.len().min((span + 1) * SPAN)];
            span * SPAN * T::LANES
                + simd!(T, |z| {
                    // A bit for each particle that has mass, and for those of them that pass the level.
                    let (mut left, mut heavy, mut passed) = (z.splat(left), 0, 0);
                    for (i, block) in own.iter().enumerate() {
                        let (mass, sums) = (z.load(block), z.load(block).running_sum());
                        heavy |= bits(z, mass.positive()) << (i * T::LANES);
                        passed |= bits(z, left.lt(sums) & mass.positive()) << (i * T::LANES);
                        left = left - z.fill(sums.block()[T::LANES - 1]);
                    }
                    // Rounding can leave a little of the level over.
                    if passed == 0 { heavy.max(1).ilog2() } else { passed.trailing_zeros() }
                }) as usize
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
