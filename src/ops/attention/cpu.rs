use ndarray::Array2;

use crate::kernel::gemm::{matrix, multiply};
use crate::ops::measure::prelude::*;
use crate::space::cloud::add_outer;
use crate::space::geometry::add_scaled;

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
        let cloud = &walk.particles;
        let mut rows = cloud.rows();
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

/// Sets `out` to the expectation of the particles, plus that of the steps to them from there if `spare` has room
/// for those. That second pass keeps every digit far from the origin.
pub fn expectation<T: Real>(row: &Row<T>, out: &mut [Block<T>], spare: &mut [Block<T>]) {
    row.particles.combine(None, row.mass, 0..out.len(), out);
    row.sum_each(out);
    if spare.is_empty() {
        return;
    }
    row.particles.combine(Some(out), row.mass, 0..spare.len(), spare);
    row.sum_each(spare);
    simd!(T, |z| add_scaled(z, z.splat(1.0), spare, out));
}

/// Gives the slopes of `⟨v, expectation⟩`. Steps from the expectation `x` keep their digits far from the origin.
pub fn expectation_back<T: Real>(row: &Row<T>, x: &[Block<T>], v: &[Block<T>], slopes: &mut Slopes<T>) {
    row.particles.project(Some(x), v, 0..v.len(), slopes.mass);
    if let Some(out) = &mut slopes.particles {
        add_outer(row.mass, v, out);
    }
}

/// The walk for a fold that is linear in the particles.
pub fn linear<'a, T: Real>(
    call: &Call,
    measure: &'a Measure,
    needs: Needs,
    back: Option<&Backward>,
) -> Result<Walk<'a, T>> {
    let walk = Walk::new(call, measure, needs)?;
    Ok(if back.is_some_and(|back| back.wants("particles") || back.wants("weights")) { walk } else { walk.averaged() })
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let measure = Measure::new(call)?;
    let needs = if is_wide(&measure) { Needs::SCORES.whole(0) } else { Needs::MASS };
    let walk = linear::<T>(call, &measure, needs.embedded(), None)?;
    let width = walk.particles.width;
    if is_wide(&measure) {
        let Centred { rows, centre } = &Centred::new(&walk);
        let mut stage = |tile: Tile<T>| multiply(tile.mass, matrix(rows, width), tile.out, false);
        return walk.forward([Per::Row(width), Per::Row(0)], T::nan(), Some((width, &mut stage)), |_| {
            |row: &Row<T>, out: &mut [T], _: &mut [T]| {
                out.iter_mut()
                    .zip(flat(row.staged).iter().zip(centre))
                    .for_each(|(out, (&x, &centre))| *out = x + centre);
                Ok(())
            }
        });
    }
    walk.forward([Per::Row(width), Per::Row(0)], T::nan(), None, |_| {
        let mut x = walk.point();
        move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
            expectation(row, &mut x, &mut []);
            row.write(&x, out);
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let measure = Measure::new(call)?;
    let needs = if is_wide(&measure) { Needs::MASS.whole(0) } else { Needs::MASS };
    let walk = linear::<T>(call, &measure, needs.embedded(), Some(back))?.staging_mass(back.wants("particles"));
    let (width, wide) = (walk.particles.width, is_wide(&measure).then(|| Centred::new(&walk).rows));
    // Rows with no mass have NaN outputs, whose upstream gradient may be NaN too. Only a product would see them.
    let is_exposed = wide.is_some() && back.wants("particles");
    let upstream =
        if is_exposed { back.upstream.masked_fill(&back.output.isnan(), 0.0) } else { back.upstream.shallow_clone() };
    let (upstream, output) = (&Dense::<T>::new(&upstream)[..], &Dense::<T>::new(&back.output)[..]);
    let mut stage = |tile: Tile<T>| {
        let upstream = matrix(&upstream[tile.rows.start * width..tile.rows.end * width], width);
        multiply(upstream, matrix(wide.as_deref().unwrap_or_default(), width).t(), tile.out, false);
        if let Some(out) = tile.particles {
            let mut slope = Array2::zeros((out.count, width));
            multiply(tile.mass.t(), upstream, slope.view_mut(), false);
            slope.indexed_iter().for_each(|((index, c), &x)| *out.get_mut(index, c) += x);
        }
    };
    walk.backward(back, wide.is_some().then_some((walk.count, &mut stage)), |_| {
        let (mut x, mut v) = (walk.point(), walk.point());
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            if row.staged.is_empty() {
                row.read(upstream, &mut v);
                row.read(output, &mut x);
                expectation_back(row, &x, &v, slopes);
            } else {
                slopes.mass.copy_from_slice(row.staged);
            }
            Ok(())
        }
    })
}
