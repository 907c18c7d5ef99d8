//! Reads a walk's inputs, one bundle at a time.

use std::ops::Range;

use anyhow::Result;

use super::bundle::Bundle;
use super::row::{Row, Terms};
use super::share::Share;
use super::walk::{Logits, Walk};
use crate::kernel::memory::Scratch;
use crate::kernel::simd::{Block, Lanes, Real, bits, flat, flat_mut, read_row, simd};
use crate::kernel::transpose::to_blocks;
use crate::space::cloud::Cloud;
use crate::space::fan::Fan;
use crate::space::geometry::scale;
use crate::space::reader::Reader;

/// Fetching more bytes than this ahead would push what is in use out of the cache.
const AHEAD: usize = 1 << 17;

/// One thread's memory, made on that thread so that it is in its cache.
pub struct Loader<'a, T> {
    walk: &'a Walk<'a, T>,
    pub bundle: Bundle<'a, T>,
    pub reader: Reader<'a, T>,
    /// The logits, their softmax and their greatest.
    logits: Scratch<T>,
    pub chances: Scratch<T>,
    top: Block<T>,
    ahead: [usize; 2],
    /// With weights, the same for each particle.
    scores: Scratch<T>,
    mass: Scratch<T>,
    /// Unless the walk's serve.
    particles: Option<Cloud<T>>,
    fan: Fan<T>,
}

impl<'a, T: Real> Loader<'a, T> {
    pub fn new(walk: &'a Walk<'a, T>, share: &Share) -> Result<Self> {
        let bundle = Bundle {
            rows: 0..0,
            across: walk.across,
            columns: share.columns.clone(),
            count: walk.count,
            member: walk.team.as_ref().map(|team| team.member(share.index)),
            alive: Block::ZERO,
            dead: 0,
        };
        let (needs, shared, groups) = (walk.needs, walk.measure.shared, bundle.groups());
        let reader = walk.reader();
        let particles = match needs.view {
            None => None,
            _ if !shared => Some(Cloud::zeros(walk.count * walk.step(), reader.metric().width)),
            _ if walk.across => Some(walk.particles.spread()),
            _ if walk.team.is_none() => None,
            _ => Some(reader.read_part(walk.given.numbers(), share.columns.clone(), walk.given.origin(0))?),
        };
        let is_weighted = walk.weights.is_some();
        let length = if is_weighted { (walk.measure.atoms[0] as usize).div_ceil(T::LANES) } else { groups };
        let for_logits =
            |wanted: bool| Scratch::new(usize::from(wanted && !matches!(walk.logits, Logits::Absent)), length);
        let for_particles = |wanted: bool| bundle.spare_if(is_weighted && wanted);
        let is_measured = walk.targets.count > 0 && needs.squared;
        Ok(Self {
            walk,
            fan: Fan::new(reader.metric(), if is_measured { groups } else { 0 }, shared && is_measured && !walk.across),
            reader,
            logits: for_logits(true),
            chances: for_logits(needs.mass || walk.measure.score.is_some()),
            top: Block::ZERO,
            ahead: [0; 2],
            scores: for_particles(needs.scores),
            mass: for_particles(needs.mass),
            particles,
            bundle,
        })
    }

    /// Finds the masses of `rows`, whose part of a fused head's tile is `tile`. Returns whether they have any.
    /// `soon` is memory that is about to be written.
    pub fn weigh(&mut self, rows: Range<usize>, tile: &[Block<T>], soon: &[u8]) -> bool {
        let (walk, bundle) = (self.walk, &mut self.bundle);
        let (length, start) = (walk.measure.atoms[0] as usize, bundle.columns.start);
        let own = if bundle.member.is_some() { bundle.columns.len() } else { rows.len() * length };
        bundle.rows = rows.clone();
        let (given, next) = match &walk.logits {
            Logits::Stored(all) => (&all[rows.start * length + start..], all[rows.end * length..].as_ptr().addr()),
            Logits::Fused(head) => {
                head.logits(tile, &mut self.chances);
                (flat(&self.chances), tile.as_ptr_range().end.addr())
            }
            Logits::Absent => {
                simd!(T, |z| z
                    .splat(1.0)
                    .only(z.lane_numbers().lt(z.splat(rows.len() as f64)))
                    .store(&mut bundle.alive));
                return true;
            }
        };
        let bytes = own * size_of::<T>();
        self.ahead = [next, if soon.len() < bytes { next } else { soon.as_ptr().addr() }];
        if bytes > AHEAD || bundle.member.is_some() {
            self.ahead = [self.logits.as_ptr().addr(); 2];
        }
        if bundle.across {
            to_blocks(&given[..own], length, &mut self.logits);
        }
        simd!(T, |z| {
            let tops = if bundle.across { tops(z, &self.logits) } else { copy_padded(z, given, own, &mut self.logits) };
            let top = bundle.greatest(tops);
            let (alive, is_own) =
                (top.abs().lt(z.splat(f64::INFINITY)), z.lane_numbers().lt(z.splat(rows.len() as f64)));
            bundle.dead = bits(z, is_own & !alive);
            z.splat(1.0).only(is_own & alive).store(&mut bundle.alive);
            top.only(alive).store(&mut self.top);
            // Those rows are folded with the others, on numbers that are sure to stay finite.
            if bundle.across && bundle.dead != 0 {
                for block in self.logits.iter_mut().chain(self.fan.squared_mut()) {
                    z.load(block).only(alive).store(block);
                }
            }
        });
        if walk.needs.mass {
            softmax(&self.bundle, &self.logits, &self.top, self.ahead, &mut self.chances);
        }
        if let Some(weights) = &walk.weights {
            if walk.needs.mass {
                weights.spread_mass(flat(&self.chances), &mut self.mass);
            }
            if walk.needs.scores {
                weights.spread_scores(flat(&self.logits), self.top[0], &mut self.scores);
                self.top = Block::ZERO;
            }
        }
        self.bundle.across || self.bundle.dead == 0
    }

    /// Writes the masses of the row that was last weighed.
    pub fn write_mass(&self, out: &mut [Block<T>]) {
        let row = self.row(&[]);
        match self.walk.needs.mass {
            true => out.copy_from_slice(row.mass),
            false => softmax(&self.bundle, row.scores, row.top, self.ahead, out),
        }
    }

    /// [`Loader::weigh`], and reads the points too.
    pub fn load(&mut self, rows: Range<usize>, tile: &[Block<T>], soon: &[u8]) -> Result<bool> {
        let walk = self.walk;
        if let Some(own) = self.particles.as_mut().filter(|_| !walk.measure.shared) {
            let origin = walk.given.origin(rows.start * walk.count);
            self.reader.read_into(walk.own_particles(rows.clone()), walk.each(), origin, own)?;
        }
        if walk.targets.count > 0 {
            let (metric, particles) = (self.reader.metric(), self.particles.as_ref().unwrap_or(&walk.particles));
            match walk.across {
                true => self.fan.measure_across(metric, &walk.targets, rows.start / T::LANES, particles),
                false => self.fan.measure(metric, &walk.targets, rows.start, particles),
            }
            // With no scores to mark the lanes past the last particle, their distances do.
            if matches!(walk.logits, Logits::Absent) && walk.needs.squared && !walk.across {
                flat_mut(self.fan.squared_mut())[particles.count..].fill(T::infinity());
            }
        }
        Ok(self.weigh(rows, tile, soon))
    }

    /// What [`Loader::load`] read.
    #[inline(always)]
    pub fn row<'b>(&'b self, staged: &'b [Block<T>]) -> Row<'b, T> {
        let is_weighted = self.walk.weights.is_some();
        Row {
            bundle: &self.bundle,
            mass: if is_weighted || !self.walk.needs.mass { &self.mass } else { &self.chances },
            scores: if is_weighted { &self.scores } else { &self.logits },
            top: &self.top,
            ahead: self.ahead,
            particles: self.particles.as_ref().unwrap_or(&self.walk.particles),
            target: &self.fan.point,
            squared: self.fan.squared(),
            metric: self.reader.metric(),
            staged,
        }
    }
}

/// The greatest number in each lane, or ∞ if one is NaN.
struct Tops<V: Lanes>([V; 2], V::Mask);

impl<V: Lanes> Tops<V> {
    #[inline(always)]
    fn new(z: V) -> Self {
        Self([z.splat(f64::NEG_INFINITY); 2], z.le(z))
    }

    /// Two maxima, taken in `turn`, hide the latency of each.
    #[inline(always)]
    fn offer(&mut self, turn: usize, logits: V) {
        (self.0[turn], self.1) = (self.0[turn].max(logits), self.1 & logits.le(logits));
    }

    #[inline(always)]
    fn get(&self) -> V {
        self.0[0].max(self.0[1]).or_else(self.1, self.0[0].splat(f64::INFINITY))
    }
}

#[inline(always)]
fn tops<V: Lanes>(z: V, logits: &[Block<V::T>]) -> V {
    let mut tops = Tops::new(z);
    for block in logits {
        tops.offer(0, z.load(block));
    }
    tops.get()
}

/// Copies the first `count` of `logits` into blocks padded with −∞, and returns their [`Tops`].
#[inline(always)]
fn copy_padded<V: Lanes>(z: V, logits: &[V::T], count: usize, out: &mut [Block<V::T>]) -> V {
    let (pairs, mut tops) = (logits[..count].chunks_exact(2 * V::T::LANES), Tops::new(z));
    let (whole, rest) = out.split_at_mut(2 * pairs.len());
    for (i, out) in (whole.len()..).zip(rest) {
        let is_own = z.lane_numbers().lt(z.splat((count - i * V::T::LANES) as f64));
        let logits = read_row(z, logits, i).or_else(is_own, z.splat(f64::NEG_INFINITY));
        logits.store(out);
        tops.offer(0, logits);
    }
    for (pair, out) in pairs.zip(whole.chunks_exact_mut(2)) {
        for half in 0..2 {
            let logits = z.read(&pair[half * V::T::LANES..][..V::T::LANES]);
            logits.store(&mut out[half]);
            tops.offer(half, logits);
        }
    }
    tops.get()
}

fn softmax<T: Real>(bundle: &Bundle<T>, scores: &[Block<T>], top: &Block<T>, ahead: [usize; 2], out: &mut [Block<T>]) {
    simd!(T, |z| scale(z, Terms { scores, top: z.load(top), ahead }.write(z, bundle, out), out));
}
