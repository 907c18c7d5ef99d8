use crate::ops::measure::labels::{labels, sharpness};
use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    Walk::<T>::new(call, &measure, View::Intrinsic)?.loss(|row, spare| {
        let scale = labels(row, bandwidth, spare);
        let score = simd!(T, |z| total!(z, i in spare.len() => {
            let label = z.load(&spare[i]);
            label * z.load(&row.scores[i]).only(label.positive())
        }));
        row.offset - score * scale
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, bandwidth) = (Measure::new(call)?, call.number("bandwidth"));
    let (output, upstream) = (Dense::<T>::new(&back.output), Dense::<T>::new(&back.upstream));
    Walk::new(call, &measure, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let factor = -upstream[row.index].wide() * labels(row, bandwidth, slopes.spare);
            let sharpness = sharpness(bandwidth).filter(|_| slopes.wants_points());
            // The mean score under the labels. Moving a particle that scores above it nearer lowers the loss.
            let mean = row.offset - output[row.index].wide();
            slopes.logarithmic = true;
            simd!(
                T,
                |z| for ((score, spare), out) in row.scores.iter().zip(&mut *slopes.spare).zip(&mut *slopes.mass) {
                    let label = z.load(spare);
                    (label * factor).store(out);
                    if let Some(sharpness) = sharpness {
                        ((z.load(score) - mean).only(label.positive()) * label * (-2.0 * factor) * sharpness)
                            .store(spare);
                    }
                }
            );
            if sharpness.is_some() {
                slopes.pull_target(row);
            }
            Ok(())
        }
    })
}
