use crate::ops::measure::labels::Labels;
use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    Walk::<T>::new(call, &Measure::new(call)?, Needs::BOTH)?.loss(|row| {
        simd!(T, |z| {
            let labels = Labels::new(z, row, 0.0);
            let (scale, mass) = (labels.scale(z, row), row.mass);
            let [sum] = sums!(z, i in mass.len() => {
                let error = labels.at(i).fma(-scale, z.load(&mass[i]));
                [error * error]
            });
            [row.sum(sum).block(), labels.least.block(), scale.block()]
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let [saved, upstream] = [&back.saved, &back.upstream].map(Dense::<T>::new);
    Walk::new(call, &Measure::new(call)?, Needs::BOTH)?.backward(back, None, |_| {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let mut own = [Block::ZERO; SAVED];
            row.read(&saved, &mut own);
            simd!(T, |z| {
                let (labels, scale) = (Labels::knowing(z.load(&own[0]), row, 0.0), z.load(&own[1]));
                let factor = row.number(z, &upstream) * 2.0;
                for (i, (mass, out)) in row.mass.iter().zip(&mut *slopes.mass).enumerate() {
                    (labels.at(i).fma(-scale, z.load(mass)) * factor).store(out);
                }
            });
            Ok(())
        }
    })
}

/// The least squared distance, and the label of each particle at it.
pub const SAVED: usize = 2;
