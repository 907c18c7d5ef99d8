use crate::ops::measure::labels::labels;
use crate::ops::measure::prelude::*;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    Walk::<T>::new(call, &Measure::new(call)?, View::Intrinsic)?.loss(|row, spare| {
        let scale = labels(row, 0.0, spare).0;
        [simd!(T, |z| total!(z, i in spare.len() => {
            let error = z.load(&row.mass[i]) - z.load(&spare[i]) * scale;
            error * error
        }))]
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let upstream = Dense::<T>::new(&back.upstream);
    Walk::new(call, &Measure::new(call)?, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            let (scale, factor) = (labels(row, 0.0, slopes.mass).0, 2.0 * upstream[row.index].wide());
            simd!(T, |z| for (mass, out) in row.mass.iter().zip(&mut *slopes.mass) {
                ((z.load(mass) - z.load(out) * scale) * factor).store(out);
            });
            Ok(())
        }
    })
}
