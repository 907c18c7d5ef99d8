//! What a fold works on at one time: several short rows, one row, or a thread's part of a long one.
//!
//! *Along* a row, each lane holds a particle. *Across* rows, each lane holds a row and each block a particle. A fold
//! keeps each number that belongs to a row in all of that row's lanes, and so is written once for both.

use std::ops::Range;

use crate::kernel::memory::Scratch;
use crate::kernel::simd::{Block, Lanes, Real, flat, flat_mut, read_row, simd};
use crate::kernel::team::Member;
use crate::kernel::transpose::{from_blocks, to_blocks};

pub struct Bundle<'a, T> {
    pub rows: Range<usize>,
    pub across: bool,
    /// Which of a row's `count` particles it has.
    pub columns: Range<usize>,
    pub count: usize,
    /// If other threads have the rest.
    pub(super) member: Option<Member<'a>>,
    /// Across rows, 1 in the lanes of those that have mass.
    pub(super) alive: Block<T>,
    /// Bit `i` is set if its row `i` has none.
    pub(super) dead: u64,
}

impl<T: Real> Bundle<'_, T> {
    /// Blocks for one number per particle.
    #[inline(always)]
    pub fn groups(&self) -> usize {
        if self.across { self.count } else { self.columns.len().div_ceil(T::LANES) }
    }

    /// That many.
    pub fn spare(&self) -> Scratch<T> {
        self.spare_if(true)
    }

    /// That many if they are `needed`, and otherwise none.
    pub fn spare_if(&self, needed: bool) -> Scratch<T> {
        Scratch::new(usize::from(needed), self.groups())
    }

    /// The same for [`Bundle::particles`] and [`Bundle::fill_particles`], which need none along a row.
    pub fn spare_across(&self) -> Scratch<T> {
        self.spare_if(self.across)
    }

    /// For each block, the index of the particle in each lane. It is exact up to `1 / T::EPS`.
    #[inline(always)]
    pub fn indices<V: Lanes<T = T>>(&self, z: V) -> impl Fn(usize) -> V + use<V, T> {
        let (first, step) = if self.across {
            (z, z.splat(1.0))
        } else {
            (z.lane_numbers() + self.columns.start as f64, z.splat(T::LANES as f64))
        };
        #[inline(always)]
        move |i| z.splat(f64::from(i as i32)).fma(step, first)
    }

    /// Each row's sum, from the sums of its lanes.
    #[inline(always)]
    pub fn sum<V: Lanes<T = T>>(&self, lanes: V) -> V {
        match &self.member {
            _ if self.across => lanes,
            None => lanes.splat(lanes.sum()),
            Some(member) => lanes.splat(member.combine(lanes.sum(), |a, b| a + b)),
        }
    }

    /// Each row's greatest, likewise.
    #[inline(always)]
    pub fn greatest<V: Lanes<T = T>>(&self, lanes: V) -> V {
        match &self.member {
            _ if self.across => lanes,
            None => lanes.fill(lanes.largest()),
            Some(member) => lanes.splat(member.combine(lanes.largest().wide(), f64::max)),
        }
    }

    /// [`Bundle::sum`] of each block, in place.
    pub fn sum_each(&self, blocks: &mut [Block<T>]) {
        simd!(T, |z| for block in blocks {
            self.sum(z.load(block)).store(block);
        });
    }

    /// Its rows' part of `all`, which has one number for each row. Rows with no mass read 0 here and below, so that
    /// the NaN in their results spoils nothing that rows share.
    #[inline(always)]
    pub fn number<V: Lanes<T = T>>(&self, z: V, all: &[T]) -> V {
        match self.across {
            true => read_row(z, &all[self.rows.start..], 0).only(z.load(&self.alive).positive()),
            false => z.fill(all[self.rows.start]),
        }
    }

    /// The same where each row has as many numbers as `out` has blocks.
    pub fn read(&self, all: &[T], out: &mut [Block<T>]) {
        let own = &all[self.rows.start * out.len()..self.rows.end * out.len()];
        if self.across {
            to_blocks(own, out.len(), out);
        }
        simd!(T, |z| match self.across {
            true if self.dead == 0 && self.rows.len() == T::LANES => {}
            true =>
                for block in out {
                    z.load(block).only(z.load(&self.alive).positive()).store(block);
                },
            false =>
                for (&number, block) in own.iter().zip(out) {
                    z.fill(number).store(block);
                },
        });
    }

    /// Its part of `all`, which has a number for each row and particle, in the order of its lanes. Only across rows
    /// is that a copy, in `spare`.
    pub fn particles<'b>(&self, all: &'b [T], spare: &'b mut [Block<T>]) -> &'b [T] {
        if !self.across {
            return &all[self.rows.start * self.count..][self.columns.clone()];
        }
        self.read(all, spare);
        flat(spare)
    }

    /// Writes as many numbers for each row as there are blocks. In a team only one member has an `out`.
    pub fn write(&self, blocks: &[Block<T>], out: &mut [T]) {
        match self.across && !out.is_empty() {
            true => from_blocks(blocks, blocks.len(), out),
            false => out.iter_mut().zip(blocks).for_each(|(out, block)| *out = block[0]),
        }
    }

    /// Has `fill` write a number for each particle in the order of its lanes, which ends up in `out`.
    #[inline(always)]
    pub fn fill_particles(&self, spare: &mut [Block<T>], out: &mut [T], fill: impl FnOnce(&mut [T])) {
        fill(if self.across { flat_mut(spare) } else { &mut *out });
        if self.across {
            self.write(spare, out);
        }
    }

    /// Writes a number for each particle, unless `out` is empty.
    pub fn write_particles(&self, blocks: &[Block<T>], out: &mut [T]) {
        if self.across { self.write(blocks, out) } else { out.copy_from_slice(&flat(blocks)[..out.len()]) }
    }

    /// Gives the rows with no mass `nothing`.
    pub(super) fn blank<X: Copy>(&self, out: &mut [X], nothing: X) {
        if self.dead != 0 && !out.is_empty() {
            let rows = out.chunks_mut(out.len() / self.rows.len()).enumerate();
            rows.filter(|(i, _)| self.dead >> i & 1 == 1).for_each(|(_, row)| row.fill(nothing));
        }
    }
}
