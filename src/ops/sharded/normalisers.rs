//! The sums that a row's masses and labels are divided by.

use crate::kernel::elementary::ln;
use crate::kernel::memory::with_real;
use crate::ops::measure::labels::{Labels, sharpness};
use crate::ops::measure::prelude::*;
use crate::ops::measure::reference::Formula;
use crate::ops::operator::{Operator, Plan};

/// For each row: the log-sum-exp of the logits; and with a bandwidth, the least squared distance from the target,
/// which has no gradient, and the logarithm of the sum of the labels when that particle's is 1.
pub struct Normalisers;

impl Operator for Normalisers {
    fn schema(&self) -> &'static str {
        "_normalisers(Tensor logits, Tensor particles, Tensor target, float? bandwidth, str space) -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        Ok(Measure::new(call)?.plan(&[3]))
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let formula = Formula::new(call)?;
        let sum = formula.logits.logsumexp(-1, false);
        let (least, labels) = match call.optional("bandwidth").map(|bandwidth| formula.label_scores(bandwidth)) {
            Some((least, scores)) => (least.squeeze_dim(-1), scores.logsumexp(-1, false)),
            None => (sum.zeros_like(), sum.zeros_like()),
        };
        Ok((formula.finish(tch::Tensor::stack(&[sum, least, labels], -1)), None))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        with_real!(call.kind(), |T| forward::<T>(call))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        with_real!(call.kind(), |T| backward::<T>(call, back))
    }
}

fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, bandwidth) = (Measure::new(call)?, call.optional("bandwidth"));
    Walk::<T>::new(call, &measure, Needs::SCORES)?.forward([Per::Row(3), Per::Row(0)], T::nan(), None, |_| {
        |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            let mut found = [Block::ZERO; 3];
            simd!(T, |z| {
                (z.load(row.top) + ln(row.terms(z).sum(z, row))).store(&mut found[0]);
                if let Some(bandwidth) = bandwidth {
                    let labels = Labels::new(z, row, bandwidth);
                    (found[1], found[2]) = (labels.least.block(), (-ln(labels.scale(z, row))).block());
                }
            });
            row.write(&found, out);
            Ok(())
        }
    })
}

fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (bandwidth, upstream) = (call.optional("bandwidth"), Dense::<T>::new(&back.upstream));
    Walk::new(call, &Measure::new(call)?, Needs::BOTH)?.backward(back, None, |_| {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let mut own = [Block::ZERO; 3];
            row.read(&upstream, &mut own);
            slopes.for_scores = true;
            simd!(T, |z| for (mass, out) in row.mass.iter().zip(&mut *slopes.mass) {
                (z.load(mass) * z.load(&own[0])).store(out);
            });
            if let Some((bandwidth, sharpness)) =
                bandwidth.zip(bandwidth.and_then(sharpness)).filter(|_| slopes.wants_points())
            {
                simd!(T, |z| {
                    let labels = Labels::new(z, row, bandwidth);
                    let factor = z.load(&own[2]) * labels.scale(z, row) * (-2.0 * sharpness);
                    for (i, out) in slopes.spare.iter_mut().enumerate() {
                        (labels.at(i) * factor).store(out);
                    }
                });
                slopes.pull_target(row);
            }
            Ok(())
        }
    })
}
