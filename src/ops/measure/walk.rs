//! The walk over the rows of a batch of measures, which each operator gives a fold.

use std::ops::Range;

use anyhow::Result;
use tch::kind::Element;

use super::Measure;
use super::bundle::Bundle;
use super::head::Head;
use super::needs::Needs;
use super::row::Row;
use super::share::Per;
use super::tiles::{Stage, tile_row};
use super::weights::Weights;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::{chunks, threads};
use crate::kernel::simd::{Block, Real};
use crate::kernel::team::Team;
use crate::ops::call::Call;
use crate::ops::operator::Results;
use crate::space::cloud::Cloud;
use crate::space::reader::{Origin, Reader};

/// Fewer rows than this leave too many lanes empty.
const FEWEST_ACROSS: usize = 8;
/// Fewer rows than this do not repay averaging the particles.
const FEWEST_AVERAGED: usize = 8;
/// The most blocks of particles for lanes across rows, which should stay in a core's cache.
const MOST_ACROSS: usize = 1024;
/// The fewest particles for each member of a team.
const PART: usize = 8192;

pub enum Logits<T> {
    Stored(Dense<T>),
    Fused(Head<T>),
    Absent,
}

/// Points as the user gave them, if the operator takes any, with their argument's name and leading dimensions.
pub struct Given<T>(pub &'static str, pub Vec<i64>, pub Option<Dense<T>>);

impl<T> Given<T> {
    pub fn none() -> Self {
        Self("", Vec::new(), None)
    }

    pub fn numbers(&self) -> &[T] {
        self.2.as_deref().unwrap_or_default()
    }

    pub fn origin(&self, start: usize) -> Origin<'_> {
        Origin(self.0, &self.1, start)
    }
}

/// The checked inputs of a CPU kernel.
pub struct Walk<'a, T> {
    pub measure: &'a Measure,
    pub(super) needs: Needs,
    /// Particles in a row.
    pub count: usize,
    /// Whether lanes run across rows.
    pub across: bool,
    /// If threads share each row.
    pub(super) team: Option<Team>,
    /// Whether a stage gets the masses.
    pub(super) stages_mass: bool,
    pub(super) logits: Logits<T>,
    pub(super) weights: Option<Weights<T>>,
    pub(super) given: Given<T>,
    pub(super) target: Given<T>,
    /// The shared particles, unless each member of a team reads its own part.
    pub particles: Cloud<T>,
    pub(super) targets: Cloud<T>,
}

impl<'a, T: Real> Walk<'a, T> {
    pub fn new(call: &Call, measure: &'a Measure, needs: Needs) -> Result<Self> {
        let given = |name, leading| match needs.points && call.has(name) {
            true => Given(name, leading, Some(call.dense(name))),
            false => Given::none(),
        };
        let leading = if measure.shared { measure.atoms.clone() } else { measure.per_row(&measure.atoms) };
        let weights = call.has("weights").then(|| Weights::new(&call.dense("weights"), measure.atoms[1] as usize));
        let logits = match measure.score {
            Some(score) => Logits::Fused(Head::new(call, score)),
            None => Logits::Stored(call.dense("logits")),
        };
        let points = [given("target", measure.batch.clone()), given("particles", leading)];
        Self::with(measure, needs, logits, weights.transpose()?, points)
    }

    /// A walk with no logits, over the target and the particles in `points`.
    pub fn between(measure: &'a Measure, needs: Needs, points: [Given<T>; 2]) -> Result<Self> {
        Self::with(measure, needs, Logits::Absent, None, points)
    }

    fn with(
        measure: &'a Measure,
        needs: Needs,
        logits: Logits<T>,
        weights: Option<Weights<T>>,
        [target, given]: [Given<T>; 2],
    ) -> Result<Self> {
        let reader = needs.reader(&measure.space);
        let (rows, count, is_plain) = (measure.rows(), measure.count(), weights.is_none() && measure.score.is_none());
        let blocks = needs.view.map_or(0, |_| count * reader.metric().width);
        let across = is_plain && count <= needs.across && blocks <= MOST_ACROSS && rows >= FEWEST_ACROSS;
        let is_long = count >= 2 * PART && (1..4 * threads(count, count)).contains(&rows);
        let team = if is_plain && is_long && measure.shared && !needs.whole { Team::new(count / PART) } else { None };
        if needs.view.is_none() {
            reader.check(given.numbers(), given.origin(0))?;
        }
        let is_read = measure.shared && needs.view.is_some() && team.is_none();
        let particles = reader.read(if is_read { given.numbers() } else { &[] }, given.origin(0))?;
        let targets = reader.read(target.numbers(), target.origin(0))?;
        Ok(Self {
            measure,
            needs,
            count,
            across,
            team,
            stages_mass: true,
            logits,
            weights,
            given,
            target,
            particles,
            targets,
        })
    }

    /// Gives the stage a [`Tile::mass`](super::tiles::Tile::mass) with no rows, unless it is `needed`.
    pub fn staging_mass(self, needed: bool) -> Self {
        Self { stages_mass: needed, ..self }
    }

    /// Replaces each logit's shared particles by their weighted mean, for a fold that is linear in them.
    /// They and the weights then get no gradient.
    pub fn averaged(mut self) -> Self {
        let weights = self.weights.as_ref().filter(|_| self.measure.shared && self.measure.rows() >= FEWEST_AVERAGED);
        if let Some(means) = weights.and_then(|weights| weights.average(&self.particles)) {
            (self.count, self.particles, self.weights) = (means.count, means, None);
        }
        self
    }

    /// Keeps only the heaviest of each logit's unread particles. Also returns the indices of those, if it dropped any.
    pub fn heaviest(mut self) -> (Self, Option<Vec<usize>>) {
        let (weights, indices) = self.weights.map(|weights| weights.heaviest()).unzip();
        (self.weights, self.count) = (weights, self.measure.atoms[0] as usize);
        (self, indices)
    }

    /// The particles of `rows` that have their own, as given.
    pub(super) fn own_particles(&self, rows: Range<usize>) -> &[T] {
        let size = self.count * self.measure.space.width();
        &self.given.numbers()[rows.start * size..rows.end * size]
    }

    /// How many of those go in one lane.
    pub(super) fn each(&self) -> usize {
        if self.across { self.count } else { 1 }
    }

    pub fn reader(&self) -> Reader<'a, T> {
        self.needs.reader(&self.measure.space)
    }

    /// Zeroed blocks for one point.
    pub fn point(&self) -> Vec<Block<T>> {
        vec![Block::ZERO; self.particles.width]
    }

    /// Folds each bundle into its rows' outputs and saved numbers, of `widths`. Each thread gets a fold from
    /// `make`. A row with no mass gets `nothing` and NaN.
    pub fn forward<O: Element + bytemuck::Pod + Send + Sync, F>(
        &'a self,
        widths: [Per; 2],
        nothing: O,
        stage: Stage<T>,
        make: impl Fn(&Bundle<T>) -> F + Sync,
    ) -> Result<Results>
    where
        F: FnMut(&Row<T>, &mut [O], &mut [T]) -> Result<()> + Send,
    {
        self.forward_boxed(widths, nothing, stage, &|bundle| Box::new(make(bundle)))
    }

    fn forward_boxed<'f, O: Element + bytemuck::Pod + Send + Sync>(
        &'a self,
        per: [Per; 2],
        nothing: O,
        mut stage: Stage<T>,
        make: &(dyn Fn(&Bundle<T>) -> Fold<'f, T, O> + Sync),
    ) -> Result<Results> {
        let (all, widths, mut tiles) = (self.measure.rows(), per.map(|per| self.width(per)), self.tiles(&stage));
        let mut out = Fresh::<O>::empty(&[all, widths[0]]);
        let mut saved = (widths[1] > 0).then(|| Fresh::<T>::empty(&[all, widths[1]]));
        let mut folds: Vec<_> = tiles.loaders.iter().map(|_| None).collect();
        for rows in chunks(all, tiles.rows) {
            self.prepare(rows.clone(), &mut tiles, &mut stage, None)?;
            let shares = self.shares(rows.clone(), folds.len(), true);
            let outs = self.deal(&mut out.numbers()[rows.start * widths[0]..], per[0], &shares);
            let saves = saved.as_mut().map(Fresh::numbers).unwrap_or_default();
            let saves = self.deal(&mut saves[rows.start * widths[1]..], per[1], &shares);
            let (jobs, states) =
                ((&shares[..], outs.into_iter().zip(saves)), (&mut tiles.loaders[..], folds.iter_mut()));
            self.each_bundle(jobs, states, rows.end == all, |loader, fold, own, (outs, saves)| {
                let (i, out, saved) = (own.start - rows.start, outs.take(), saves.take());
                if loader.load(own, tile_row(&tiles.products, i), bytemuck::cast_slice(out))? {
                    let fold = fold.get_or_insert_with(|| make(&loader.bundle));
                    fold(&loader.row(tile_row(&tiles.staged, i)), out, saved)?;
                }
                loader.bundle.blank(out, nothing);
                loader.bundle.blank(saved, T::nan());
                Ok(())
            })?;
        }
        Ok((out.tensor(), saved.map(Fresh::tensor)))
    }

    /// [`Walk::forward`] for one number per row, and `N − 1` to save.
    pub fn loss<const N: usize>(&'a self, loss: impl Fn(&Row<T>) -> [Block<T>; N] + Sync) -> Result<Results> {
        self.forward([Per::Row(1), Per::Row(N - 1)], T::nan(), None, |_| {
            |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
                let found = loss(row);
                row.write(&found[..1], out);
                row.write(&found[1..], saved);
                Ok(())
            }
        })
    }
}

type Fold<'a, T, O> = Box<dyn FnMut(&Row<T>, &mut [O], &mut [T]) -> Result<()> + Send + 'a>;
