//! Chooses a model's particles: training targets, and generated points for the parts that those missed.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand_distr::StandardNormal;
use tch::{Kind, Tensor};

use super::course::anchored::Anchored;
use crate::set::Set;
use crate::{Manifold, Space};

/// The share of the prior mass on generated particles.
pub const GENERATED: f64 = 0.25;
/// A listed set of up to this many points has all of them as particles.
const WHOLE_LIST: usize = 32_768;
/// The standard deviation of a blend's step, as a share of the way to another target.
const STEP: f64 = 0.25;

/// One vote for a particle. Equal targets give their particle several.
#[derive(Clone, Copy)]
pub struct Slot {
    pub particle: i64,
    /// The training row that it came from, and gives away.
    pub row: Option<i64>,
}

/// Votes of both kinds.
#[derive(Clone)]
pub struct Slots {
    pub targets: Vec<Slot>,
    pub generated: Vec<Slot>,
}

impl Slots {
    /// Those that came from no row, or from one that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        let kept = |slot: &Slot| slot.row.is_none_or(|row| keep(row as usize));
        let [targets, generated] = [&self.targets, &self.generated].map(|slots| {
            let some: Vec<Slot> = slots.iter().copied().filter(kept).collect();
            if some.is_empty() { slots.clone() } else { some }
        });
        Self { targets, generated }
    }

    /// `count` draws from the prior.
    pub fn draw(&self, count: usize, random: &mut StdRng) -> Vec<Slot> {
        let (generated, mut drawn) = ((count as f64 * GENERATED) as usize, Vec::with_capacity(count));
        for (slots, count) in [(&self.targets, count - generated), (&self.generated, generated)] {
            (0..count / slots.len()).for_each(|_| drawn.extend(slots));
            drawn.extend(slots.sample(random, count % slots.len()));
        }
        drawn
    }

    /// The logarithm of each of `count` particles' prior mass.
    pub fn prior(&self, count: usize) -> Tensor {
        let mut mass = vec![0.0; count];
        for (slots, share) in [(&self.targets, 1.0 - GENERATED), (&self.generated, GENERATED)] {
            slots.iter().for_each(|slot| mass[slot.particle as usize] += share / slots.len() as f64);
        }
        Tensor::from_slice(&mass).log().to_kind(Kind::Float)
    }
}

pub struct Pool {
    /// Distinct points of the set, sorted, so that evenly spaced draws from a forecast are well spread.
    pub particles: Tensor,
    pub slots: Slots,
}

impl Pool {
    /// About `count` particles for the targets `points[rows]`.
    pub fn new(set: &Set, points: &Tensor, rows: &[i64], count: usize, random: &mut StdRng) -> Result<Self> {
        let pick = |rows: &[i64]| points.index_select(0, &Tensor::from_slice(rows));
        let extra = (count as f64 * GENERATED) as usize;
        let chosen: Vec<i64> = rows.sample(random, count - extra).copied().collect();
        let (even, blended) = match set.size() {
            Some(size) => (size.min(WHOLE_LIST.max(count)), 0),
            None if set.is_bounded() => (extra / 2, extra - extra / 2),
            None => (0, extra),
        };
        let mut draw = || (0..blended).filter_map(|_| chosen.choose(random).copied()).collect::<Vec<_>>();
        let (from, towards) = (draw(), draw());
        let mut parts = vec![pick(&chosen)];
        if blended > 0 {
            let steps: Vec<f64> = from.iter().map(|_| STEP * random.sample::<f64, _>(StandardNormal)).collect();
            parts.push(blend(set.space(), &pick(&from), &pick(&towards), &Tensor::from_slice(&steps)));
        }
        if even > 0 {
            parts.push(set.particles(even, random.random())?);
        }
        // A target outside the set is no particle, but the nearest point of the set shows where the data lie.
        let (particles, places) = distinct(&set.project(&Tensor::cat(&parts, 0))?)?;
        let sources = chosen.iter().chain(&from).map(|&row| Some(row)).chain(std::iter::repeat(None));
        let mut targets: Vec<Slot> = sources.zip(places).map(|(row, particle)| Slot { particle, row }).collect();
        let generated = targets.split_off(chosen.len());
        Ok(Self { particles, slots: Slots { targets, generated } })
    }

    /// Step 1 of paper 1's Algorithm 1: of `count` points of the set, the nearest few to each anchor, which is first.
    /// The points are generated if the set is bounded, and are otherwise drawn from the `targets`.
    pub fn anchored(set: &Set, targets: &Tensor, count: usize, sizes: &Anchored, random: &mut StdRng) -> Result<Self> {
        let points = if set.is_bounded() { set.particles(count, random.random())? } else { distinct(targets)?.0 };
        let (all, space): (Vec<i64>, _) = ((0..points.size()[0]).collect(), set.space().to_string());
        let needed = sizes.anchors.max(sizes.neighbours);
        ensure!(all.len() >= needed, "`anchors` and `neighbours` need {needed} distinct points, got {}", all.len());
        let points = points.index_select(0, &super::folds::choose(&all, count, random));
        let anchors = points.narrow(0, 0, sizes.anchors as i64);
        let nearest = crate::nearest(&anchors, &points, sizes.neighbours as i64, &space)?.1;
        let particles = set.project(&points.index_select(0, &nearest.flatten(0, 1)))?;
        let met = Vec::<i64>::try_from(crate::nearest(targets, &particles, 1, &space)?.1.view(-1))?;
        let slot = |particle| Slot { particle, row: None };
        let generated = (0..particles.size()[0]).map(slot).collect();
        Ok(Self { particles, slots: Slots { targets: met.into_iter().map(slot).collect(), generated } })
    }
}

/// Moves each of `from` a share `steps` of the way to `towards`, or away from it. This blurs the targets by a
/// kernel of their own shape, and reaches a little beyond them.
fn blend(space: &Space, from: &Tensor, towards: &Tensor, steps: &Tensor) -> Tensor {
    let start = from.flatten(1, -1);
    let [x, y] = [from, towards].map(|points| space.read(&points.flatten(1, -1)).0);
    let moved = space.write(&space.advance(&x, &(space.log(&x, &y) * steps.unsqueeze(1))));
    let mut usable = space.violation(&moved).le(1e-12);
    for (_, range) in space.parts().filter(|(factor, _)| factor.manifold == Manifold::Euclidean) {
        // A quantity that never was negative, such as a speed, should not become so.
        let [before, after] = [&start, &moved].map(|all| all.narrow(1, range.start as i64, range.len() as i64).ge(0.0));
        usable = usable.logical_and(&after.logical_or(&before.all_dim(0, true).logical_not()).all_dim(1, false));
    }
    moved.where_self(&usable.unsqueeze(1), &start).reshape_as(from)
}

/// The distinct `points` in sorted order, and where each of `points` is among them.
fn distinct(points: &Tensor) -> Result<(Tensor, Vec<i64>)> {
    let rows = Vec::<Vec<f64>>::try_from(points.flatten(1, -1))?;
    let mut order: Vec<usize> = (0..rows.len()).collect();
    order.sort_by(|&a, &b| rows[a].partial_cmp(&rows[b]).expect("points of a set are finite"));
    let (mut firsts, mut places) = (Vec::new(), vec![0; rows.len()]);
    for equal in order.chunk_by(|&a, &b| rows[a] == rows[b]) {
        equal.iter().for_each(|&index| places[index] = firsts.len() as i64);
        firsts.push(equal[0] as i64);
    }
    Ok((points.index_select(0, &Tensor::from_slice(&firsts)), places))
}
