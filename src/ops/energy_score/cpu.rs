//! A particle's *potential* is its expected distance from the measure. The score is `Σ mass · (d − potential / 2)`.

use super::saves_potentials;
use crate::kernel::simd::read_row;
use crate::ops::measure::pairwise::{ENOUGH_ROWS, Pairwise};
use crate::ops::measure::partners::{self, Partners};
use crate::ops::measure::prelude::*;
use crate::ops::registry::NOISE;

fn walk<'a, T: Real>(call: &Call, measure: &'a Measure) -> Result<Walk<'a, T>> {
    let across = if call.has(NOISE) { 0 } else { partners::most_across(measure) };
    Walk::new(call, measure, Needs::MASS.embedded().whole(across))
}

fn by_product<T: Real>(call: &Call, walk: &Walk<T>) -> bool {
    walk.measure.shared && walk.measure.rows() >= ENOUGH_ROWS && !call.has(NOISE) && !walk.across
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, noise) = (Measure::new(call)?, call.has(NOISE).then(|| call.dense(NOISE)));
    let walk = walk::<T>(call, &measure)?;
    let mut pairwise = Pairwise::new(&walk);
    let mut stage = |tile: Tile<T>| pairwise.potentials(tile.mass, tile.out);
    let widths = [Per::Row(1), if saves_potentials(call) { Per::Particle } else { Per::Row(0) }];
    walk.forward(widths, T::nan(), by_product(call, &walk).then_some((walk.count, &mut stage)), |bundle| {
        let (mut partners, mut spare) = (Partners::new(&walk, noise.as_deref()), bundle.spare());
        move |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
            let potentials = partners.potentials(row, &mut spare);
            row.write_particles(potentials, saved);
            let score = simd!(T, |z| {
                let (mass, squared) = (row.mass, row.squared);
                let [sum] = sums!(z, i in squared.len() => {
                    [z.load(&mass[i]) * z.load(&potentials[i]).fma(z.splat(-0.5), z.load(&squared[i]).sqrt())]
                });
                row.sum(sum).block()
            });
            row.write(&[score], out);
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, noise) = (Measure::new(call)?, call.has(NOISE).then(|| call.dense(NOISE)));
    let walk = walk::<T>(call, &measure)?;
    let (saved, output) = (&Dense::<T>::new(&back.saved)[..], Dense::<T>::new(&back.output));
    let (upstream, by_product) = (&Dense::<T>::new(&back.upstream)[..], by_product(call, &walk));
    let mut pairwise = Pairwise::new(&walk);
    let mut stage = |tile: Tile<T>| {
        if saved.is_empty() {
            pairwise.potentials(tile.mass, tile.out);
        }
        if let Some(out) = tile.particles {
            let factors = tile.rows.map(|row| if output[row].is_nan() { T::zero() } else { -upstream[row] });
            pairwise.pull(tile.mass, factors.collect(), out);
        }
    };
    let staged = by_product && (saved.is_empty() || back.wants("particles"));
    walk.backward(back, staged.then_some((if saved.is_empty() { walk.count } else { 0 }, &mut stage)), |bundle| {
        let mut partners = Partners::new(&walk, noise.as_deref());
        let mut spare = bundle.spare_if(saved.is_empty() || bundle.across);
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            let potentials = if saved.is_empty() {
                flat(partners.potentials(row, &mut spare))
            } else {
                row.particles(saved, &mut spare)
            };
            let factor = simd!(T, |z| {
                let (upstream, points, potentials) = (row.number(z, upstream), slopes.wants_points(), potentials);
                let blocks = slopes.spare.iter_mut().zip(&mut *slopes.mass).zip(row.squared.iter().zip(row.mass));
                for (i, ((spare, out), (squared, mass))) in blocks.enumerate() {
                    let distance = z.load(squared).sqrt();
                    ((distance - read_row(z, potentials, i)) * upstream).store(out);
                    if points {
                        (z.load(mass) * upstream * distance.inverse_or_zero()).store(spare);
                    }
                }
                (-upstream).block()
            });
            slopes.pull_target(row);
            if let Some(out) = slopes.particles.as_mut().filter(|_| !by_product) {
                partners.pull(row, &factor, out);
            }
            Ok(())
        }
    })
}
