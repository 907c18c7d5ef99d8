use crate::kernel::memory::Fresh;
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{read_row, write_row};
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
    if !call.has("weights") {
        let gradient = through_softmax(&Dense::new(&back.output), &upstream, count);
        back.set("logits", gradient);
        return Ok(());
    }
    Walk::new(call, &measure, View::Intrinsic)?.backward(call, back, None, || {
        |row: &Row<T>, slopes: &mut Slopes<T>| {
            flat_mut(slopes.mass)[..count].copy_from_slice(&upstream[row.index * count..][..count]);
            Ok(())
        }
    })
}

/// Without weights the output is the softmax, so it need not be found again.
fn through_softmax<T: Real>(masses: &[T], upstream: &[T], count: usize) -> tch::Tensor {
    let (mut out, groups) = (Fresh::<T>::empty(&[masses.len() / count, count]), count.div_ceil(T::LANES));
    parallel_rows(out.numbers(), count, count, |rows, out| {
        simd!(T, |z| for (row, out) in rows.zip(out.chunks_exact_mut(count)) {
            let (mass, upstream) = (&masses[row * count..][..count], &upstream[row * count..][..count]);
            if mass[0].is_nan() {
                out.fill(T::zero());
                continue;
            }
            let mean = z.splat(total!(z, i in groups => read_row(z, mass, i) * read_row(z, upstream, i)));
            for i in 0..groups {
                write_row((read_row(z, upstream, i) - mean) * read_row(z, mass, i), out, i);
            }
        })
    });
    out.tensor()
}
