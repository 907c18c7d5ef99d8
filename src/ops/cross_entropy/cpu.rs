use crate::ops::measure::labels::{labels, sharpness};
use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    Walk::<T>::new(call, &measure, View::Intrinsic)?.lazy().loss(|row, spare| {
        let (log_sum, scale) = (row.log_sum(), labels(row, bandwidth, spare).0);
        let score = simd!(T, |z| total!(z, i in spare.len() => {
            let label = z.load(&spare[i]);
            label * (z.load(&row.scores[i]) - z.fill(row.top)).only(label.positive())
        }));
        [log_sum - score * scale, log_sum]
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    let [output, log_sums, upstream] = [&back.output, &back.saved, &back.upstream].map(Dense::<T>::new);
    Walk::new(call, &measure, View::Intrinsic)?.lazy().backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let (log_sum, upstream) = (log_sums[row.index].wide(), upstream[row.index].wide());
            let factors = [upstream * (-log_sum).exp(), upstream * labels(row, bandwidth, slopes.spare).0];
            let sharpness = sharpness(bandwidth).filter(|_| slopes.wants_points());
            slopes.for_scores = true;
            simd!(T, |z| {
                let (terms, sharpness, factors) = (row.terms(), sharpness, [z.splat(factors[0]), z.splat(factors[1])]);
                // The mean score under the labels. Moving a particle that scores above it nearer lowers the loss.
                let mean = z.splat(log_sum - output[row.index].wide());
                for (i, (spare, out)) in slopes.spare.iter_mut().zip(&mut *slopes.mass).enumerate() {
                    let label = z.load(spare);
                    (terms.at(z, i) * factors[0] - label * factors[1]).store(out);
                    if let Some(sharpness) = sharpness {
                        let excess = (z.load(&row.scores[i]) - z.fill(row.top) - mean).only(label.positive());
                        (excess * label * factors[1] * 2.0 * sharpness).store(spare);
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
