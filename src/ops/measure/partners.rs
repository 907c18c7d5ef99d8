//! The pairs of one bundle's particles, where no matrix product can serve many rows.

use super::Measure;
use super::draw::Ladder;
use super::needs::SHORT;
use super::row::Row;
use super::walk::Walk;
use crate::kernel::runtime::chunks;
use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut, simd};
use crate::kernel::sums::Accumulator;
use crate::space::metric::Strided;

/// Groups of particles that stay in the cache while all their partners are tried.
const PIECE: usize = 128;

/// The most particles for which pairs are fastest across rows.
pub fn most_across(measure: &Measure) -> usize {
    if measure.shared { 40 } else { SHORT }
}

/// One thread's memory.
pub struct Partners<'a, T> {
    shared: bool,
    /// For each row, the levels of its draws. Without them, all pairs count.
    noise: Option<(&'a [f64], usize)>,
    ladder: Ladder,
    /// Along a row, the index and the weight of each partner.
    chosen: Vec<(usize, T)>,
    /// Across rows of shared particles, this keeps the distances of each from all before it.
    distances: Vec<Block<T>>,
    x: Vec<Block<T>>,
}

impl<'a, T: Real> Partners<'a, T> {
    pub fn new(walk: &Walk<T>, noise: Option<&'a [f64]>) -> Self {
        let (shared, x) = (walk.measure.shared, walk.point());
        let noise = noise.map(|noise| (noise, noise.len() / walk.measure.rows().max(1)));
        Self { shared, noise, ladder: Ladder::default(), chosen: Vec::new(), distances: Vec::new(), x }
    }

    fn choose(&mut self, row: &Row<T>) {
        self.chosen.clear();
        if let Some((noise, count)) = self.noise {
            let levels = noise[row.rows.start * count..][..count].iter().copied();
            self.chosen.extend(self.ladder.draw(row.mass, levels).map(|index| (index, T::of(1.0 / count as f64))));
        } else {
            self.chosen.extend(flat(row.mass).iter().copied().enumerate().filter(|(_, mass)| *mass > T::zero()));
        }
    }

    /// Each particle's expected distance from the measure: the stage's if there is one, and otherwise in `spare`.
    pub fn potentials<'b>(&mut self, row: &Row<'b, T>, spare: &'b mut [Block<T>]) -> &'b [Block<T>] {
        if !row.staged.is_empty() {
            return row.staged;
        }
        if row.across {
            self.potentials_across(row, spare);
            return spare;
        }
        self.choose(row);
        for (own, out) in chunks(spare.len(), PIECE).zip(spare.chunks_mut(PIECE)) {
            let mut sum = Accumulator::new(own.len());
            for &(index, weight) in &self.chosen {
                row.particle(index, &mut self.x);
                row.metric.squared([Strided(&self.x, 0), row.particles.from_group(own.start)], out);
                simd!(T, |z| for (squared, sum) in out.iter().zip(sum.next()) {
                    z.load(squared).sqrt().fma(z.fill(weight), z.load(sum)).store(sum);
                });
            }
            out.fill(Block::ZERO);
            sum.add_to(flat_mut(out));
        }
        spare
    }

    /// Each distance serves both of its particles.
    fn potentials_across(&mut self, row: &Row<T>, out: &mut [Block<T>]) {
        let (count, is_known) = (out.len(), self.shared && !self.distances.is_empty());
        self.distances.resize(if self.shared { count * count / 2 + 1 } else { count }, Block::ZERO);
        simd!(T, |z| for j in 0..count {
            let distances = &mut self.distances[if self.shared { (j * j - j) / 2 } else { 0 }..][..j];
            if !is_known {
                row.squared_from(row.particles.group(j), distances);
            }
            let (own, mut sum) = (z.load(&row.mass[j]), z);
            for ((block, mass), out) in distances.iter_mut().zip(row.mass).zip(&mut *out) {
                let mut distance = z.load(block);
                if !is_known {
                    distance = distance.sqrt();
                    distance.store(block);
                }
                distance.fma(own, z.load(out)).store(out);
                sum = distance.fma(z.load(mass), sum);
            }
            sum.store(&mut out[j]);
        });
    }

    /// Adds to `out` the gradient for the particles of `factor · E d(Y, Y′) / 2`.
    pub fn pull(&mut self, row: &Row<T>, factor: &Block<T>, out: &mut [Block<T>]) {
        let (mut sum, mut pulls) = (Accumulator::new(out.len()), row.spare());
        if !row.across {
            self.choose(row);
        }
        for k in 0..if row.across { row.count } else { self.chosen.len() } {
            let (index, weight) =
                if row.across { (k, row.mass[k]) } else { (self.chosen[k].0, Block::splat(self.chosen[k].1)) };
            row.particle(index, &mut self.x);
            row.squared_from(&self.x, &mut pulls);
            simd!(T, |z| {
                let factor = z.load(factor) * z.load(&weight);
                for (pull, mass) in pulls.iter_mut().zip(row.mass) {
                    (z.load(mass) * factor * z.load(pull).sqrt().inverse_or_zero()).store(pull);
                }
            });
            row.metric.pull([Strided(&self.x, 0), row.particles.all()], &pulls, None, sum.next());
        }
        sum.add_to(flat_mut(out));
    }
}
