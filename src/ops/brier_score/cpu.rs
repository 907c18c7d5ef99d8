use crate::kernel::simd::bits;
use crate::ops::measure::labels::Labels;
use crate::ops::measure::prelude::*;

/// The index of the nearest particle, or −1 if there are several or it is too large to be exact.
pub const SAVED: usize = 1;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    Walk::<T>::new(call, &Measure::new(call)?, Needs::BOTH)?.loss(|row| {
        simd!(T, |z| {
            let (labels, indices, mass) = (Labels::new(z, row, 0.0), row.indices(z), row.mass);
            let [count, index, mut sum] = sums!(z, i in mass.len() => {
                let (label, error) = (labels.at(i), z.load(&mass[i]) - labels.at(i));
                [label, label * indices(i), error * error]
            });
            let (count, index) = (row.sum(count), row.sum(index));
            let is_tied = z.splat(1.0).lt(count);
            if bits(z, is_tied) != 0 {
                let scale = z.splat(-1.0) / count;
                [sum] = sums!(z, i in mass.len() => {
                    let error = labels.at(i).fma(scale, z.load(&mass[i]));
                    [error * error]
                });
            }
            [row.sum(sum).block(), index.or_else(!is_tied & index.lt(z.splat(0.5 / T::EPS)), z.splat(-1.0)).block()]
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let [saved, upstream] = [&back.saved, &back.upstream].map(Dense::<T>::new);
    let is_known = !saved.iter().any(|&index| index < T::zero());
    let needs = if is_known { Needs::MASS.only_logits() } else { Needs::BOTH };
    Walk::new(call, &Measure::new(call)?, needs)?.backward(back, None, |_| {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            simd!(T, |z| {
                let (factor, blocks) =
                    (row.number(z, &upstream) * 2.0, row.mass.iter().zip(&mut *slopes.mass).enumerate());
                if is_known {
                    let (indices, nearest) = (row.indices(z), row.number(z, &saved));
                    for (i, (mass, out)) in blocks {
                        let label = z.splat(1.0).only((indices(i) - nearest).abs().lt(z.splat(0.5)));
                        ((z.load(mass) - label) * factor).store(out);
                    }
                } else {
                    let labels = Labels::new(z, row, 0.0);
                    let scale = labels.scale(z, row);
                    for (i, (mass, out)) in blocks {
                        (labels.at(i).fma(-scale, z.load(mass)) * factor).store(out);
                    }
                }
            });
            Ok(())
        }
    })
}
