//! The backward walk: from each row's slopes to the gradients for all of an operator's tensors.

use anyhow::Result;

use super::row::{Loader, Row};
use super::walk::{Logits, Stage, Walk, tile_row};
use crate::kernel::memory::Fresh;
use crate::kernel::runtime::{chunks, cut, parallel};
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, flat_mut, simd};
use crate::kernel::sums::{Accumulator, dot};
use crate::ops::call::Call;
use crate::ops::operator::Backward;
use crate::space::cloud::Cloud;
use crate::space::metric::Strided;

/// Where a fold puts the gradients of one row.
pub struct Slopes<'a, T> {
    /// To write: the gradient for each mass, finite in every lane.
    pub mass: &'a mut [Block<T>],
    /// Set this if `mass` holds the gradient for [`Row::scores`] instead. A row without masses needs that.
    pub for_scores: bool,
    /// Scratch, one number per particle.
    pub spare: &'a mut [Block<T>],
    /// To add to, if wanted.
    pub particles: Option<&'a mut [Block<T>]>,
    target: Option<&'a mut [f64]>,
    partial: &'a mut [Block<T>],
}

impl<T: Real> Slopes<'_, T> {
    /// Whether the particles or the target need a gradient.
    pub fn wants_points(&self) -> bool {
        self.particles.is_some() || self.target.is_some()
    }

    /// Adds the gradients of `Σ spare · d² / 2`, where `d` is a particle's distance from the target.
    pub fn pull_target(&mut self, row: &Row<T>) {
        if let Some(out) = &mut self.particles {
            row.metric.pull([Strided(row.target, 0), row.particles.all()], self.spare, None, out);
        }
        if let Some(out) = &mut self.target {
            row.metric.pull_point(row.target, row.particles, self.spare, self.partial, out);
        }
    }
}

/// One thread's sums over its rows, and its scratch. Sums that are not wanted are empty.
#[repr(align(128))]
struct Worker<T> {
    particles: Accumulator<T>,
    weights: Accumulator<T>,
    bias: Accumulator<T>,
    columns: Accumulator<T>,
    own_particles: Vec<Block<T>>,
    mass: Vec<Block<T>>,
    logits: Vec<Block<T>>,
    spare: Vec<Block<T>>,
    partial: Vec<Block<T>>,
}

/// One row's part of the gradients that have one. Those that are not wanted are empty.
struct Own<'a, T> {
    /// For the logits or the query.
    first: &'a mut [T],
    particles: &'a mut [T],
    target: &'a mut [f64],
    products: &'a mut [Block<T>],
}

fn wanted<X>(slice: &mut [X]) -> Option<&mut [X]> {
    (!slice.is_empty()).then_some(slice)
}

fn nth<X>(slice: &mut [X], width: usize, i: usize) -> &mut [X] {
    &mut slice[i * width..][..width]
}

/// Turns the `slope` for the softmax `chances` into that for the logits, unless it is already. It goes to
/// `out`, or stays in place if that is empty.
fn softmax_back<T: Real>(chances: &[Block<T>], already: bool, slope: &mut [Block<T>], out: &mut [T]) {
    if already {
        return out.copy_from_slice(&flat(slope)[..out.len()]);
    }
    let mean = dot(chances, slope);
    simd!(T, |z| {
        let (mut whole, mean) = (out.chunks_exact_mut(T::LANES), z.splat(mean));
        for (chance, block) in chances.iter().zip(&mut *slope) {
            ((z.load(block) - mean) * z.load(chance)).store(if let Some(out) = whole.next() { out } else { block });
        }
        let rest = whole.into_remainder();
        rest.copy_from_slice(&slope[slope.len() - 1][..rest.len()]);
    });
}

type Fold<'a, T> = dyn FnMut(&Row<T>, &mut Slopes<T>) -> Result<()> + Send + 'a;

impl<T: Real> Worker<T> {
    /// A row with no mass has zero gradients, so that it spoils nothing that rows share.
    fn run(
        &mut self,
        walk: &Walk<T>,
        loader: &mut Loader<T>,
        fold: &mut Fold<T>,
        index: usize,
        staged: &[Block<T>],
        own: Own<T>,
    ) -> Result<()> {
        if !loader.load(index, own.products, bytemuck::cast_slice(own.first))? {
            own.first.fill(T::zero());
            own.particles.fill(T::zero());
            own.products.fill(Block::ZERO);
            return Ok(());
        }
        self.own_particles.fill(Block::ZERO);
        let mut slopes = Slopes {
            mass: &mut self.mass,
            for_scores: false,
            spare: &mut self.spare,
            particles: wanted(self.particles.next()).or(wanted(&mut self.own_particles)),
            target: wanted(own.target),
            partial: &mut self.partial,
        };
        fold(&loader.row(index, staged), &mut slopes)?;
        let (for_scores, mut slope) = (slopes.for_scores, &mut self.mass);
        if !own.particles.is_empty() {
            loader.reader.read_back(walk.given(index), &self.own_particles, own.particles);
        }
        if let Some(weights) = &walk.weights {
            let (chances, sum) = (flat(&loader.chances), wanted(flat_mut(self.weights.next())));
            weights.gather(flat(slope), for_scores, chances, flat_mut(&mut self.logits), sum);
            slope = &mut self.logits;
        }
        match &walk.logits {
            Logits::Stored(_) => softmax_back(&loader.chances, for_scores, slope, own.first),
            Logits::Fused(head) => {
                softmax_back(&loader.chances, for_scores, slope, &mut []);
                simd!(T, |z| for (slope, out) in slope.iter().zip(self.bias.next()) {
                    z.load(slope).add_to(out);
                });
                head.factors(index, slope, own.products, own.first, self.columns.next());
            }
        }
        Ok(())
    }
}

impl<'a, T: Real> Walk<'a, T> {
    /// Finds the gradients that `back` wants. Each thread gets a fold from `make`, which gives a row's slopes.
    pub fn backward<F>(&'a self, call: &Call, back: &mut Backward, stage: Stage<T>, make: impl Fn() -> F) -> Result<()>
    where
        F: FnMut(&Row<T>, &mut Slopes<T>) -> Result<()> + Send,
    {
        self.backward_boxed(call, back, stage, &|| Box::new(make()))
    }

    fn backward_boxed<'f>(
        &'a self,
        call: &Call,
        back: &mut Backward,
        mut stage: Stage<T>,
        make: &dyn Fn() -> Box<Fold<'f, T>>,
    ) -> Result<()> {
        let (all, count, shared, width) =
            (self.measure.rows(), self.measure.count(), self.measure.shared, self.particles.width);
        if all == 0 {
            return Ok(());
        }
        let (logits, groups) = (self.measure.atoms[0] as usize, count.div_ceil(T::LANES));
        let head = if let Logits::Fused(head) = &self.logits { Some(head) } else { None };
        let (first_name, first_width) = head.map_or(("logits", logits), |head| ("query", head.width));
        let size = |name: &str, size: usize| if back.wants(name) { size } else { 0 };
        let cloud = size("particles", groups * width);
        let widths = [
            size(first_name, first_width),
            size("particles", if shared { 0 } else { self.given(0).len() }),
            size("target", width),
        ];
        let worker = || Worker {
            particles: Accumulator::new(if shared { cloud } else { 0 }),
            weights: Accumulator::new(size("weights", groups)),
            bias: Accumulator::new(size("bias", logits.div_ceil(T::LANES))),
            columns: Accumulator::new(head.map_or(0, |head| head.column_groups())),
            own_particles: vec![Block::ZERO; if shared { 0 } else { cloud }],
            mass: self.spare(),
            logits: blocks(if self.weights.is_some() { logits } else { 0 }),
            spare: self.spare(),
            partial: self.point(),
        };
        let mut tiles = self.tiles(&stage);
        let mut workers: Vec<_> = tiles.loaders.iter().map(|_| (worker(), make())).collect();
        let (mut first, mut particles) = (Fresh::<T>::empty(&[all, widths[0]]), Fresh::<T>::empty(&[all, widths[1]]));
        let mut target = vec![0.0; all * widths[2]];
        let mut keys = Fresh::<T>::empty(&[size("keys", logits), first_width]);
        let mut common = (shared && cloud > 0).then(|| Cloud::zeros(count, width));

        for rows in chunks(all, tiles.rows) {
            let shares = self.prepare(rows.clone(), &mut tiles, &mut stage, common.as_mut());
            let (first, (products, stride)) =
                (&mut first.numbers()[rows.start * widths[0]..rows.end * widths[0]], &mut tiles.products);
            let owns = cut(first, widths[0], &shares)
                .zip(cut(&mut particles.numbers()[rows.start * widths[1]..], widths[1], &shares))
                .zip(cut(&mut target[rows.start * widths[2]..], widths[2], &shares))
                .zip(cut(products, *stride, &shares));
            let jobs = shares.iter().zip(tiles.loaders.iter_mut().zip(&mut workers)).zip(owns);
            let results =
                parallel(jobs, |((share, (loader, (worker, fold))), (((first, particles), target), products))| {
                    share.clone().enumerate().try_for_each(|(i, index)| {
                        let own = Own {
                            first: nth(first, widths[0], i),
                            particles: nth(particles, widths[1], i),
                            target: nth(target, widths[2], i),
                            products: nth(products, *stride, i),
                        };
                        worker.run(self, loader, fold, index, tile_row(&tiles.staged, index - rows.start), own)
                    })
                });
            results.into_iter().collect::<Result<()>>()?;
            if let Some(head) = head {
                head.multiply_back(rows.clone(), &products[..rows.len() * *stride], first, keys.numbers());
            }
        }

        let gather = |size: usize, part: fn(&Worker<T>) -> &Accumulator<T>| {
            let mut total = Fresh::<T>::zeros(&[size]);
            workers.iter().for_each(|(worker, _)| part(worker).add_to(total.numbers()));
            total
        };
        let reader = &tiles.loaders[0].reader;
        let read_back = |given: &[T], slope: &Cloud<T>| {
            let mut out = Fresh::<T>::empty(&[given.len()]);
            reader.read_back(given, &slope.blocks, out.numbers());
            out.tensor()
        };
        if back.wants(first_name) {
            back.set(first_name, first.tensor());
        }
        if let Some(head) = head.filter(|_| back.wants("keys")) {
            if head.column_groups() > 0 {
                head.finish_keys(gather(logits, |worker| &worker.columns).numbers(), &mut keys);
            }
            back.set("keys", keys.tensor());
        }
        if back.wants("bias") {
            back.set("bias", gather(logits, |worker| &worker.bias).tensor());
        }
        if let Some(weights) = self.weights.as_ref().filter(|_| back.wants("weights")) {
            back.set("weights", weights.read_back(gather(count, |worker| &worker.weights).numbers()));
        }
        if let Some(mut common) = common {
            workers.iter().for_each(|(worker, _)| worker.particles.add_to(flat_mut(&mut common.blocks)));
            back.set("particles", read_back(self.given(0), &common));
        } else if back.wants("particles") {
            back.set("particles", particles.tensor());
        }
        if back.wants("target") {
            let slope = Cloud::from_rows(&target.into_iter().map(T::of).collect::<Vec<_>>(), width);
            back.set("target", read_back(&call.dense("target"), &slope));
        }
        Ok(())
    }
}
