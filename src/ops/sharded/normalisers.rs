//! The sums that a row's masses and labels are divided by.

use crate::kernel::memory::with_real;
use crate::ops::measure::labels::{labels, sharpness};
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
    let walk = Walk::<T>::new(call, &measure, View::Intrinsic)?.lazy();
    walk.forward([3, 0], T::nan(), None, || {
        let mut spare = walk.spare();
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            let (scale, least) = bandwidth.map_or((1.0, 0.0), |bandwidth| labels(row, bandwidth, &mut spare));
            out.copy_from_slice(&[row.top.wide() + row.log_sum(), least, -scale.ln()].map(T::of));
            Ok(())
        }
    })
}

fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (bandwidth, upstream) = (call.optional("bandwidth"), Dense::<T>::new(&back.upstream));
    Walk::new(call, &Measure::new(call)?, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            slopes.for_scores = true;
            simd!(T, |z| for (mass, out) in row.mass.iter().zip(&mut *slopes.mass) {
                (z.load(mass) * z.fill(upstream[3 * row.index])).store(out);
            });
            if let Some((bandwidth, sharpness)) =
                bandwidth.zip(bandwidth.and_then(sharpness)).filter(|_| slopes.wants_points())
            {
                let factor =
                    -2.0 * sharpness * upstream[3 * row.index + 2].wide() * labels(row, bandwidth, slopes.spare).0;
                simd!(T, |z| for label in &mut *slopes.spare {
                    (z.load(label) * factor).store(label);
                });
                slopes.pull_target(row);
            }
            Ok(())
        }
    })
}
