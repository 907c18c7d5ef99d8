use crate::kernel::elementary::ln;
use crate::ops::measure::labels::{Labels, sharpness};
use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    Walk::<T>::new(call, &measure, Needs::SCORES)?.loss(|row| {
        simd!(T, |z| {
            let (terms, labels) = (row.terms(z), Labels::new(z, row, bandwidth));
            let [mass, labelled, score] = sums!(z, i in row.scores.len() => {
                let label = labels.at(i);
                [terms.at(i), label, (label * terms.log(i)).only(label.positive())]
            });
            let (mass, labelled) = (row.sum(mass), row.sum(labelled));
            let score = row.sum(score) / labelled;
            [(ln(mass) - score).block(), mass.block(), labelled.block(), labels.least.block(), score.block()]
        })
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    let [saved, upstream] = [&back.saved, &back.upstream].map(Dense::<T>::new);
    Walk::new(call, &measure, Needs::SCORES)?.backward(back, None, |_| {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let (sharpness, mut own) = (sharpness(bandwidth).filter(|_| slopes.wants_points()), [Block::ZERO; SAVED]);
            row.read(&saved, &mut own);
            slopes.for_scores = true;
            simd!(T, |z| {
                let (terms, sharpness, upstream) = (row.terms(z), sharpness, row.number(z, &upstream));
                let factors =
                    [upstream * z.load(&own[0]).inverse_or_zero(), upstream * z.load(&own[1]).inverse_or_zero()];
                let (labels, mean) = (Labels::knowing(z.load(&own[2]), row, bandwidth), z.load(&own[3]));
                for (i, (spare, out)) in slopes.spare.iter_mut().zip(&mut *slopes.mass).enumerate() {
                    let label = labels.at(i) * factors[1];
                    terms.at(i).fma(factors[0], -label).store(out);
                    if let Some(sharpness) = sharpness {
                        // Moving a particle that scores above the labels' mean nearer lowers the loss.
                        ((terms.log(i) - mean) * label * 2.0 * sharpness).only(label.abs().positive()).store(spare);
                    }
                }
            });
            if sharpness.is_some() {
                slopes.pull_target(row);
            }
            Ok(())
        }
    })
}

/// The sums of the softmax's terms and of the labels, the least squared distance, and the labels' mean score.
/// Every path through a geometry's kernels rounds alike, so the backward pass meets that distance exactly.
pub const SAVED: usize = 4;
