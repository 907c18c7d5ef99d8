//! The backward walk: from each bundle's slopes to the gradients for all of an operator's tensors.

use std::ops::Range;

use anyhow::Result;

use super::bundle::Bundle;
use super::loader::Loader;
use super::row::{Row, softmax_back};
use super::share::Per;
use super::tiles::{Stage, tile_row};
use super::walk::{Logits, Walk};
use crate::kernel::memory::{Fresh, Scratch};
use crate::kernel::runtime::chunks;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, flat_mut, simd};
use crate::kernel::sums::{Accumulator, sum};
use crate::ops::operator::Backward;
use crate::space::cloud::Cloud;
use crate::space::metric::Strided;

/// Where a fold puts the gradients of one bundle.
pub struct Slopes<'a, T> {
    /// To write: the gradient for each mass, finite in every lane.
    pub mass: &'a mut [Block<T>],
    /// Set this if `mass` holds the gradient for [`Row::scores`] instead. A row without masses needs that.
    pub for_scores: bool,
    /// Scratch, one number per particle.
    pub spare: &'a mut [Block<T>],
    /// To add to, if wanted.
    pub particles: Option<&'a mut [Block<T>]>,
    target: Option<&'a mut [Block<T>]>,
}

impl<T: Real> Slopes<'_, T> {
    /// Whether the particles or the target need a gradient.
    pub fn wants_points(&self) -> bool {
        self.particles.is_some() || self.target.is_some()
    }

    /// Gives the gradients of `Σ spare · d² / 2`, where `d` is a particle's distance from the target.
    pub fn pull_target(&mut self, row: &Row<T>) {
        if let Some(out) = &mut self.particles {
            row.metric.pull([Strided(row.target, 0), row.particles.all()], self.spare, None, out);
        }
        if let Some(out) = &mut self.target {
            row.metric.pull_point(row.target, row.particles, self.spare, out);
            row.sum_each(out);
        }
    }
}

type Fold<'a, T> = dyn FnMut(&Row<T>, &mut Slopes<T>) -> Result<()> + Send + 'a;

/// One thread's sums over its rows. Those that are not wanted are empty.
struct Sums<T> {
    /// For the particles from `start` on.
    particles: Accumulator<T>,
    start: usize,
    weights: Accumulator<T>,
    bias: Accumulator<T>,
    columns: Accumulator<T>,
}

/// One thread's memory. It is written for each bundle, so it shares no cache line with another thread's.
#[repr(align(128))]
struct Worker<'f, T> {
    sums: Sums<T>,
    fold: Box<Fold<'f, T>>,
    own_particles: Vec<Block<T>>,
    target: Vec<Block<T>>,
    mass: Scratch<T>,
    logits: Vec<Block<T>>,
    spare: Scratch<T>,
}

/// One bundle's part of the gradients that have rows. Those that are not wanted are empty.
struct Own<'a, T> {
    /// For the logits or the query.
    first: &'a mut [T],
    particles: &'a mut [T],
    target: &'a mut [T],
    products: &'a mut [Block<T>],
}

fn wanted<X>(slice: &mut [X]) -> Option<&mut [X]> {
    (!slice.is_empty()).then_some(slice)
}

impl<T: Real> Worker<'_, T> {
    /// A row with no mass has zero gradients, so that it spoils nothing that rows share.
    fn run(
        &mut self,
        walk: &Walk<T>,
        loader: &mut Loader<T>,
        rows: Range<usize>,
        staged: &[Block<T>],
        mut own: Own<T>,
    ) -> Result<()> {
        if loader.load(rows, own.products, bytemuck::cast_slice(own.first))? {
            self.find(walk, loader, staged, &mut own)?;
        }
        [own.first, own.particles, own.target].into_iter().for_each(|out| loader.bundle.blank(out, T::zero()));
        loader.bundle.blank(own.products, Block::ZERO);
        Ok(())
    }

    fn find(&mut self, walk: &Walk<T>, loader: &Loader<T>, staged: &[Block<T>], own: &mut Own<T>) -> Result<()> {
        let rows = loader.bundle.rows.clone();
        self.own_particles.fill(Block::ZERO);
        let sums = &mut self.sums;
        let mut slopes = Slopes {
            mass: &mut self.mass,
            for_scores: false,
            spare: &mut self.spare,
            particles: wanted(sums.particles.next()).or(wanted(&mut self.own_particles)),
            target: wanted(&mut self.target),
        };
        (self.fold)(&loader.row(staged), &mut slopes)?;
        let (for_scores, mut slope, bundle, chances) =
            (slopes.for_scores, &self.mass[..], &loader.bundle, flat(&loader.chances));
        bundle.write(&self.target, own.target);
        if !own.particles.is_empty() {
            loader.reader.read_back(walk.own_particles(rows.clone()), walk.each(), &self.own_particles, own.particles);
        }
        if let Some(weights) = &walk.weights {
            let sum = wanted(flat_mut(sums.weights.next()));
            weights.gather(flat(slope), for_scores, chances, flat_mut(&mut self.logits), sum);
            slope = &self.logits;
        }
        match &walk.logits {
            Logits::Fused(head) => {
                if !for_scores {
                    softmax_back(bundle, chances, flat(slope), flat_mut(&mut self.spare));
                    slope = &self.spare[..slope.len()];
                }
                simd!(T, |z| for (slope, out) in slope.iter().zip(sums.bias.next()) {
                    z.load(slope).add_to(out);
                });
                head.factors(rows.start, slope, own.products, own.first, sums.columns.next());
            }
            _ if own.first.is_empty() => {}
            _ if for_scores => bundle.write_particles(slope, own.first),
            _ => {
                bundle.fill_particles(&mut self.spare, own.first, |out| softmax_back(bundle, chances, flat(slope), out))
            }
        }
        Ok(())
    }
}

impl<'a, T: Real> Walk<'a, T> {
    /// Finds the gradients that `back` wants. Each thread gets a fold from `make`, which gives a bundle's slopes.
    pub fn backward<F>(
        &'a self,
        back: &mut Backward,
        stage: Stage<T>,
        make: impl Fn(&Bundle<T>) -> F + Sync,
    ) -> Result<()>
    where
        F: FnMut(&Row<T>, &mut Slopes<T>) -> Result<()> + Send,
    {
        self.backward_boxed(back, stage, &|bundle| Box::new(make(bundle)))
    }

    fn backward_boxed<'f>(
        &'a self,
        back: &mut Backward,
        mut stage: Stage<T>,
        make: &(dyn Fn(&Bundle<T>) -> Box<Fold<'f, T>> + Sync),
    ) -> Result<()> {
        let (all, count, shared, width) = (self.measure.rows(), self.count, self.measure.shared, self.particles.width);
        if all == 0 {
            return Ok(());
        }
        let logits = self.measure.atoms[0] as usize;
        let head = if let Logits::Fused(head) = &self.logits { Some(head) } else { None };
        let (first_name, first_width) = head.map_or(("logits", logits), |head| ("query", head.width));
        let [first, particles, target, weights, bias] =
            [first_name, self.given.0, self.target.0, "weights", "bias"].map(|name| usize::from(back.wants(name)));
        let widths = [
            first * first_width,
            if shared { 0 } else { particles * count * self.measure.space.width() },
            target * width,
        ];
        let start = |bundle: &Bundle<T>| {
            let (groups, cloud) = (bundle.groups(), particles * bundle.groups() * width);
            let sums = Sums {
                particles: Accumulator::new(if shared { cloud } else { 0 }),
                start: bundle.columns.start,
                weights: Accumulator::new(weights * groups),
                bias: Accumulator::new(bias * logits.div_ceil(T::LANES)),
                columns: Accumulator::new(head.map_or(0, |head| head.column_groups())),
            };
            Worker {
                sums,
                fold: make(bundle),
                own_particles: vec![Block::ZERO; if shared { 0 } else { cloud }],
                target: vec![Block::ZERO; widths[2]],
                mass: bundle.spare_if(!matches!(self.logits, Logits::Absent)),
                logits: blocks(if self.weights.is_some() { logits } else { 0 }),
                spare: bundle.spare(),
            }
        };
        let mut tiles = self.tiles(&stage);
        let mut workers: Vec<_> = tiles.loaders.iter().map(|_| None).collect();
        let mut outs = widths.map(|width| (width > 0).then(|| Fresh::<T>::empty(&[all, width])));
        let mut keys = back.wants("keys").then(|| Fresh::<T>::empty(&[logits, first_width]));
        let mut common = (shared && particles > 0).then(|| Cloud::zeros(count, width));

        // Sums over rows would depend on which thread did which.
        let loose = common.is_none() && weights + bias == 0 && head.is_none_or(|head| head.column_groups() == 0);

        for rows in chunks(all, tiles.rows) {
            self.prepare(rows.clone(), &mut tiles, &mut stage, common.as_mut())?;
            let shares = self.shares(rows.clone(), workers.len(), loose);
            let mut widths = widths.iter();
            let [(first, first_width), particles, target] = outs.each_mut().map(|out| {
                let width = *widths.next().expect("one for each");
                (&mut out.as_mut().map(Fresh::numbers).unwrap_or_default()[rows.start * width..rows.end * width], width)
            });
            let per = if self.team.is_some() && first_width > 0 { Per::Particle } else { Per::Row(first_width) };
            let (products, stride) = &mut tiles.products;
            let owns = (self.deal(first, per, &shares).into_iter())
                .zip(self.deal(particles.0, Per::Row(particles.1), &shares))
                .zip(self.deal(target.0, Per::Row(target.1), &shares))
                .zip(self.deal(products, Per::Row(*stride), &shares));
            let states = (&mut tiles.loaders[..], workers.iter_mut());
            self.each_bundle((&shares, owns), states, rows.end == all, |loader, worker, own, pieces| {
                let (((first, particles), target), products) = pieces;
                let parts = Own {
                    first: first.take(),
                    particles: particles.take(),
                    target: target.take(),
                    products: products.take(),
                };
                let staged = tile_row(&tiles.staged, own.start - rows.start);
                worker.get_or_insert_with(|| start(&loader.bundle)).run(self, loader, own, staged, parts)
            })?;
            if let Some(head) = head {
                let keys = keys.as_mut().map(Fresh::numbers).unwrap_or_default();
                head.multiply_back(rows.clone(), &products[..rows.len() * *stride], first, keys);
            }
        }

        let sums = || workers.iter().flatten().map(|worker: &Worker<T>| &worker.sums);
        let gather = |size: usize, part: fn(&Sums<T>) -> &Accumulator<T>| {
            let mut total = Fresh::<T>::zeros(&[size]);
            sums().for_each(|sums| part(sums).add_to(total.numbers()));
            total
        };
        let read_back = |given: &[T], slope: &Cloud<T>| {
            let mut out = Fresh::<T>::empty(&[given.len()]);
            self.reader().read_back(given, 1, &slope.blocks, out.numbers());
            out.tensor()
        };
        let [first, own_particles, target] = outs;
        if let Some(first) = first {
            back.set(first_name, first.tensor());
        }
        if let Some((head, mut keys)) = head.zip(keys) {
            if head.column_groups() > 0 {
                head.finish_keys(gather(logits, |sums| &sums.columns).numbers(), &mut keys);
            }
            back.set("keys", keys.tensor());
        }
        if bias > 0 {
            back.set("bias", gather(logits, |sums| &sums.bias).tensor());
        }
        if let Some(given) = self.weights.as_ref().filter(|_| weights > 0) {
            back.set("weights", given.read_back(gather(count, |sums| &sums.weights).numbers()));
        }
        if let Some(mut common) = common {
            sums().for_each(|sums| self.add_particles(sums, &mut common));
            back.set(self.given.0, read_back(self.given.numbers(), &common));
        } else if let Some(own) = own_particles {
            back.set(self.given.0, own.tensor());
        }
        if let Some(mut target) = target {
            let found = match self.reader().is_plain() {
                true => target.tensor(),
                false => read_back(self.target.numbers(), &Cloud::from_rows(target.numbers(), width)),
            };
            back.set(self.target.0, found);
        }
        Ok(())
    }

    fn add_particles(&self, sums: &Sums<T>, common: &mut Cloud<T>) {
        let width = common.width;
        if !self.across {
            return sums.particles.add_to(&mut flat_mut(&mut common.blocks)[sums.start * width..]);
        }
        let mut lanes = vec![Block::ZERO; self.count * width];
        sums.particles.add_to(flat_mut(&mut lanes));
        lanes.chunks(1).enumerate().for_each(|(i, block)| *common.get_mut(i / width, i % width) += T::of(sum(block)));
    }
}
