use ndarray::Array2;

use crate::kernel::gemm::{matrix, multiply};
use crate::ops::measure::prelude::*;
use crate::space::cloud::{add_outer, broadcast};

/// The embedded particles as a matrix, where a matrix product is faster than a sum for each row.
fn wide_particles<T: Real>(walk: &Walk<T>) -> Option<Vec<T>> {
    let cloud = &walk.particles;
    (walk.measure.shared && cloud.width >= 12 && walk.measure.rows() >= 8).then(|| {
        let mut rows = vec![T::zero(); cloud.count * cloud.width];
        cloud.write_rows(&mut rows);
        rows
    })
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let measure = Measure::new(call)?;
    let walk = Walk::<T>::new(call, &measure, View::Embedded)?;
    let (width, wide) = (walk.particles.width, wide_particles(&walk));
    let mut stage =
        |tile: Tile<T>| multiply(tile.mass, matrix(wide.as_deref().unwrap_or_default(), width), tile.out, false);
    walk.forward([width, 0], T::nan(), wide.is_some().then_some((width, &mut stage)), || {
        let mut sums = vec![0.0; width];
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            if row.staged.is_empty() {
                row.particles.combine(row.mass, 0..width, &mut sums);
                out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = T::of(sum));
            } else {
                out.copy_from_slice(&flat(row.staged)[..width]);
            }
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let measure = Measure::new(call)?;
    let walk = Walk::<T>::new(call, &measure, View::Embedded)?;
    let (width, wide) = (walk.particles.width, wide_particles(&walk));
    // Rows with no mass have NaN outputs, whose upstream gradient may be NaN too.
    let upstream = &Dense::<T>::new(&back.upstream.masked_fill(&back.output.isnan(), 0.0))[..];
    let mut stage = |tile: Tile<T>| {
        let upstream = matrix(&upstream[tile.rows.start * width..tile.rows.end * width], width);
        multiply(upstream, matrix(wide.as_deref().unwrap_or_default(), width).t(), tile.out, false);
        if let Some(out) = tile.particles {
            let mut slope = Array2::zeros((out.count, width));
            multiply(tile.mass.t(), upstream, slope.view_mut(), false);
            slope.indexed_iter().for_each(|((index, c), &x)| *out.get_mut(index, c) += x);
        }
    };
    walk.backward(call, back, wide.is_some().then_some((measure.count(), &mut stage)), || {
        let mut v = walk.point();
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            if !row.staged.is_empty() {
                slopes.mass.copy_from_slice(row.staged);
                return Ok(());
            }
            broadcast(upstream[row.index * width..][..width].iter().map(|x| x.wide()), &mut v);
            row.particles.project(&v, 0..width, slopes.mass);
            if let Some(out) = &mut slopes.particles {
                add_outer(row.mass, &v, out);
            }
            Ok(())
        }
    })
}
