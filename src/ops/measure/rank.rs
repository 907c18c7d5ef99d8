//! The few particles of each row that have the least of some number.

use super::bundle::Bundle;
use crate::kernel::least::Least;
use crate::kernel::memory::Scratch;
use crate::kernel::simd::{Block, Lanes, Real, flat, simd};
use crate::kernel::sums::argmax;

/// One thread's memory.
pub struct Ranking<T> {
    least: Least<T>,
    /// Across rows, the numbers that have not been taken.
    left: Scratch<T>,
    /// The numbers that the chosen particles have, in order.
    pub found: Vec<Block<T>>,
}

impl<T: Real> Ranking<T> {
    pub fn new(bundle: &Bundle<T>, k: usize) -> Self {
        let left = bundle.spare_if(bundle.across && k > 1);
        Self { least: Least::new(k), left, found: vec![Block::ZERO; k] }
    }

    /// Writes the indices of the `k` least of `values` times `sign`, in order. The earliest wins a tie.
    pub fn rank(&mut self, bundle: &Bundle<T>, values: &[Block<T>], sign: f64, out: &mut [i64]) {
        if bundle.across {
            return self.rank_across(values, sign, out);
        }
        if self.found.len() == 1 && sign < 0.0 {
            out[0] = argmax(values) as i64;
        } else {
            self.least.offer_all(values, sign);
            self.least.finish(out);
        }
        simd!(T, |z| for (found, &index) in self.found.iter_mut().zip(&*out) {
            z.fill(flat(values)[index as usize]).store(found);
        });
    }

    fn rank_across(&mut self, values: &[Block<T>], sign: f64, out: &mut [i64]) {
        let k = self.found.len();
        simd!(T, |z| {
            let mut taken = z.splat(-1.0);
            for place in 0..k {
                let (mut least, mut index, mut at) = (z.splat(f64::INFINITY), z, z.splat(values.len() as f64));
                for (i, value) in values.iter().enumerate().rev() {
                    at = at - 1.0;
                    // A number that was taken becomes NaN, which loses even to ∞.
                    let value = match place {
                        0 => z.load(value) * sign,
                        _ => z.splat(f64::NAN).or_else(at.le(taken) & taken.le(at), z.load(&self.left[i])),
                    };
                    if k > 1 {
                        value.store(&mut self.left[i]);
                    }
                    (least, index) = (value.or_else(value.le(least), least), at.or_else(value.le(least), index));
                }
                (least * sign).store(&mut self.found[place]);
                write_indices(index, place, k, out);
                taken = index;
            }
        });
    }
}

/// Writes each lane's `index` at `place` in its row of `width`.
#[inline(always)]
pub fn write_indices<V: Lanes>(index: V, place: usize, width: usize, out: &mut [i64]) {
    // Adding 2^MANTISSA leaves an index in the low bytes, which is faster than a conversion that checks its range.
    let shifted = (index + 1.0 / V::T::EPS).block();
    let index = |lane: usize| i64::from(bytemuck::cast_slice::<_, u16>(&shifted)[lane * size_of::<V::T>() / 2]);
    if width == 1 && out.len() == V::T::LANES {
        return out.iter_mut().enumerate().for_each(|(lane, out)| *out = index(lane));
    }
    for lane in 0..V::T::LANES {
        if let Some(out) = out.get_mut(lane * width + place) {
            *out = index(lane);
        }
    }
}
