use crate::kernel::sums::{argmax, dot};
use crate::ops::measure::pairwise::{Pairwise, distances_from};
use crate::ops::measure::prelude::*;

/// Up to this many shared particles, one matrix product for many rows beats a search in each.
const FEW: usize = 4096;

pub fn choose<T: Real>(walk: &Walk<T>) -> Result<Results> {
    let (measure, mut pairwise) = (walk.measure, Pairwise::new(walk));
    let mut stage = |tile: Tile<T>| pairwise.potentials(tile.mass, tile.out);
    let by_product = measure.shared && measure.count() <= FEW && measure.rows() >= 16;
    walk.forward([1, 0], -1, by_product.then_some((measure.count(), &mut stage)), || {
        let (mut hopes, mut distances, mut x) = (walk.spare(), walk.spare(), walk.point());
        move |row: &Row<T>, out: &mut [i64], _: &mut [T]| {
            // A particle's hope is minus a lower bound on its expected distance, or −∞ once it is out.
            simd!(T, |z| for (i, hope) in hopes.iter_mut().enumerate() {
                let (known, none) = (if by_product { -z.load(&row.staged[i]) } else { z }, z.splat(f64::NEG_INFINITY));
                known.or_else(none.lt(z.load(&row.scores[i])), none).store(hope);
            });
            out[0] = if by_product { argmax(&hopes) } else { search(row, &mut hopes, &mut distances, &mut x) } as i64;
            Ok(())
        }
    })
}

/// Tries the most hopeful particle until none can win. By the triangle inequality, one with expected
/// distance `e` shows that another at distance `d` from it has at least `|e − d|` (Newling and Fleuret 2017).
fn search<T: Real>(row: &Row<T>, hopes: &mut [Block<T>], distances: &mut [Block<T>], x: &mut [Block<T>]) -> usize {
    let mut next = argmax(row.mass);
    let mut best = (f64::INFINITY, next);
    while -flat(hopes)[next].wide() < best.0 {
        distances_from(row.metric, row.particles, next, x, distances);
        let expected = dot(row.mass, distances);
        if (expected, next) < best {
            best = (expected, next);
        }
        simd!(T, |z| for (hope, distance) in hopes.iter_mut().zip(&*distances) {
            (-(z.load(distance) - expected).abs()).min(z.load(hope)).store(hope);
        });
        flat_mut(hopes)[next] = T::neg_infinity();
        next = argmax(hopes);
    }
    best.1
}
