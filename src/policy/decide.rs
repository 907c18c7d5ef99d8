//! From a policy's measures to feasible decisions.

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use super::problem::inputs;
use super::{Measures, Policy, Problem};

/// Rows that are decided together.
const ROWS: i64 = 4096;
/// A hard constraint is first tried on at least this many of a row's likeliest particles, and only then on all.
const FIRST_TRIES: i64 = 8;

/// One decision for each input.
pub struct Decisions {
    /// `[rows, *point]`, in the set. A row in which no particle meets a hard constraint is NaN.
    pub points: Tensor,
    /// `[rows]`: whether the decision meets the constraint.
    pub feasible: Tensor,
}

impl Policy {
    /// The decisions for `x [rows, features]`, by one forward pass. With `refine`, that many of the likeliest
    /// particles are also scored by their cost, and the best is taken; without it, the cost is not called.
    pub fn decide(&self, problem: &Problem, x: &Tensor, refine: usize) -> Result<Decisions> {
        problem.check()?;
        let kept = problem.constraint.is_some() || !self.about.constrained;
        ensure!(kept, "the policy was fitted with a `constraint`, so it needs one to decide");
        let x = inputs(x, Some(self.scaling.size()[1]))?;
        let (own, refine) = (self.to_device(x.device()), refine.min(self.keys.size()[0] as usize) as i64);
        let decide = |x: &Tensor| own.decide_rows(problem, x, refine).map(|rows| (rows.points, rows.feasible));
        let pieces = tch::no_grad(|| x.split(ROWS, 0).iter().map(decide).collect::<Result<Vec<_>>>())?;
        let (points, feasible): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
        Ok(Decisions { points: Tensor::cat(&points, 0), feasible: Tensor::cat(&feasible, 0) })
    }

    fn decide_rows(&self, problem: &Problem, x: &Tensor, refine: i64) -> Result<Decisions> {
        if self.about.mixes && problem.is_hard() && x.size()[0] > 0 {
            return self.decide_masked(problem, x, refine);
        }
        let measures = self.measures(x);
        let Measures { query, keys, bias, particles, space } = &measures;
        let tries = refine.max(if problem.is_hard() { FIRST_TRIES } else { 1 }).min(keys.size()[0]);
        let mut candidates = Vec::new();
        if self.about.mixes {
            candidates
                .push(crate::fused_frechet_mean(query, keys, Some(bias), particles, None, space, "dot")?.unsqueeze(1));
        }
        if !self.about.mixes || refine > 0 {
            candidates.push(crate::fused_topk(query, keys, Some(bias), particles, tries, None, space, "dot")?.0);
        }
        let Decisions { mut points, mut feasible } = best(problem, x, &Tensor::cat(&candidates, 1), refine > 0)?;
        let failed = feasible.logical_not().nonzero().squeeze_dim(1);
        if problem.is_hard() && failed.numel() > 0 {
            let again = self.decide_masked(problem, &x.index_select(0, &failed), refine)?;
            (points, feasible) =
                (points.index_copy(0, &failed, &again.points), feasible.index_copy(0, &failed, &again.feasible));
        }
        Ok(Decisions { points, feasible })
    }

    /// Tries a hard constraint on every particle.
    fn decide_masked(&self, problem: &Problem, x: &Tensor, refine: i64) -> Result<Decisions> {
        let measures = self.measures(x);
        let Measures { particles, space, .. } = &measures;
        let logits = problem.mask(x, &measures.logits(), particles)?;
        // A row with no particle left offers some all the same, and `best` finds them infeasible.
        let logits = logits.masked_fill(&logits.amax(1, true).isneginf(), 0.0);
        let mut candidates = crate::topk(&logits, particles, refine.max(1), None, space)?.0;
        if self.about.mixes {
            // The mean is feasible if the constraint is convex, but that is not taken on trust.
            candidates =
                Tensor::cat(&[crate::frechet_mean(&logits, particles, None, space)?.unsqueeze(1), candidates], 1);
        }
        best(problem, x, &candidates, refine > 0)
    }
}

/// Of each row's `candidates` that meet a hard constraint, the first, or with `by_cost` the cheapest.
fn best(problem: &Problem, x: &Tensor, candidates: &Tensor, by_cost: bool) -> Result<Decisions> {
    if x.size()[0] == 0 || (!by_cost && problem.constraint.is_none()) {
        let feasible = Tensor::ones(&x.size()[..1], (Kind::Bool, x.device()));
        return Ok(Decisions { points: candidates.select(1, 0), feasible });
    }
    let excess = problem.excess(x, candidates)?;
    let mut costs =
        if by_cost { problem.costs_with(x, candidates, || Ok(excess.alias()))? } else { excess.zeros_like() };
    if problem.is_hard() {
        costs = costs.masked_fill(&excess.gt(0.0), f64::INFINITY);
    }
    let chosen = [Some(Tensor::arange(x.size()[0], (Kind::Int64, x.device()))), Some(costs.argmin(1, false))];
    let (mut points, feasible) = (candidates.index(&chosen), excess.index(&chosen).le(0.0));
    if problem.is_hard() {
        points = points.index_fill(0, &feasible.logical_not().nonzero().squeeze_dim(1), f64::NAN);
    }
    Ok(Decisions { points, feasible })
}
