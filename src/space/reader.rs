//! The user's points, checked and turned into clouds, and gradients on their way back.

use std::ops::Range;

use anyhow::{Result, bail};

use super::cloud::Cloud;
use super::driver::Step;
use super::metric::Metric;
use super::{Manifold, Space};
use crate::kernel::runtime::{chunks, parallel, parallel_rows, ranges};
use crate::kernel::simd::{Block, Lanes, Real, read_row, simd};
use crate::kernel::sums::total;
use crate::kernel::transpose::{from_blocks, to_blocks};

/// Many points are read this many numbers at a time, which stay in the cache until they are checked.
const PIECE: usize = 4096;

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

/// For use by one thread.
///
/// Methods with `each` put that many consecutive points in a lane. With 1 that makes an ordinary [`Cloud`]. With
/// more, it makes one group for each place in the rows of up to [`Real::LANES`] sets of points.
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

    /// Whether any finite numbers are a point, and stay as they are.
    pub fn is_plain(&self) -> bool {
        self.embedding.is_none()
            && self.space.factors.iter().all(|factor| matches!(factor.manifold, Manifold::Euclidean | Manifold::Angles))
    }

    /// Reads the points `own` of `rows` a piece at a time, and hands each piece's blocks to `take`.
    fn in_pieces(
        &self,
        rows: &[T],
        own: Range<usize>,
        origin: Origin,
        mut take: impl FnMut(&[Block<T>]),
    ) -> Result<()> {
        let (width, mut piece) = (self.own.width, Cloud::zeros(0, self.metric().width));
        chunks(own.len(), (PIECE / width).max(1).next_multiple_of(T::LANES)).try_for_each(|part| {
            let (start, Origin(name, shape, first)) = (own.start + part.start, origin);
            piece.resize(part.len());
            let rows = &rows[start * width..][..part.len() * width];
            self.read_into(rows, 1, Origin(name, shape, first + start), &mut piece)?;
            take(&piece.blocks);
            Ok(())
        })
    }

    /// The cloud of the points `own` of `rows`, made on this thread, or an error for the first not in the space.
    pub fn read_part(&self, rows: &[T], own: Range<usize>, origin: Origin) -> Result<Cloud<T>> {
        let (count, width) = (own.len(), self.metric().width);
        let mut blocks = Vec::with_capacity(count.div_ceil(T::LANES) * width);
        self.in_pieces(rows, own, origin, |piece| blocks.extend_from_slice(piece))?;
        Ok(Cloud { blocks, width, count })
    }

    /// The same for all of `rows`, on all threads.
    pub fn read(&self, rows: &[T], origin: Origin) -> Result<Cloud<T>> {
        let (space, view, width) = (self.space, self.view, self.metric().width);
        let mut cloud = Cloud::zeros(rows.len() / self.own.width, width);
        let (count, cost) = (cloud.count, self.space.cost());
        if count * cost <= 8 * PIECE {
            return self.read_into(rows, 1, origin, &mut cloud).map(|()| cloud);
        }
        let results = parallel_rows(&mut cloud.blocks, width, cost * T::LANES, |share, mut out| {
            let own = share.start * T::LANES..count.min(share.end * T::LANES);
            Reader::new(space, view).in_pieces(rows, own, origin, |piece| {
                out.split_off_mut(..piece.len()).expect("the pieces fill the cloud").copy_from_slice(piece);
            })
        });
        results.into_iter().collect::<Result<()>>().map(|()| cloud)
    }

    /// Only the error that [`Reader::read`] would give.
    pub fn check(&self, rows: &[T], origin: Origin) -> Result<()> {
        let (space, width, is_plain) = (self.space, self.own.width, self.is_plain());
        let results = parallel(ranges(rows.len() / width, self.space.cost().div_ceil(2)), |own| {
            let numbers = &rows[own.start * width..own.end * width];
            let groups = numbers.len().div_ceil(T::LANES);
            if is_plain && simd!(T, |z| total!(z, i in groups => read_row(z, numbers, i) * z)) == 0.0 {
                return Ok(());
            }
            Reader::new(space, View::Intrinsic).in_pieces(rows, own, origin, |_| ())
        });
        results.into_iter().collect()
    }

    /// Reads `rows` into a cloud of the right size.
    pub fn read_into(&self, rows: &[T], each: usize, origin: Origin, cloud: &mut Cloud<T>) -> Result<()> {
        let Some(embedding) = &self.embedding else { return self.read_own(rows, each, origin, cloud) };
        let mut own = Cloud::zeros(cloud.count, self.own.width);
        self.read_own(rows, each, origin, &mut own)?;
        for (x, out) in own.blocks.chunks(own.width).zip(cloud.blocks.chunks_mut(embedding.width)) {
            for (part, embedded) in self.own.parts.iter().zip(&embedding.parts) {
                let step = Step::Embed { x: &x[part.coordinates.clone()] };
                part.kernels.apply(step, &mut out[embedded.coordinates.clone()]);
            }
        }
        Ok(())
    }

    fn read_own(&self, rows: &[T], each: usize, origin: Origin, cloud: &mut Cloud<T>) -> Result<()> {
        to_blocks(rows, each * cloud.width, &mut cloud.blocks);
        let (Some(bad), Origin(name, shape, start)) = (self.own.read(cloud), origin) else { return Ok(()) };
        if each > 1 {
            // The first in the user's order may be in a later group.
            self.check(rows, origin)?;
        }
        let bad = if each > 1 { bad % T::LANES * each + bad / T::LANES } else { bad };
        let point: Vec<f64> = rows[bad * cloud.width..][..cloud.width].iter().map(|x| x.wide()).collect();
        bail!("`{name}{}` {}", subscript(shape, start + bad), self.space.fault(&point))
    }

    /// Writes the gradient for `rows`, given the gradient `slope` for the blocks of their cloud.
    pub fn read_back(&self, rows: &[T], each: usize, slope: &[Block<T>], out: &mut [T]) {
        let width = self.own.width;
        if self.is_plain() {
            return from_blocks(slope, each * width, out);
        }
        let mut given = Cloud::zeros(slope.len() / self.metric().width * T::LANES, width);
        to_blocks(rows, each * width, &mut given.blocks);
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
        from_blocks(&result.blocks, each * width, out);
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
