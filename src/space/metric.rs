//! A whole space, products included, as the CPU kernels see it.

use std::ops::Range;

use anyhow::{Result, bail};

use super::cloud::Cloud;
pub use super::driver::Strided;
use super::driver::{Direction, Kernels, Pairs, Squares, Step, StridedMut};
use super::{Factor, Manifold, Space};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{Block, Real};
use crate::kernel::sums::{runs, sum};

/// Many points are read on all threads, this many numbers at a time, which stay in the cache until they are checked.
const PIECE: usize = 4096;

/// One factor, with the coordinates that it occupies.
pub struct Part<T> {
    pub factor: Factor,
    pub coordinates: Range<usize>,
    curvature: usize,
    kernels: Box<dyn Kernels<T>>,
}

/// The kernels of a space, for use by one thread.
pub struct Metric<T> {
    pub parts: Vec<Part<T>>,
    /// Working coordinates of a point.
    pub width: usize,
    /// Blocks that [`Metric::log`] leaves for each group.
    pub curvature_width: usize,
}

impl<T: Real> Metric<T> {
    /// For a space whose sizes are set.
    pub fn new(space: &Space) -> Self {
        let mut curvature_width = 0;
        let parts = space.parts().map(|(&factor, coordinates)| {
            let (kernels, curvature) = (factor.manifold.kernels::<T>(factor.size), curvature_width);
            curvature_width += kernels.curvature_width();
            Part { factor, coordinates, curvature, kernels }
        });
        Self { parts: parts.collect(), width: space.width(), curvature_width }
    }

    /// One metric for each factor, unscaled. Each ignores the coordinates of the others.
    pub fn split(self) -> Vec<Self> {
        let alone = |part: Part<T>| vec![Part { factor: Factor { scale: None, ..part.factor }, ..part }];
        let (width, curvature_width) = (self.width, self.curvature_width);
        self.parts.into_iter().map(|part| Self { parts: alone(part), width, curvature_width }).collect()
    }

    /// The coordinates that this metric looks at.
    pub fn coordinates(&self) -> Range<usize> {
        self.parts[0].coordinates.start..self.parts[self.parts.len() - 1].coordinates.end
    }

    /// Squared distances between `pairs`, for as many groups as `out` has blocks.
    pub fn squared(&self, pairs: Pairs<T>, out: &mut [Block<T>]) {
        for (i, part) in self.parts.iter().enumerate() {
            part.kernels.squared(part.own(pairs), Squares { out, factor: part.factor.scale().powi(2), add: i > 0 });
        }
    }

    /// Like [`Metric::squared`], and also writes each factor's unscaled logarithm and its curvature.
    pub fn log(&self, pairs: Pairs<T>, u: &mut Cloud<T>, curvature: &mut [Block<T>], out: &mut [Block<T>]) {
        for (i, part) in self.parts.iter().enumerate() {
            let u = StridedMut(&mut u.blocks[part.coordinates.start..], self.width);
            let curvature = StridedMut(&mut curvature[part.curvature..], self.curvature_width);
            let squares = Squares { out, factor: part.factor.scale().powi(2), add: i > 0 };
            part.kernels.log(part.own(pairs), u, curvature, squares);
        }
    }

    /// Adds to each point of `out` the gradient for `y` of `b·d²/2 + a⟨v, logₓ y⟩`.
    pub fn pull(&self, pairs: Pairs<T>, b: &[Block<T>], along: Direction<T>, out: &mut [Block<T>]) {
        self.pull_strided(pairs, b, along, out, self.width);
    }

    /// Adds to `out` the gradient for the single point `x` of `Σ b·d²/2`. `partial` is scratch.
    pub fn pull_point(&self, x: &[Block<T>], y: &Cloud<T>, b: &[Block<T>], partial: &mut [Block<T>], out: &mut [f64]) {
        if self.parts.iter().all(|part| part.factor.manifold.is_flat()) {
            let add =
                |part: &Part<T>| y.add_steps(Some(x), b, -part.factor.scale().powi(2), part.coordinates.clone(), out);
            return self.parts.iter().for_each(add);
        }
        for run in runs(b.len()) {
            partial.fill(Block::ZERO);
            self.pull_strided([y.from_group(run.start), Strided(x, 0)], &b[run], None, partial, 0);
            out.iter_mut().zip(partial.chunks(1)).for_each(|(out, block)| *out += sum(block));
        }
    }

    fn pull_strided(&self, pairs: Pairs<T>, b: &[Block<T>], along: Direction<T>, out: &mut [Block<T>], stride: usize) {
        for part in &self.parts {
            let start = part.coordinates.start;
            let (along, out) = (along.map(|(a, v)| (a, &v[start..])), StridedMut(&mut out[start..], stride));
            part.kernels.pull(part.own(pairs), b, part.factor.scale().powi(2), along, out);
        }
    }

    /// Sets `out = Σ w·H·v`, with each `H` the unscaled Hessian of half a squared distance.
    pub fn hessian(&self, u: &Cloud<T>, curvature: &[Block<T>], w: &[Block<T>], v: &[Block<T>], out: &mut [f64]) {
        for part in &self.parts {
            let (own, curvature) = (part.coordinates.clone(), Strided(curvature, self.curvature_width));
            if part.factor.manifold.is_flat() || part.factor.manifold == Manifold::Angles {
                let total = sum(w);
                own.for_each(|c| out[c] = total * v[c][0].wide());
                continue;
            }
            out[own.clone()].fill(0.0);
            let u = u.all().skip(own.start);
            part.kernels.hessian(u, curvature.skip(part.curvature), w, &v[own.clone()], &mut out[own]);
        }
    }

    /// Sets `out` to the mean straight step from `x` to the points of `y`.
    pub fn chord(&self, x: &[Block<T>], y: &Cloud<T>, mass: &[Block<T>], out: &mut [f64]) {
        for part in &self.parts {
            out[part.coordinates.clone()].fill(0.0);
            if part.factor.manifold.is_flat() {
                y.add_steps(Some(x), mass, 1.0, part.coordinates.clone(), out);
            } else {
                part.kernels.chord(part.own([Strided(x, 0), y.all()]), mass, &mut out[part.coordinates.clone()]);
            }
        }
    }

    /// Moves `x` by the result of [`Metric::chord`].
    pub fn follow_chord(&self, chord: &[Block<T>], x: &mut [Block<T>]) {
        self.each(x, |own| Step::FollowChord { chord: &chord[own] });
    }

    /// Moves `x` along the unscaled tangent vector `v`.
    pub fn advance(&self, v: &[Block<T>], x: &mut [Block<T>]) {
        self.each(x, |own| Step::Advance { v: &v[own] });
    }

    /// Turns one group's working coordinates into the user's.
    pub fn write(&self, x: &mut [Block<T>]) {
        self.each(x, |_| Step::Write);
    }

    /// Turns the gradient for the written `x` into an unscaled tangent vector.
    pub fn write_back(&self, x: &[Block<T>], slope: &mut [Block<T>]) {
        self.each(slope, |own| Step::WriteBack { x: &x[own] });
    }

    fn each<'a>(&self, out: &mut [Block<T>], step: impl Fn(Range<usize>) -> Step<'a, T>) {
        for part in &self.parts {
            part.kernels.apply(step(part.coordinates.clone()), &mut out[part.coordinates.clone()]);
        }
    }

    /// Turns the user's coordinates into working ones. Returns the first point not in the space.
    fn read(&self, cloud: &mut Cloud<T>) -> Option<usize> {
        let groups = cloud.groups();
        let read = |part: &Part<T>| {
            part.kernels.read(StridedMut(cloud.blocks.get_mut(part.coordinates.start..)?, self.width), groups)
        };
        self.parts.iter().filter_map(read).min()
    }
}

impl<T> Part<T> {
    fn own<'a>(&self, pairs: Pairs<'a, T>) -> Pairs<'a, T> {
        [pairs[0].skip(self.coordinates.start), pairs[1].skip(self.coordinates.start)]
    }
}

/// Whether points are measured in their space or in its embedding.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Intrinsic,
    Embedded,
}

/// Where points came from, to name a bad one: the argument, its leading dimensions, and the flat
/// index there of the first point.
#[derive(Clone, Copy)]
pub struct Origin<'a>(pub &'a str, pub &'a [i64], pub usize);

/// Turns the user's points into clouds, and gradients for those clouds into the user's.
pub struct Reader<'a, T> {
    space: &'a Space,
    view: View,
    own: Metric<T>,
    embedding: Option<Metric<T>>,
}

impl<'a, T: Real> Reader<'a, T> {
    /// For a space whose sizes are set.
    pub fn new(space: &'a Space, view: View) -> Self {
        let embedding = (view == View::Embedded).then(|| space.embedding()).filter(|embedding| embedding != space);
        Self { space, view, own: Metric::new(space), embedding: embedding.as_ref().map(Metric::new) }
    }

    /// The metric between the points of the clouds that this makes.
    pub fn metric(&self) -> &Metric<T> {
        self.embedding.as_ref().unwrap_or(&self.own)
    }

    /// The cloud of the points in `rows`, or an error for the first that is not in the space.
    pub fn read(&self, rows: &[T], origin: Origin) -> Result<Cloud<T>> {
        let (width, mut cloud) = (self.own.width, Cloud::zeros(rows.len() / self.own.width, self.metric().width));
        if rows.len() <= 8 * PIECE {
            return self.read_into(rows, origin, &mut cloud).map(|()| cloud);
        }
        let (space, view, Origin(name, shape, start)) = (self.space, self.view, origin);
        let (count, out_width, groups) = (cloud.count, cloud.width, (PIECE / width).max(1).div_ceil(T::LANES));
        let results = parallel_rows(&mut cloud.blocks, out_width, width * T::LANES, |share, out| {
            let (reader, mut piece) = (Reader::new(space, view), Cloud::zeros(0, out_width));
            out.chunks_mut(groups * out_width).zip(share.step_by(groups)).try_for_each(|(out, group)| {
                let own = group * T::LANES..count.min((group + out.len() / out_width) * T::LANES);
                piece.resize(own.len());
                let origin = Origin(name, shape, start + own.start);
                reader.read_into(&rows[own.start * width..own.end * width], origin, &mut piece)?;
                out.copy_from_slice(&piece.blocks);
                Ok(())
            })
        });
        results.into_iter().collect::<Result<()>>().map(|()| cloud)
    }

    /// Like [`Reader::read`], into a cloud of the right size.
    pub fn read_into(&self, rows: &[T], origin: Origin, cloud: &mut Cloud<T>) -> Result<()> {
        let Some(embedding) = &self.embedding else {
            cloud.set_rows(rows);
            return self.check(rows, origin, cloud);
        };
        let mut own = Cloud::from_rows(rows, self.own.width);
        self.check(rows, origin, &mut own)?;
        for (x, out) in own.blocks.chunks(own.width).zip(cloud.blocks.chunks_mut(embedding.width)) {
            for (part, embedded) in self.own.parts.iter().zip(&embedding.parts) {
                let step = Step::Embed { x: &x[part.coordinates.clone()] };
                part.kernels.apply(step, &mut out[embedded.coordinates.clone()]);
            }
        }
        Ok(())
    }

    fn check(&self, rows: &[T], Origin(name, shape, start): Origin, cloud: &mut Cloud<T>) -> Result<()> {
        let Some(bad) = self.own.read(cloud) else { return Ok(()) };
        let point: Vec<f64> = rows[bad * cloud.width..][..cloud.width].iter().map(|x| x.wide()).collect();
        bail!("`{name}{}` {}", subscript(shape, start + bad), self.space.fault(&point))
    }

    /// Writes the gradient for `rows`, given the gradient `slope` for the blocks of their cloud.
    pub fn read_back(&self, rows: &[T], slope: &[Block<T>], out: &mut [T]) {
        let given = Cloud::from_rows(rows, self.own.width);
        let mut result = given.clone();
        if let Some(embedding) = &self.embedding {
            let mut working = given.clone();
            self.own.read(&mut working);
            let groups = working.blocks.chunks(given.width).zip(slope.chunks(embedding.width));
            for ((x, slope), out) in groups.zip(result.blocks.chunks_mut(given.width)) {
                for (part, embedded) in self.own.parts.iter().zip(&embedding.parts) {
                    let own = part.coordinates.clone();
                    let step = Step::EmbedBack { x: &x[own.clone()], slope: &slope[embedded.coordinates.clone()] };
                    part.kernels.apply(step, &mut out[own]);
                }
            }
        } else {
            result.blocks.copy_from_slice(slope);
        }
        for (given, slope) in given.blocks.chunks(given.width).zip(result.blocks.chunks_mut(given.width)) {
            self.own.each(slope, |own| Step::ReadBack { given: &given[own] });
        }
        result.write_rows(out);
    }
}

/// `[i, j, …]` for the element at `flat` in an array of `shape`, and nothing for a single element.
pub fn subscript(shape: &[i64], mut flat: usize) -> String {
    let mut index = vec![0; shape.len()];
    for (index, &size) in index.iter_mut().zip(shape).rev() {
        (*index, flat) = (flat % size as usize, flat / size as usize);
    }
    if index.is_empty() { String::new() } else { format!("{index:?}") }
}
