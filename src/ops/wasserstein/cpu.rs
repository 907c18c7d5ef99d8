use crate::kernel::elementary::{exp, ln};
use crate::ops::measure::prelude::*;

/// `x` to the power `p`, where `is_wanted`.
#[inline(always)]
fn raised<V: Lanes>(x: V, p: f64, is_wanted: V::Mask) -> V {
    exp(ln(x) * p).only(is_wanted & x.positive())
}

/// The distance to the power `p`. A power that could overflow is of `squared / unit`, and 0 where there is no mass.
#[inline(always)]
fn power<V: Lanes>(squared: V, p: f64, unit: V, mass: V) -> V {
    match p {
        1.0 => squared.sqrt(),
        2.0 => squared,
        _ => raised(squared / unit, p / 2.0, mass.positive()),
    }
}

/// Runs `body` with `p` a constant if it is 1, which keeps the test for it out of the loops.
macro_rules! with_power {
    ($p:ident, $body:expr) => {
        if $p == 1.0 {
            let $p = 1.0;
            $body
        } else {
            $body
        }
    };
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    Walk::<T>::new(call, &measure, Needs::SCORES)?.loss(|row| {
        simd!(T, |z| {
            let (p, terms, squared, mut unit) = (p, row.terms(z), &row.squared[..row.scores.len()], z.splat(T::TINY));
            if p != 1.0 && p != 2.0 {
                for (i, squared) in squared.iter().enumerate() {
                    unit = unit.max(z.load(squared).only(terms.at(i).positive()));
                }
                unit = row.greatest(unit);
            }
            let [mass, moment] = with_power!(
                p,
                sums!(z, i in squared.len() => {
                    let term = terms.at(i);
                    [term, term * power(z.load(&squared[i]), p, unit, term)]
                })
            );
            let mass = row.sum(mass);
            let mean = row.sum(moment) / mass;
            let value = match p {
                1.0 => mean,
                2.0 => mean.sqrt(),
                _ => raised(mean, 1.0 / p, z.le(z)) * unit.sqrt(),
            };
            [value.block(), (z.splat(1.0) / mass).block()]
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, p) = (Measure::new(call)?, call.number("p"));
    let [output, scales, upstream] = [&back.output, &back.saved, &back.upstream].map(Dense::<T>::new);
    // A weight of 0 has a gradient, which that for its particle's score would lose.
    let for_scores = !back.wants("weights");
    Walk::new(call, &measure, if for_scores { Needs::SCORES } else { Needs::BOTH })?.backward(back, None, |_| {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            slopes.for_scores = for_scores;
            simd!(T, |z| {
                let (p, terms, for_scores, points) = (p, row.terms(z), for_scores, slopes.wants_points());
                let (value, upstream) = (row.number(z, &output), row.number(z, &upstream));
                let (scale, unit) = (row.number(z, &scales), (value * value).max(z.splat(T::TINY)));
                // The slope of the result in the mean of the powers, and that mean.
                let (factor, mean) = match p {
                    1.0 => (upstream, value),
                    2.0 => (upstream * value.inverse_or_zero() * 0.5, value * value),
                    _ => (upstream * value / p, z.splat(1.0)),
                };
                let blocks = slopes.spare.iter_mut().zip(&mut *slopes.mass).zip(row.squared).enumerate();
                with_power!(
                    p,
                    for (i, ((spare, out), squared)) in blocks {
                        let (mass, squared) = (terms.at(i) * scale, z.load(squared));
                        let power = power(squared, p, unit, mass);
                        ((power - mean) * if for_scores { mass * factor } else { factor }).store(out);
                        if points {
                            (mass * power * factor * p * squared.inverse_or_zero()).store(spare);
                        }
                    }
                );
            });
            slopes.pull_target(row);
            Ok(())
        }
    })
}
