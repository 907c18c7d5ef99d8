//! A particle's *potential* is its expected distance from the measure. The score is `Σ mass · (d − potential / 2)`.

use super::saves_potentials;
use crate::kernel::sums::Accumulator;
use crate::ops::measure::draw::Ladder;
use crate::ops::measure::pairwise::{ENOUGH_ROWS, Pairwise, distances_from};
use crate::ops::measure::prelude::*;
use crate::ops::registry::NOISE;
use crate::space::metric::Strided;

/// Works through one row's pairs, where no matrix product can serve many rows.
struct Pairs<'a, T> {
    /// For each row, the levels of its draws. Without them, all pairs count.
    noise: Option<(&'a [f64], usize)>,
    ladder: Ladder,
    distances: Vec<Block<T>>,
    x: Vec<Block<T>>,
}

impl<'a, T: Real> Pairs<'a, T> {
    fn new(walk: &Walk<T>, noise: &'a Option<Dense<f64>>) -> Self {
        let noise = noise.as_deref().map(|noise| (noise, noise.len() / walk.measure.rows().max(1)));
        Self { noise, ladder: Ladder::default(), distances: walk.spare(), x: walk.point() }
    }

    /// Calls `visit` with each partner's weight, its point, and the distances of all particles from it.
    fn each(&mut self, row: &Row<T>, mut visit: impl FnMut(f64, &[Block<T>], &mut [Block<T>])) {
        let mut partner = |index: usize, weight: f64| {
            distances_from(row.metric, row.particles, index, &mut self.x, &mut self.distances);
            visit(weight, &self.x, &mut self.distances);
        };
        if let Some((noise, count)) = self.noise {
            let levels = noise[row.index * count..][..count].iter().copied();
            self.ladder.draw(row.mass, levels).for_each(|index| partner(index, 1.0 / count as f64));
        } else {
            let masses = flat(row.mass).iter().enumerate().filter(|(_, mass)| **mass > T::zero());
            masses.for_each(|(index, mass)| partner(index, mass.wide()));
        }
    }

    /// The row's potentials: those of the stage if there is one, and otherwise its own, in `spare`.
    fn potentials<'b>(&mut self, row: &Row<'b, T>, spare: &'b mut [Block<T>]) -> &'b [Block<T>] {
        if !row.staged.is_empty() {
            return row.staged;
        }
        let mut sum = Accumulator::new(spare.len());
        self.each(row, |weight, _, distances| {
            simd!(T, |z| for (distance, out) in distances.iter().zip(sum.next()) {
                (z.load(distance) * weight).add_to(out);
            })
        });
        spare.fill(Block::ZERO);
        sum.add_to(flat_mut(spare));
        spare
    }

    /// Adds to `out` the gradient for the particles of `factor · E d(Y, Y′) / 2`.
    fn pull(&mut self, row: &Row<T>, factor: f64, out: &mut [Block<T>]) {
        let mut sum = Accumulator::new(out.len());
        self.each(row, |weight, x, distances| {
            simd!(T, |z| for (distance, mass) in distances.iter_mut().zip(row.mass) {
                (z.load(mass) * (factor * weight) * z.load(distance).inverse_or_zero()).store(distance);
            });
            row.metric.pull([Strided(x, 0), row.particles.all()], distances, None, sum.next());
        });
        sum.add_to(flat_mut(out));
    }
}

fn by_product(call: &Call, measure: &Measure) -> bool {
    measure.shared && measure.rows() >= ENOUGH_ROWS && !call.has(NOISE)
}

pub fn forward<T: Real>(call: &Call) -> Result<Results> {
    let (measure, noise) = (Measure::new(call)?, call.has(NOISE).then(|| call.dense(NOISE)));
    let (walk, count) = (Walk::<T>::new(call, &measure, View::Embedded)?, measure.count());
    let mut pairwise = Pairwise::new(&walk);
    let mut stage = |tile: Tile<T>| pairwise.potentials(tile.mass, tile.out);
    let widths = [1, if saves_potentials(call) { count } else { 0 }];
    walk.forward(widths, T::nan(), by_product(call, &measure).then_some((count, &mut stage)), || {
        let (mut pairs, mut spare) = (Pairs::new(&walk, &noise), walk.spare());
        move |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
            let potentials = pairs.potentials(row, &mut spare);
            saved.copy_from_slice(&flat(potentials)[..saved.len()]);
            out[0] = T::of(simd!(T, |z| total!(z, i in row.squared.len() => {
                z.load(&row.mass[i]) * (z.load(&row.squared[i]).sqrt() - z.load(&potentials[i]) * 0.5)
            })));
            Ok(())
        }
    })
}

pub fn backward<T: Real>(call: &Call, back: &mut Backward) -> Result<()> {
    let (measure, noise) = (Measure::new(call)?, call.has(NOISE).then(|| call.dense(NOISE)));
    let (walk, count) = (Walk::<T>::new(call, &measure, View::Embedded)?, measure.count());
    let (saved, output) = (&Dense::<T>::new(&back.saved)[..], Dense::<T>::new(&back.output));
    let (upstream, by_product) = (&Dense::<T>::new(&back.upstream)[..], by_product(call, &measure));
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
    walk.backward(call, back, staged.then_some((if saved.is_empty() { count } else { 0 }, &mut stage)), || {
        let (mut pairs, mut spare) = (Pairs::new(&walk, &noise), walk.spare());
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            let potentials = if saved.is_empty() {
                pairs.potentials(row, &mut spare)
            } else {
                flat_mut(&mut spare)[..count].copy_from_slice(&saved[row.index * count..][..count]);
                &spare
            };
            let (upstream, points) = (upstream[row.index].wide(), slopes.wants_points());
            simd!(T, |z| for (i, (spare, out)) in slopes.spare.iter_mut().zip(&mut *slopes.mass).enumerate() {
                let distance = z.load(&row.squared[i]).sqrt();
                ((distance - z.load(&potentials[i])) * upstream).store(out);
                if points {
                    (z.load(&row.mass[i]) * upstream * distance.inverse_or_zero()).store(spare);
                }
            });
            slopes.pull_target(row);
            if let Some(out) = slopes.particles.as_mut().filter(|_| !by_product) {
                pairs.pull(row, -upstream, out);
            }
            Ok(())
        }
    })
}
