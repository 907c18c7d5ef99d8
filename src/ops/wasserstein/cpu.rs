use crate::kernel::elementary::{exp, ln};
use crate::kernel::sums::runs;
use crate::ops::measure::prelude::*;

/// The distance to the power `p`. A power that could overflow is of `squared / unit`, and 0 where there is no mass.
#[inline(always)]
fn power<V: Lanes>(squared: V, p: f64, unit: f64, mass: V) -> V {
    match p {
        1.0 => squared.sqrt(),
        2.0 => squared,
        _ => exp(ln(squared / unit) * (p / 2.0)).only(mass.positive() & squared.positive()),
    }
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    Walk::<T>::new(call, &measure, View::Intrinsic)?.lazy().loss(|row, _| {
        simd!(T, |z| {
            let (p, terms, squared, mut unit) = (p, row.terms(), &row.squared[..row.scores.len()], 1.0);
            if p != 1.0 && p != 2.0 {
                let mut farthest = z.splat(T::TINY);
                for (i, squared) in squared.iter().enumerate() {
                    farthest = farthest.max(z.load(squared).only(terms.at(z, i).positive()));
                }
                unit = farthest.largest().wide();
            }
            let (mut mass, mut moment) = (0.0, 0.0);
            for run in runs(squared.len()) {
                let (mut masses, mut moments) = (z, z);
                for i in run {
                    let term = terms.at(z, i);
                    (masses, moments) = (masses + term, term.fma(power(z.load(&squared[i]), p, unit, term), moments));
                }
                (mass, moment) = (mass + masses.sum(), moment + moments.sum());
            }
            [if p == 1.0 { moment / mass } else { (moment / mass).powf(1.0 / p) * unit.sqrt() }, mass.ln()]
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    let [output, log_sums, upstream] = [&back.output, &back.saved, &back.upstream].map(Dense::<T>::new);
    Walk::new(call, &measure, View::Intrinsic)?.lazy().backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let (value, upstream, points) =
                (output[row.index].wide(), upstream[row.index].wide(), slopes.wants_points());
            // The slope of the result in the mean of the powers, and that mean.
            let (factor, mean) = match p {
                1.0 => (upstream, value),
                _ if value == 0.0 => (0.0, 0.0),
                2.0 => (upstream / (2.0 * value), value * value),
                _ => (upstream * value / p, 1.0),
            };
            // A weight of 0 has a gradient, which that for its particle's score would lose.
            slopes.for_scores = row.mass.is_empty();
            simd!(T, |z| {
                let (p, terms, for_scores, points, unit) =
                    (p, row.terms(), slopes.for_scores, points, (value * value).max(T::TINY));
                let (scale, factor, mean) = (z.fill((-log_sums[row.index]).exp()), z.splat(factor), z.splat(mean));
                for (i, ((spare, out), squared)) in
                    slopes.spare.iter_mut().zip(&mut *slopes.mass).zip(row.squared).enumerate()
                {
                    let (mass, squared) = (terms.at(z, i) * scale, z.load(squared));
                    let power = power(squared, p, unit, mass);
                    ((power - mean) * if for_scores { mass * factor } else { factor }).store(out);
                    if points {
                        (mass * power * factor * p * squared.inverse_or_zero()).store(spare);
                    }
                }
            });
            slopes.pull_target(row);
            Ok(())
        }
    })
}
