//! Exact transport by the network simplex method, on a few arcs for each point.
//!
//! A coarser copy of the problem suggests duals, and so which arcs to start with. After each solution
//! one pass over all pairs adds those that would lower the cost. When there are none, it is optimal.

use std::hint::select_unpredictable;

use super::costs::{Arc, Costs, pick};
use super::tree::Tree;
use crate::space::cloud::Cloud;

/// Arcs for each point at the start, and the most that a pass adds.
const ARCS: usize = 10;
/// Arcs kept for each point when there are over twice as many.
const KEPT: usize = 12;
/// Each run of this many arcs puts forward its best for a pivot.
const RUN: usize = 48;
/// Samples up to this size are not made coarser.
const SMALL: usize = 64;

/// An optimal plan, with flows in the units of the masses, and duals that prove it.
pub struct Solution {
    pub plan: Vec<(Arc, i64)>,
    pub duals: [Vec<f64>; 2],
}

impl Solution {
    /// The plan's cost, in the units of the masses.
    fn cost(&self) -> f64 {
        self.plan.iter().map(|(arc, flow)| arc.cost * *flow as f64).sum()
    }
}

/// `masses` are positive and have equal sums.
pub fn solve(costs: &Costs, clouds: [&Cloud<f64>; 2], masses: [&[i64]; 2]) -> Solution {
    let first = refine(costs, clouds, masses, &coarse_duals(costs, clouds, masses), None, true);
    // Between far clusters, duals can be so large that their rounding hides the costs within each.
    // From duals of 0 and a low toll, they grow only as large as they must.
    let pairs = first.duals.iter().flatten().zip(masses.into_iter().flatten());
    let (cost, size) = (first.cost(), pairs.map(|(dual, &mass)| dual.abs() * mass as f64).sum::<f64>());
    if cost == 0.0 || size < 1e6 * cost {
        return first;
    }
    let toll = cost / masses[0].iter().sum::<i64>() as f64;
    let second = refine(costs, clouds, masses, &vec![0.0; clouds[1].count], Some(toll), true);
    if second.cost() < cost { second } else { first }
}

/// Solves from a guess at the duals of the `sinks`. Unless `exact`, it stops when few arcs would lower the cost.
fn refine(
    costs: &Costs,
    clouds: [&Cloud<f64>; 2],
    masses: [&[i64]; 2],
    sinks: &[f64],
    toll: Option<f64>,
    exact: bool,
) -> Solution {
    let [x, y] = clouds;
    let (sources, mut arcs) = costs.transform(x, y, sinks, ARCS);
    let (sinks, back) = costs.transform(y, x, &sources, ARCS);
    arcs.extend(back.into_iter().map(Arc::reversed));
    // A toll on the way through the root keeps the duals near the guess while arcs are missing.
    let (guess, mut tree) = ([sources, sinks], Tree::new(masses));
    let usual = arcs.iter().map(|arc| arc.reduced(&guess)).sum::<f64>() / arcs.len() as f64;
    let mut toll = toll.unwrap_or((8.0 * usual).max(1e-9));
    for side in [0, 1].into_iter().cycle() {
        arcs.sort_by_key(|arc| u64::from(arc.ends[0]) << 32 | u64::from(arc.ends[1]));
        arcs.dedup_by_key(|arc| arc.ends);
        tree.anchor(&guess, toll);
        let duals = optimise(&mut tree, &arcs);
        let found = costs.cheapest([clouds[side], clouds[1 - side]], [&duals[side], &duals[1 - side]], ARCS);
        let found: Vec<_> = found.into_iter().map(|arc| if side == 0 { arc } else { arc.reversed() }).collect();
        if tree.uses_root() {
            toll *= 4.0;
        } else if !exact && found.len() < x.count / 2 || !found.iter().any(|&arc| tree.pivot(arc)) {
            break;
        }
        if arcs.len() > 2 * KEPT * (x.count + y.count) {
            let kept = KEPT * (x.count + y.count);
            arcs.select_nth_unstable_by(kept, |a, b| a.reduced(&duals).total_cmp(&b.reduced(&duals)));
            arcs.truncate(kept);
        }
        arcs.extend(found);
    }
    Solution { plan: tree.plan().collect(), duals: tree.duals() }
}

/// Pivots until none of `arcs` lowers the cost. Returns the duals, less what rounding may have added.
fn optimise(tree: &mut Tree, arcs: &[Arc]) -> [Vec<f64>; 2] {
    loop {
        let mut duals = tree.duals();
        duals.iter_mut().flatten().for_each(|dual| *dual -= 1e-13 * dual.abs());
        let best = |run: &[Arc]| {
            // Which arc is best so far cannot be predicted, so this has no branch.
            let better = |(least, best): (f64, usize), (i, arc): (usize, &Arc)| {
                let reduced = arc.reduced(&duals);
                (if reduced < least { reduced } else { least }, select_unpredictable(reduced < least, i, best))
            };
            let (least, best) = run.iter().enumerate().fold((0.0, 0), better);
            (least, run[best])
        };
        let mut candidates: Vec<_> = arcs.chunks(RUN).map(best).filter(|(reduced, _)| *reduced < 0.0).collect();
        candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        if candidates.into_iter().filter(|&(_, arc)| tree.pivot(arc)).count() == 0 {
            return duals;
        }
    }
}

/// Duals for the second cloud, from the problem with a quarter of the points.
fn coarse_duals(costs: &Costs, clouds: [&Cloud<f64>; 2], masses: [&[i64]; 2]) -> Vec<f64> {
    if clouds.iter().all(|cloud| cloud.count <= SMALL) {
        return vec![0.0; clouds[1].count];
    }
    let [(x, a), (y, b)] = [0, 1].map(|side| coarsen(costs, clouds[side], masses[side]));
    let (coarse, masses) = ([&x, &y], [&a[..], &b[..]]);
    let solution = refine(costs, coarse, masses, &coarse_duals(costs, coarse, masses), None, false);
    costs.transform(clouds[1], &x, &solution.duals[0], 1).0
}

/// Moves each point's mass to the nearest of a quarter of the points.
fn coarsen(costs: &Costs, cloud: &Cloud<f64>, masses: &[i64]) -> (Cloud<f64>, Vec<i64>) {
    // By the golden ratio, which falls into step with no pattern in the rows.
    let chosen: Vec<_> =
        (0..cloud.count).filter(|&i| cloud.count <= SMALL || (i as u32).wrapping_mul(0x9e37_79b9) < 1 << 30).collect();
    let (coarse, mut merged) = (pick(cloud, &chosen), vec![0; chosen.len()]);
    for Arc { ends: [i, j], .. } in costs.transform(cloud, &coarse, &vec![0.0; chosen.len()], 1).1 {
        merged[j as usize] += masses[i as usize];
    }
    let used: Vec<_> = (0..chosen.len()).filter(|&j| merged[j] > 0).collect();
    (pick(&coarse, &used), used.iter().map(|&j| merged[j]).collect())
}
