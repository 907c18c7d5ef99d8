//! Runs a [`Geometry`] over many blocks, behind one dynamic call.
//!
//! Operators see only [`Kernels`], so the compiled code grows with the number of spaces plus the
//! number of operators, and not with their product.

use std::cell::RefCell;
use std::ops::Range;

use super::geometry::Geometry;
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::{first, runs};

/// The same few coordinates of many blocks of points. A stride of 0 repeats one block.
#[derive(Clone, Copy)]
pub struct Strided<'a, T>(pub &'a [Block<T>], pub usize);

impl<'a, T> Strided<'a, T> {
    /// The coordinates of group `i`.
    #[inline(always)]
    pub fn at(&self, i: usize, width: usize) -> &'a [Block<T>] {
        &self.0[i * self.1..][..width]
    }

    /// The same for each of `groups`, with one check of the bounds for all.
    #[inline(always)]
    pub fn each(self, groups: Range<usize>, width: usize) -> impl Iterator<Item = &'a [Block<T>]> {
        if !groups.is_empty() {
            let end = (groups.end - 1).checked_mul(self.1).and_then(|start| start.checked_add(width));
            assert!(end.is_some_and(|end| end <= self.0.len()), "too few groups");
        }
        // SAFETY: the last of these slices was just found to lie within the blocks.
        groups.map(move |i| unsafe { self.0.get_unchecked(i * self.1..i * self.1 + width) })
    }

    /// Without the first `count` coordinates.
    pub fn skip(&self, count: usize) -> Self {
        Self(&self.0[count.min(self.0.len())..], self.1)
    }
}

/// A [`Strided`] to write.
pub struct StridedMut<'a, T>(pub &'a mut [Block<T>], pub usize);

impl<T> StridedMut<'_, T> {
    #[inline(always)]
    fn at(&mut self, i: usize, width: usize) -> &mut [Block<T>] {
        &mut self.0[i * self.1..][..width]
    }
}

/// The methods of [`Geometry`] that change one block of points.
#[derive(Clone, Copy)]
pub enum Step<'a, T> {
    ReadBack { given: &'a [Block<T>] },
    Write,
    WriteBack { x: &'a [Block<T>] },
    Embed { x: &'a [Block<T>] },
    EmbedBack { x: &'a [Block<T>], slope: &'a [Block<T>] },
    Advance { v: &'a [Block<T>] },
    FollowChord { chord: &'a [Block<T>] },
}

/// Two runs of points, `x` and `y`, taken pair by pair.
pub type Pairs<'a, T> = [Strided<'a, T>; 2];

/// Each of `groups` with its two blocks of points.
#[inline(always)]
fn both<T>(
    [x, y]: Pairs<'_, T>,
    groups: Range<usize>,
    width: usize,
) -> impl Iterator<Item = (usize, [&[Block<T>]; 2])> {
    groups.clone().zip(x.each(groups.clone(), width).zip(y.each(groups, width)).map(|(x, y)| [x, y]))
}

/// Coefficients `a`, one per pair, of a tangent vector `v`.
pub type Direction<'a, T> = Option<(&'a [Block<T>], &'a [Block<T>])>;

/// Squared distances times `factor` go to `out`, or with `add` are added to it.
pub struct Squares<'a, T> {
    pub out: &'a mut [Block<T>],
    pub factor: f64,
    pub add: bool,
}

impl<T: Real> Squares<'_, T> {
    #[inline(always)]
    fn put<V: Lanes<T = T>>(&mut self, z: V, i: usize, squared: V) {
        let before = if self.add { z.load(&self.out[i]) } else { z };
        squared.fma(z.splat(self.factor), before).store(&mut self.out[i]);
    }
}

/// A [`Geometry`] for one number type. Each method is that of the same name, over all blocks.
pub trait Kernels<T>: Send {
    fn curvature_width(&self) -> usize;
    /// Returns the index of the first point that is not in the space.
    fn read(&self, points: StridedMut<T>, count: usize) -> Option<usize>;
    fn apply(&self, step: Step<T>, out: &mut [Block<T>]);
    fn squared(&self, pairs: Pairs<T>, squares: Squares<T>);
    fn bend(&self, pairs: Pairs<T>, squared: &mut [Block<T>]);
    fn log(&self, pairs: Pairs<T>, u: StridedMut<T>, curvature: StridedMut<T>, squares: Squares<T>);
    fn pull(&self, pairs: Pairs<T>, b: &[Block<T>], factor: f64, along: Direction<T>, out: StridedMut<T>);
    fn hessian(&self, u: Strided<T>, curvature: Strided<T>, w: &[Block<T>], v: &[Block<T>], out: &mut [f64]);
    fn chord(&self, pairs: Pairs<T>, mass: &[Block<T>], out: &mut [f64]);
}

/// Each call writes to it, so it shares no cache line with another thread's.
#[repr(align(128))]
struct Driver<G, T> {
    geometry: G,
    /// One point's worth of partial sums, and then the geometry's own scratch.
    memory: RefCell<Vec<Block<T>>>,
}

/// The kernels of `geometry`, for use by one thread.
pub fn drive<G: Geometry, T: Real>(geometry: G) -> Box<dyn Kernels<T>> {
    let memory = RefCell::new(vec![Block::ZERO; geometry.width() + geometry.spare_width()]);
    Box::new(Driver { geometry, memory })
}

/// Adds the lanes of each block to a total, and clears the block.
#[inline(always)]
fn settle<V: Lanes>(z: V, partial: &mut [Block<V::T>], totals: &mut [f64]) {
    for (partial, total) in partial.iter_mut().zip(totals) {
        *total += z.load(partial).sum();
        z.store(partial);
    }
}

impl<G: Geometry, T: Real> Kernels<T> for Driver<G, T> {
    fn curvature_width(&self) -> usize {
        self.geometry.curvature_width()
    }

    fn read(&self, mut points: StridedMut<T>, count: usize) -> Option<usize> {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let (width, spare) = (geometry.width(), &mut memory[geometry.width()..]);
            for i in 0..count {
                let point = points.at(i, width);
                let mut poison = z;
                for x in point.iter() {
                    poison = z.load(x).fma(z, poison);
                }
                if let Some(lane) = first(z, !(poison.le(z) & geometry.read(z, point, spare))) {
                    return Some(i * T::LANES + lane);
                }
            }
            None
        })
    }

    fn apply(&self, step: Step<T>, out: &mut [Block<T>]) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        let spare = &mut memory[geometry.width()..];
        simd!(T, |z| match step {
            Step::ReadBack { given } => geometry.read_back(z, given, out, spare),
            Step::Write => geometry.write(z, out, spare),
            Step::WriteBack { x } => geometry.write_back(z, x, out, spare),
            Step::Embed { x } => geometry.embed(z, x, out, spare),
            Step::EmbedBack { x, slope } => geometry.embed_back(z, x, slope, out, spare),
            Step::Advance { v } => geometry.advance(z, v, out, spare),
            Step::FollowChord { chord } => geometry.follow_chord(z, chord, out, spare),
        })
    }

    fn squared(&self, pairs: Pairs<T>, squares: Squares<T>) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let mut squares = squares;
            let (width, spare) = (geometry.width(), &mut memory[geometry.width()..]);
            for (i, [x, y]) in both(pairs, 0..squares.out.len(), width) {
                squares.put(z, i, geometry.squared(z, x, y, spare));
            }
        })
    }

    fn bend(&self, pairs: Pairs<T>, squared: &mut [Block<T>]) {
        simd!(T, |z| {
            let ([x, y], width) = (pairs, self.geometry.width());
            for (i, block) in squared.iter_mut().enumerate() {
                self.geometry.bend(z, z.load(block), x.at(i, width), y.at(i, width)).store(block);
            }
        })
    }

    fn log(&self, pairs: Pairs<T>, u: StridedMut<T>, curvature: StridedMut<T>, squares: Squares<T>) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let (mut u, mut curvature, mut squares) = (u, curvature, squares);
            let (width, spare) = (geometry.width(), &mut memory[geometry.width()..]);
            for (i, pair) in both(pairs, 0..squares.out.len(), width) {
                let out = [u.at(i, width), curvature.at(i, geometry.curvature_width()), &mut *spare];
                squares.put(z, i, geometry.log(z, pair, out));
            }
        })
    }

    fn pull(&self, pairs: Pairs<T>, b: &[Block<T>], factor: f64, along: Direction<T>, out: StridedMut<T>) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let (mut out, along, factor) = (out, along, z.splat(factor));
            let (width, spare) = (geometry.width(), &mut memory[geometry.width()..]);
            for ((i, pair), b) in both(pairs, 0..b.len(), width).zip(b) {
                let along = along.map(
                    #[inline(always)]
                    |(a, v)| (z.load(&a[i]), &v[..width]),
                );
                geometry.pull(z, pair, z.load(b) * factor, along, [out.at(i, width), spare]);
            }
        })
    }

    fn hessian(&self, u: Strided<T>, curvature: Strided<T>, w: &[Block<T>], v: &[Block<T>], out: &mut [f64]) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let width = geometry.width();
            let ((partial, spare), v) = (memory.split_at_mut(width), &v[..width]);
            for run in runs(w.len()) {
                let each = u.each(run.clone(), width).zip(curvature.each(run.clone(), geometry.curvature_width()));
                for ((u, curvature), w) in each.zip(&w[run]) {
                    geometry.hessian(z, z.load(w), [u, curvature, v], [partial, spare]);
                }
                settle(z, partial, out);
            }
        })
    }

    fn chord(&self, pairs: Pairs<T>, mass: &[Block<T>], out: &mut [f64]) {
        let (geometry, mut memory) = (&self.geometry, self.memory.borrow_mut());
        simd!(T, |z| {
            let width = geometry.width();
            let partial = &mut memory[..width];
            for run in runs(mass.len()) {
                for (i, pair) in both(pairs, run, width) {
                    geometry.chord(z, pair, z.load(&mass[i]), partial);
                }
                settle(z, partial, out);
            }
        })
    }
}
