//! Works through the pairs in batches that fit the cache.

use std::ops::Range;

use anyhow::Result;
use tch::Tensor;

use super::Pairing;
use super::broadcast::{Broadcast, Segment};
use super::fanned::Fanned;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::{chunks, cut, parallel, parallel_rows, ranges};
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, simd};
use crate::ops::call::elements;
use crate::ops::operator::Backward;
use crate::space::cloud::Cloud;
use crate::space::reader::{Origin, Reader, View};

/// Coordinates in a batch of points.
const BATCH: usize = 4096;

/// One of the two arrays of points.
struct Side<'a, T> {
    given: Dense<T>,
    origin: Origin<'a>,
    /// Points that are used more than once are read once, beforehand.
    repeated: Option<(Cloud<T>, Broadcast)>,
}

impl<'a, T: Real> Side<'a, T> {
    fn both(pairing: &'a Pairing, points: [&Tensor; 2]) -> Result<[Self; 2]> {
        let side = |i: usize| -> Result<Self> {
            let (given, leading) = (Dense::new(points[i]), &pairing.leading[i]);
            let (origin, mut repeated) = (Origin(pairing.names[i], leading, 0), None);
            if elements(leading) != elements(&pairing.sizes) {
                let cloud = Reader::new(&pairing.space, View::Intrinsic).read(&given, origin)?;
                repeated = Some((cloud, Broadcast::new(leading, &pairing.sizes)));
            }
            Ok(Self { given, origin, repeated })
        };
        Ok([side(0)?, side(1)?])
    }

    fn rows(&self, batch: &Range<usize>, width: usize) -> &[T] {
        &self.given[batch.start * width..batch.end * width]
    }

    fn load(&self, reader: &Reader<T>, batch: &Range<usize>, out: &mut Cloud<T>) -> Result<()> {
        let (width, Origin(name, shape, _)) = (out.width, self.origin);
        out.resize(batch.len());
        let Some((cloud, broadcast)) = &self.repeated else {
            return reader.read_into(self.rows(batch, width), 1, Origin(name, shape, batch.start), out);
        };
        simd!(T, |z| broadcast.segments(
            batch.clone(),
            T::LANES,
            #[inline(always)]
            |Segment { to, from, length, repeat }| {
                let (source, out) = (
                    &cloud.blocks[from / T::LANES * width..][..width],
                    &mut out.blocks[to / T::LANES * width..][..width],
                );
                let (from, to) = (from % T::LANES, to % T::LANES);
                for (source, out) in source.iter().zip(out) {
                    // The first segment of a group fills it, so that every lane holds a point of the space.
                    match (to, repeat) {
                        (0, false) if from == 0 => z.load(source).store(out),
                        (0, _) => z.fill(source[from]).store(out),
                        (_, true) => out[to..to + length].fill(source[from]),
                        _ => {}
                    }
                    if !repeat && from + to > 0 {
                        out[to..to + length].copy_from_slice(&source[from..from + length]);
                    }
                }
            }
        ));
        Ok(())
    }
}

fn batches(share: Range<usize>, width: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    chunks(share.len(), (BATCH / width).next_multiple_of(16).max(16))
        .map(move |own| (share.start + own.start..share.start + own.end, own))
}

pub fn forward<T: Real>(pairing: &Pairing, points: [&Tensor; 2]) -> Result<Tensor> {
    if let Some(fanned) = Fanned::new(pairing) {
        return fanned.forward::<T>(points);
    }
    let (sides, width) = (Side::<T>::both(pairing, points)?, pairing.space.width());
    let mut out = Fresh::<T>::empty(&[elements(&pairing.sizes)]);
    let results = parallel_rows(out.numbers(), 1, 2 * width, |share, out| {
        let reader = Reader::new(&pairing.space, View::Intrinsic);
        let (mut clouds, mut squared) = ([(); 2].map(|()| Cloud::zeros(0, width)), Vec::new());
        for (batch, own) in batches(share, width) {
            sides.iter().zip(&mut clouds).try_for_each(|(side, cloud)| side.load(&reader, &batch, cloud))?;
            squared.resize(clouds[0].groups(), Block::ZERO);
            reader.metric().squared([clouds[0].all(), clouds[1].all()], &mut squared);
            simd!(T, |z| for block in &mut squared {
                z.load(block).sqrt().store(block);
            });
            out[own].copy_from_slice(&flat(&squared)[..batch.len()]);
        }
        Ok(())
    });
    results.into_iter().collect::<Result<()>>()?;
    Ok(out.tensor())
}

/// Gives the gradient for each array of points whose name `back` wants.
pub fn backward<T: Real>(pairing: &Pairing, points: [&Tensor; 2], back: &mut Backward) -> Result<()> {
    if let Some(fanned) = Fanned::new(pairing) {
        return fanned.backward::<T>(points, back);
    }
    let (sides, width) = (Side::<T>::both(pairing, points)?, pairing.space.width());
    let (output, upstream) = (&Dense::<T>::new(&back.output)[..], &Dense::<T>::new(&back.upstream)[..]);
    let (shares, wanted) = (ranges(output.len(), 4 * width), pairing.names.map(|name| back.wants(name)));
    for (i, side) in sides.iter().enumerate().filter(|(i, _)| wanted[*i]) {
        let mut out = Fresh::<T>::empty(&[side.given.len()]);
        let pieces = cut(out.numbers(), if side.repeated.is_some() { 0 } else { width }, &shares);
        let sums = parallel(shares.iter().cloned().zip(pieces), |(share, out)| -> Result<Cloud<f64>> {
            let reader = Reader::new(&pairing.space, View::Intrinsic);
            let [mut other, mut own, mut slope] = [(); 3].map(|()| Cloud::zeros(0, width));
            let mut sum = Cloud::zeros(side.repeated.as_ref().map_or(0, |(cloud, _)| cloud.count), width);
            for (batch, part) in batches(share, width) {
                sides[1 - i].load(&reader, &batch, &mut other)?;
                side.load(&reader, &batch, &mut own)?;
                let mut factors = blocks::<T>(batch.len());
                super::factors(&output[batch.clone()], &upstream[batch.clone()], &mut factors);
                slope.resize(batch.len());
                slope.blocks.fill(Block::ZERO);
                reader.metric().pull([other.all(), own.all()], &factors, None, &mut slope.blocks);
                match &side.repeated {
                    None => reader.read_back(
                        side.rows(&batch, width),
                        1,
                        &slope.blocks,
                        &mut out[part.start * width..part.end * width],
                    ),
                    Some((_, broadcast)) => scatter(broadcast, batch, &slope, &mut sum),
                }
            }
            Ok(sum)
        });
        let sums = sums.into_iter().collect::<Result<Vec<_>>>()?;
        if let Some((cloud, _)) = &side.repeated {
            let mut slope = Cloud::zeros(cloud.count, width);
            for (index, c) in (0..cloud.count).flat_map(|index| (0..width).map(move |c| (index, c))) {
                *slope.get_mut(index, c) = T::of(sums.iter().map(|sum| sum.get(index, c)).sum());
            }
            Reader::new(&pairing.space, View::Intrinsic).read_back(&side.given, 1, &slope.blocks, out.numbers());
        }
        back.set(pairing.names[i], out.tensor());
    }
    Ok(())
}

/// Adds the slope of each element of `batch` to the sum for the point that it used.
fn scatter<T: Real>(broadcast: &Broadcast, batch: Range<usize>, slope: &Cloud<T>, sum: &mut Cloud<f64>) {
    let width = slope.width;
    simd!(T, |_z| broadcast.segments(
        batch,
        f64::LANES,
        #[inline(always)]
        |Segment { to, from, length, repeat }| {
            let (slope, sum) = (
                &slope.blocks[to / T::LANES * width..][..width],
                &mut sum.blocks[from / f64::LANES * width..][..width],
            );
            for (slope, sum) in slope.iter().zip(sum) {
                let (slope, sum) = (&slope[to % T::LANES..][..length], &mut sum[from % f64::LANES..]);
                if repeat {
                    sum[0] += slope.iter().map(|x| x.wide()).sum::<f64>();
                } else {
                    sum.iter_mut().zip(slope).for_each(|(sum, x)| *sum += x.wide());
                }
            }
        }
    ));
}
