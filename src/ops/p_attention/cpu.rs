use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let measure = Measure::new(call)?;
    Walk::new(call, &measure, View::Intrinsic)?.forward([measure.count(), 0], T::nan(), None, || {
        |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            out.copy_from_slice(&flat(row.mass)[..out.len()]);
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, upstream) = (Measure::new(call)?, Dense::<T>::new(&back.upstream));
    let count = measure.count();
    Walk::new(call, &measure, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            flat_mut(slopes.mass)[..count].copy_from_slice(&upstream[row.index * count..][..count]);
            Ok(())
        }
    })
}
