//! The mean in a flat space: the expectation, in the coordinates that kernels work in.

use crate::ops::attention::cpu::{self as attention, expectation, expectation_back, linear};
use crate::ops::measure::prelude::*;
use crate::space::Manifold;

fn is_a_product(measure: &Measure) -> bool {
    measure.space.only() == Some(Manifold::Euclidean) && attention::is_wide(measure)
}

pub fn forward<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
    if is_a_product(measure) {
        return attention::forward::<T>(call);
    }
    let (walk, width) = (linear::<T>(call, measure, Needs::MASS, None)?, measure.space.width());
    walk.forward([Per::Row(width), Per::Row(width + 1)], T::nan(), None, |_| {
        let (mut x, mut spare) = (vec![Block::ZERO; width + 1], walk.point());
        move |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
            expectation(row, &mut x[..width], &mut spare);
            row.write(&x, saved);
            row.metric.write(&mut x);
            row.write(&x[..width], out);
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, measure: &Measure, back: &mut Backward) -> Result<()> {
    if is_a_product(measure) {
        return attention::backward::<T>(call, back);
    }
    let walk = linear::<T>(call, measure, Needs::MASS, Some(back))?;
    let (saved, upstream) = (&Dense::<T>::new(&back.saved)[..], &Dense::<T>::new(&back.upstream)[..]);
    walk.backward(back, None, |_| {
        let (mut x, mut v) = (vec![Block::ZERO; measure.space.width() + 1], walk.point());
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            row.read(saved, &mut x);
            row.read(upstream, &mut v);
            row.metric.write_back(&x, &mut v);
            expectation_back(row, &x, &v, slopes);
            Ok(())
        }
    })
}
