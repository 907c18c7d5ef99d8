use crate::kernel::sums::argmax;
use crate::ops::measure::pairwise::Pairwise;
use crate::ops::measure::partners::{Partners, most_across};
use crate::ops::measure::prelude::*;
use crate::ops::measure::rank::Ranking;

/// Up to this many shared particles, one matrix product for many rows beats a search in each.
const FEW: usize = 4096;

pub fn choose<T: Real>(call: &Call, measure: &Measure) -> Result<Results> {
    let walk = Walk::<T>::new(call, measure, Needs::BOTH.whole(most_across(measure)))?;
    let mut pairwise = Pairwise::new(&walk);
    let mut stage = |tile: Tile<T>| pairwise.potentials(tile.mass, tile.out);
    let by_product = measure.shared && walk.count <= FEW && measure.rows() >= 16 && !walk.across;
    walk.forward([Per::Row(1), Per::Row(0)], -1, by_product.then_some((walk.count, &mut stage)), |bundle| {
        let (mut hopes, mut spare, mut x) = (bundle.spare(), bundle.spare(), walk.point());
        let (mut partners, mut ranking) = (Partners::new(&walk, None), Ranking::new(bundle, 1));
        move |row: &Row<T>, out: &mut [i64], _: &mut [T]| {
            let known = (by_product || row.across).then(|| partners.potentials(row, &mut spare));
            // A particle's hope is minus a lower bound on its expected distance, or −∞ once it is out.
            simd!(T, |z| for (i, (hope, score)) in hopes.iter_mut().zip(row.scores).enumerate() {
                let (bound, none) =
                    (if let Some(known) = known { -z.load(&known[i]) } else { z }, z.splat(f64::NEG_INFINITY));
                bound.or_else(none.lt(z.load(score)), none).store(hope);
            });
            match known {
                Some(_) => ranking.rank(row, &hopes, -1.0, out),
                None => out[0] = search(row, &mut hopes, &mut spare, &mut x) as i64,
            }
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
        row.particle(next, x);
        row.squared_from(x, distances);
        let expected = simd!(T, |z| total!(z, i in distances.len() => {
            let distance = z.load(&distances[i]).sqrt();
            distance.store(&mut distances[i]);
            distance * z.load(&row.mass[i])
        }));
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
