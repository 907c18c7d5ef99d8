//! One row's measure, as an operator's kernel sees it.

use anyhow::Result;

use super::walk::{Logits, Walk};
use crate::kernel::elementary::exp;
use crate::kernel::memory::prefetch;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, read_row, simd};
use crate::kernel::sums::{first, total};
use crate::space::cloud::Cloud;
use crate::space::fan::Fan;
use crate::space::metric::{Metric, Origin, Reader, Strided};

/// A measure with some mass. Lanes past its last particle have mass 0 and score −∞.
pub struct Row<'a, T> {
    pub index: usize,
    /// Empty in a lazy walk without weights.
    pub mass: &'a [Block<T>],
    /// The logarithms of the masses, up to a constant.
    pub scores: &'a [Block<T>],
    /// A score that no other exceeds, and that the greatest is not far below.
    pub top: T,
    /// Memory that is needed next.
    ahead: [*const Block<T>; 2],
    pub particles: &'a Cloud<T>,
    /// The target, in every lane.
    pub target: &'a [Block<T>],
    /// The squared distances of the particles from it.
    pub squared: &'a [Block<T>],
    pub metric: &'a Metric<T>,
    /// This row's part of what the walk's stage made.
    pub staged: &'a [Block<T>],
}

/// The terms of a softmax, before they are divided by their sum.
#[derive(Clone, Copy)]
pub struct Terms<'a, T>(&'a [Block<T>], T, [*const Block<T>; 2]);

impl<T: Real> Terms<'_, T> {
    /// Block `i`. Memory would idle during the exponentials, so this also fetches a block of what comes next.
    #[inline(always)]
    pub fn at<V: Lanes<T = T>>(&self, z: V, i: usize) -> V {
        prefetch(self.2[0].wrapping_add(i));
        prefetch(self.2[1].wrapping_add(i));
        exp(z.load(&self.0[i]) - z.fill(self.1))
    }
}

impl<T: Real> Row<'_, T> {
    /// `exp(scores − top)`.
    #[inline(always)]
    pub fn terms(&self) -> Terms<'_, T> {
        Terms(self.scores, self.top, self.ahead)
    }

    /// The logarithm of the sum of the terms.
    pub fn log_sum(&self) -> f64 {
        simd!(T, |z| {
            let terms = self.terms();
            total!(z, i in self.scores.len() => terms.at(z, i)).ln()
        })
    }

    /// The squared distances of the particles from the point `x`.
    pub fn squared_from(&self, x: &[Block<T>], out: &mut [Block<T>]) {
        self.metric.squared([Strided(x, 0), self.particles.all()], out);
    }
}

/// One thread's memory for making rows. It is written for each, so it shares no cache line with another thread's.
#[repr(align(128))]
pub struct Loader<'a, T> {
    walk: &'a Walk<'a, T>,
    pub reader: Reader<'a, T>,
    /// The logits, their softmax and their greatest.
    logits: Vec<Block<T>>,
    pub chances: Vec<Block<T>>,
    top: T,
    /// The addresses of the memory that is needed next.
    ahead: [usize; 2],
    /// With weights, the same for each particle.
    scores: Vec<Block<T>>,
    mass: Vec<Block<T>>,
    particles: Cloud<T>,
    fan: Fan<T>,
}

impl<'a, T: Real> Loader<'a, T> {
    pub fn new(walk: &'a Walk<'a, T>) -> Self {
        let (measure, reader) = (&walk.measure, Reader::new(&walk.measure.space, walk.view));
        let (logits, width) = (blocks(measure.atoms[0] as usize), reader.metric().width);
        let mass = blocks(if walk.weights.is_some() { measure.count() } else { 0 });
        let is_lazy = walk.lazy && mass.is_empty();
        Self {
            walk,
            fan: Fan::new(reader.metric(), if walk.targets.count > 0 { measure.count() } else { 0 }, measure.shared),
            reader,
            chances: if is_lazy && walk.measure.score.is_none() { Vec::new() } else { logits.clone() },
            logits,
            top: T::zero(),
            ahead: [0; 2],
            scores: vec![Block::splat(T::neg_infinity()); mass.len()],
            mass,
            particles: Cloud::zeros(if measure.shared { 0 } else { measure.count() }, width),
        }
    }

    /// Finds the masses of row `index`, whose part of a fused head's tile is `tile`. Returns whether it has any.
    /// `soon` is memory that is about to be written.
    pub fn weigh(&mut self, index: usize, tile: &[Block<T>], soon: &[u8]) -> bool {
        let count = self.walk.measure.atoms[0] as usize;
        let (own, next) = match &self.walk.logits {
            Logits::Stored(logits) => (&logits[index * count..], logits[(index + 1) * count..].as_ptr().addr()),
            Logits::Fused(head) => {
                head.logits(tile, &mut self.chances);
                (flat(&self.chances), tile.as_ptr_range().end.addr())
            }
        };
        self.top = copy_padded(own, count, &mut self.logits);
        self.ahead = [next, if soon.len() < count * size_of::<T>() { next } else { soon.as_ptr().addr() }];
        if !self.is_lazy() {
            softmax(Terms(&self.logits, self.top, self.ahead.map(std::ptr::without_provenance)), &mut self.chances);
        }
        if let Some(weights) = &self.walk.weights {
            weights.spread_mass(flat(&self.chances), &mut self.mass);
            weights.spread_scores(flat(&self.logits), self.top, &mut self.scores);
        }
        self.top.is_finite()
    }

    fn is_lazy(&self) -> bool {
        self.walk.lazy && self.mass.is_empty()
    }

    /// Writes the masses of the row that was last weighed.
    pub fn write_mass(&self, out: &mut [Block<T>]) {
        if self.is_lazy() { softmax(self.terms(), out) } else { out.copy_from_slice(self.mass()) }
    }

    fn terms(&self) -> Terms<'_, T> {
        Terms(&self.logits, self.top, self.ahead.map(std::ptr::without_provenance))
    }

    fn mass(&self) -> &[Block<T>] {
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
            let particles = if walk.measure.shared { &walk.particles } else { &self.particles };
            self.fan.measure(self.reader.metric(), &walk.targets, index, particles);
        }
        Ok(self.weigh(index, tile, soon))
    }

    /// The row that [`Loader::load`] read.
    pub fn row<'b>(&'b self, index: usize, staged: &'b [Block<T>]) -> Row<'b, T> {
        Row {
            index,
            mass: if self.is_lazy() { &[] } else { self.mass() },
            scores: if self.scores.is_empty() { &self.logits } else { &self.scores },
            top: if self.scores.is_empty() { self.top } else { T::zero() },
            ahead: self.ahead.map(std::ptr::without_provenance),
            particles: if self.walk.measure.shared { &self.walk.particles } else { &self.particles },
            target: &self.fan.point,
            squared: self.fan.squared(),
            metric: self.reader.metric(),
            staged,
        }
    }
}

/// Copies the first `count` of `logits` into blocks padded with −∞. Returns the greatest, or NaN if one is.
fn copy_padded<T: Real>(logits: &[T], count: usize, out: &mut [Block<T>]) -> T {
    simd!(T, |z| {
        let (pairs, mut tops, mut valid) =
            (logits[..count].chunks_exact(2 * T::LANES), [z.splat(f64::NEG_INFINITY); 2], z.le(z));
        let (whole, rest) = out.split_at_mut(2 * pairs.len());
        for (i, out) in (whole.len()..).zip(rest) {
            let is_own = z.lane_numbers().lt(z.splat((count - i * T::LANES) as f64));
            let logits = read_row(z, logits, i).or_else(is_own, z.splat(f64::NEG_INFINITY));
            logits.store(out);
            (tops[0], valid) = (tops[0].max(logits), valid & logits.le(logits));
        }
        for (pair, out) in pairs.zip(whole.chunks_exact_mut(2)) {
            for half in 0..2 {
                let logits = z.read(&pair[half * T::LANES..][..T::LANES]);
                logits.store(&mut out[half]);
                (tops[half], valid) = (tops[half].max(logits), valid & logits.le(logits));
            }
        }
        if first(z, !valid).is_some() { T::nan() } else { tops[0].max(tops[1]).largest() }
    })
}

fn softmax<T: Real>(terms: Terms<T>, out: &mut [Block<T>]) {
    simd!(T, |z| {
        // Copies here, unlike borrows from outside, stay in registers.
        let (terms, out) = (terms, &mut out[..terms.0.len()]);
        let sum = total!(z, i in out.len() => {
            let term = terms.at(z, i);
            term.store(&mut out[i]);
            term
        });
        let scale = z.splat(1.0 / sum);
        for out in out {
            (z.load(out) * scale).store(out);
        }
    })
}
