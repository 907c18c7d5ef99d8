use crate::kernel::simd::{read_row, write_row};
use crate::kernel::sums::first;
use crate::ops::measure::prelude::*;
use crate::ops::measure::row::softmax_back;
use crate::ops::measure::walk::Given;

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, is_weighted) = (Measure::new(call)?, call.has("weights"));
    let walk = Walk::new(call, &measure, if is_weighted { Needs::MASS } else { Needs::SCORES }.unread())?;
    walk.forward([Per::Particle, Per::Row(0)], T::nan(), None, |bundle| {
        let (mut terms, mut spare) = (bundle.spare(), bundle.spare_across());
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            if is_weighted {
                row.write_particles(row.mass, out);
                return Ok(());
            }
            row.fill_particles(&mut spare, out, |out| {
                simd!(T, |z| {
                    let (scale, out) = (row.terms(z).write(z, row, &mut terms), out);
                    for (i, term) in terms.iter().enumerate() {
                        write_row(z.load(term) * scale, out, i);
                    }
                });
            });
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, upstream) = (Measure::new(call)?, &Dense::<T>::new(&back.upstream)[..]);
    if call.has("weights") {
        return Walk::new(call, &measure, Needs::MASS.unread())?.backward(back, None, |_| {
            |row: &Row<T>, slopes: &mut Slopes<T>| {
                flat_mut(slopes.mass)[..row.count].copy_from_slice(row.particles(upstream, slopes.spare));
                Ok(())
            }
        });
    }
    // The output is the softmax, so it need not be found again.
    let output = &Dense::<T>::new(&back.output)[..];
    let walk = Walk::between(&measure, Needs::POINTS.unread(), [Given::none(), Given::none()])?;
    let found = walk.forward([Per::Particle, Per::Row(0)], T::zero(), None, |bundle| {
        let [mut masses, mut slopes, mut spare] = [(); 3].map(|()| bundle.spare_across());
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            let (masses, slopes) = (row.particles(output, &mut masses), row.particles(upstream, &mut slopes));
            row.fill_particles(&mut spare, out, |out| softmax_back(row, masses, slopes, out));
            // A row with no mass is NaN throughout.
            if simd!(T, |z| first(z, !read_row(z, masses, 0).le(z.splat(1.0))).is_some()) {
                let rows = out.chunks_mut(row.columns.len()).zip(masses);
                rows.filter(|(_, mass)| mass.is_nan()).for_each(|(out, _)| out.fill(T::zero()));
            }
            Ok(())
        }
    })?;
    back.set("logits", found.0);
    Ok(())
}
