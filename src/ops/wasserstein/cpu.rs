use crate::kernel::elementary::{exp, ln};
use crate::kernel::sums::dot;
use crate::ops::measure::prelude::*;

/// `(squared / unit)^(p/2)` where there is mass, and 0 elsewhere.
#[inline(always)]
fn power<V: Lanes>(squared: V, unit: f64, p: f64, mass: V) -> V {
    exp(ln(squared / unit) * (p / 2.0)).only(mass.positive() & squared.positive())
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    Walk::<T>::new(call, &measure, View::Intrinsic)?.loss(|row, squared| {
        row.squared_from(row.target, squared);
        let (mass, squared) = (row.mass, &squared[..row.mass.len()]);
        if p == 2.0 {
            return dot(mass, squared).sqrt();
        }
        simd!(T, |z| {
            if p == 1.0 {
                return total!(z, i in mass.len() => z.load(&mass[i]) * z.load(&squared[i]).sqrt());
            }
            // Scaling by the farthest particle with mass keeps the powers in range.
            let mut farthest = z.splat(T::TINY);
            for (mass, squared) in mass.iter().zip(squared) {
                farthest = farthest.max(z.load(squared).only(z.load(mass).positive()));
            }
            let unit = farthest.largest().wide();
            let mean = total!(z, i in mass.len() => {
                let mass = z.load(&mass[i]);
                mass * power(z.load(&squared[i]), unit, p, mass)
            });
            mean.powf(1.0 / p) * unit.sqrt()
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    let (output, upstream) = (Dense::<T>::new(&back.output), Dense::<T>::new(&back.upstream));
    Walk::new(call, &measure, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let (value, upstream, points) =
                (output[row.index].wide(), upstream[row.index].wide(), slopes.wants_points());
            let factor = match p {
                1.0 => upstream,
                _ if value == 0.0 => 0.0,
                2.0 => upstream / (2.0 * value),
                _ => upstream * value / p,
            };
            row.squared_from(row.target, slopes.spare);
            simd!(T, |z| {
                let (p, factor, points) = (p, z.splat(factor), points);
                for ((mass, spare), out) in row.mass.iter().zip(&mut *slopes.spare).zip(&mut *slopes.mass) {
                    let (mass, squared) = (z.load(mass), z.load(spare));
                    let slope = match p {
                        1.0 => squared.sqrt(),
                        2.0 => squared,
                        _ => power(squared, (value * value).max(T::TINY), p, mass),
                    } * factor;
                    slope.store(out);
                    if points {
                        (mass * slope * p * squared.inverse_or_zero()).store(spare);
                    }
                }
            });
            slopes.pull_target(row);
            Ok(())
        }
    })
}
