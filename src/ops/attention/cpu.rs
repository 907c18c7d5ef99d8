use ndarray::Array2;

use crate::kernel::gemm::{matrix, multiply};
use crate::ops::measure::prelude::*;
use crate::space::cloud::{add_outer, broadcast};

/// Whether a matrix product is faster than a sum for each row.
pub fn is_wide(measure: &Measure) -> bool {
    measure.shared
        && measure.rows() >= 8
        && measure.space.factors.iter().map(|f| f.embedded_width()).sum::<usize>() >= 12
}

/// The embedded particles as a matrix, less a centre, so that products far from the origin keep their digits.
struct Centred<T> {
    rows: Vec<T>,
    centre: Vec<T>,
}

impl<T: Real> Centred<T> {
    fn new(walk: &Walk<T>) -> Self {
        let (cloud, mut rows) = (&walk.particles, walk.given(0).to_vec());
        if walk.measure.space.only() != Some(crate::Manifold::Euclidean) {
            rows.resize(cloud.count * cloud.width, T::zero());
            cloud.write_rows(&mut rows);
        }
        // A coordinate is moved only if that is exact: if it is within a factor of 2 of the first in all particles.
        let centre = |(c, &first): (usize, &T)| {
            let is_near = |x: &T| (0.5..=2.0).contains(&(*x / first).wide());
            if rows[c..].iter().step_by(cloud.width).all(is_near) { first } else { T::zero() }
        };
        let centre: Vec<T> = rows[..cloud.width].iter().enumerate().map(centre).collect();
        if centre.iter().any(|x| !x.is_zero()) {
            for row in rows.chunks_exact_mut(cloud.width) {
                row.iter_mut().zip(&centre).for_each(|(x, &centre)| *x -= centre);
            }
        }
        Self { rows, centre }
    }
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let measure = Measure::new(call)?;
    let walk = Walk::<T>::new(call, &measure, View::Embedded)?;
    let (width, nothing) = (walk.particles.width, T::nan());
    if is_wide(&measure) {
        let Centred { rows, centre } = &Centred::new(&walk);
        let mut stage = |tile: Tile<T>| multiply(tile.mass, matrix(rows, width), tile.out, false);
        return walk.lazy().forward([width, 0], nothing, Some((width, &mut stage)), || {
            |row: &Row<T>, out: &mut [T], _: &mut [T]| {
                out.iter_mut()
                    .zip(flat(row.staged).iter().zip(centre))
                    .for_each(|(out, (&x, &centre))| *out = x + centre);
                Ok(())
            }
        });
    }
    walk.forward([width, 0], nothing, None, || {
        let mut sums = vec![0.0; width];
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            row.particles.combine(row.mass, 0..width, &mut sums);
            out.iter_mut().zip(&sums).for_each(|(out, &sum)| *out = T::of(sum));
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let measure = Measure::new(call)?;
    let walk = Walk::<T>::new(call, &measure, View::Embedded)?.staging_mass(back.wants("particles"));
    let (width, wide) = (walk.particles.width, is_wide(&measure).then(|| Centred::new(&walk).rows));
    // Rows with no mass have NaN outputs, whose upstream gradient may be NaN too. Only a product would see them.
    let is_exposed = wide.is_some() && back.wants("particles");
    let upstream =
        if is_exposed { back.upstream.masked_fill(&back.output.isnan(), 0.0) } else { back.upstream.alias() };
    let upstream = &Dense::<T>::new(&upstream)[..];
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
