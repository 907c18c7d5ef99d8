//! One row's measure, as an operator's kernel sees it.

use anyhow::Result;

use super::walk::{Logits, Walk};
use crate::kernel::elementary::exp;
use crate::kernel::memory::prefetch;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, flat_mut, simd};
use crate::kernel::sums::{greatest, total};
use crate::space::cloud::Cloud;
use crate::space::metric::{Metric, Origin, Reader, Strided};

/// A measure with some mass. Lanes past its last particle have mass 0 and score −∞.
pub struct Row<'a, T> {
    pub index: usize,
    pub mass: &'a [Block<T>],
    /// The logarithms of the masses, plus `offset`.
    pub scores: &'a [Block<T>],
    pub offset: f64,
    pub particles: &'a Cloud<T>,
    /// The target, in every lane.
    pub target: &'a [Block<T>],
    pub metric: &'a Metric<T>,
    /// This row's part of what the walk's stage made.
    pub staged: &'a [Block<T>],
}

impl<T: Real> Row<'_, T> {
    /// The squared distances of the particles from the point `x`.
    pub fn squared_from(&self, x: &[Block<T>], out: &mut [Block<T>]) {
        self.metric.squared([Strided(x, 0), self.particles.all()], out);
    }
}

/// One thread's memory for making rows.
pub struct Loader<'a, T> {
    walk: &'a Walk<'a, T>,
    pub reader: Reader<'a, T>,
    /// The logits less their greatest, and their softmax.
    logits: Vec<Block<T>>,
    pub chances: Vec<Block<T>>,
    offset: f64,
    /// With weights, the same for each particle.
    scores: Vec<Block<T>>,
    mass: Vec<Block<T>>,
    particles: Cloud<T>,
    target: Vec<Block<T>>,
}

impl<'a, T: Real> Loader<'a, T> {
    pub fn new(walk: &'a Walk<'a, T>) -> Self {
        let (measure, reader) = (&walk.measure, Reader::new(&walk.measure.space, walk.view));
        let (logits, width) = (blocks(measure.atoms[0] as usize), reader.metric().width);
        let mass = blocks(if walk.weights.is_some() { measure.count() } else { 0 });
        Self {
            walk,
            reader,
            chances: logits.clone(),
            logits,
            offset: 0.0,
            scores: vec![Block::splat(T::neg_infinity()); mass.len()],
            mass,
            particles: Cloud::zeros(if measure.shared { 0 } else { measure.count() }, width),
            target: vec![Block::ZERO; width],
        }
    }

    /// Finds the masses of row `index`, whose part of a fused head's tile is `tile`. Returns whether it has any.
    /// Meanwhile it fetches the next row's logits, and the memory `soon` to be written.
    pub fn weigh(&mut self, index: usize, tile: &[Block<T>], soon: &[u8]) -> bool {
        let (count, mut next) = (self.walk.measure.atoms[0] as usize, tile.as_ptr_range().end.cast());
        let top = match &self.walk.logits {
            Logits::Fused(head) => {
                head.logits(tile, &mut self.logits);
                greatest(&self.logits)
            }
            Logits::Stored(logits) => {
                let own = &logits[index * count..][..count];
                next = own.as_ptr_range().end.cast();
                copy_padded(own, &mut self.logits)
            }
        };
        let soon = if soon.len() < count * size_of::<T>() { next } else { soon.as_ptr().cast() };
        self.offset = softmax(&mut self.logits, top, &mut self.chances, [next, soon]);
        if let Some(weights) = &self.walk.weights {
            weights.spread_mass(flat(&self.chances), flat_mut(&mut self.mass));
            weights.spread_scores(flat(&self.logits), flat_mut(&mut self.scores));
        }
        self.offset.is_finite()
    }

    /// The masses that [`Loader::weigh`] found.
    pub fn mass(&self) -> &[Block<T>] {
        if self.mass.is_empty() { &self.chances } else { &self.mass }
    }

    /// Reads row `index`. Returns whether it has any mass.
    pub fn load(&mut self, index: usize, tile: &[Block<T>], soon: &[u8]) -> Result<bool> {
        let walk = self.walk;
        if !walk.measure.shared {
            let origin = Origin("particles", &walk.leading, index * self.particles.count);
            self.reader.read_into(walk.given(index), origin, &mut self.particles)?;
        }
        if walk.targets.count > 0 {
            walk.targets.broadcast(index, 0..self.target.len(), &mut self.target);
        }
        Ok(self.weigh(index, tile, soon))
    }

    /// The row that [`Loader::load`] read.
    pub fn row<'b>(&'b self, index: usize, staged: &'b [Block<T>]) -> Row<'b, T> {
        Row {
            index,
            mass: self.mass(),
            scores: if self.scores.is_empty() { &self.logits } else { &self.scores },
            offset: self.offset,
            particles: if self.walk.measure.shared { &self.walk.particles } else { &self.particles },
            target: &self.target,
            metric: self.reader.metric(),
            staged,
        }
    }
}

/// Copies `logits` into blocks padded with −∞, and returns the greatest.
fn copy_padded<T: Real>(logits: &[T], out: &mut [Block<T>]) -> T {
    simd!(T, |z| {
        let (pairs, mut tops) = (logits.chunks_exact(2 * T::LANES), [z.splat(f64::NEG_INFINITY); 2]);
        let (whole, rest) = out.split_at_mut(2 * pairs.len());
        if !rest.is_empty() {
            rest.fill(Block::splat(T::neg_infinity()));
            flat_mut(rest)[..pairs.remainder().len()].copy_from_slice(pairs.remainder());
            tops = [z.load(&rest[0]), z.load(&rest[rest.len() - 1])];
        }
        for (pair, out) in pairs.zip(whole.chunks_exact_mut(2)) {
            for half in 0..2 {
                let logits = z.read(&pair[half * T::LANES..][..T::LANES]);
                logits.store(&mut out[half]);
                tops[half] = tops[half].max(logits);
            }
        }
        tops[0].max(tops[1]).largest()
    })
}

/// Takes their greatest, `top`, from `logits`, and writes their softmax. Returns the logarithm of its
/// denominator, which is NaN if all are −∞ or one is NaN or +∞. Memory would idle meanwhile, so this
/// fetches as many blocks from each of `ahead`.
fn softmax<T: Real>(logits: &mut [Block<T>], top: T, out: &mut [Block<T>], ahead: [*const Block<T>; 2]) -> f64 {
    simd!(T, |z| {
        // Moving the borrows here lets the compiler keep them in registers.
        let (logits, top, ahead) = (logits, z.fill(top), ahead);
        let out = &mut out[..logits.len()];
        let sum = total!(z, i in logits.len() => {
            prefetch(ahead[0].wrapping_add(i));
            prefetch(ahead[1].wrapping_add(i));
            let shifted = z.load(&logits[i]) - top;
            let term = exp(shifted);
            shifted.store(&mut logits[i]);
            term.store(&mut out[i]);
            term
        });
        let scale = z.splat(1.0 / sum);
        for out in out {
            (z.load(out) * scale).store(out);
        }
        sum.ln()
    })
}
