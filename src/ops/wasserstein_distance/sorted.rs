//! Exact transport on the line and the circle, where optimal plans keep points in order.

use std::f64::consts::TAU;

use super::costs::{Arc, Costs};
use super::simplex::Solution;
use crate::space::Manifold;
use crate::space::cloud::Cloud;

/// A point's position, its mass and its index.
type Atom = (f64, i64, u32);

/// Where on the line or the circle a point of a cloud is.
type Position = fn(&Cloud<f64>, usize) -> f64;

struct Problem<'a> {
    costs: &'a Costs<'a>,
    /// Each sample in order.
    atoms: [Vec<Atom>; 2],
    /// The length of the circle, or 0 for the line.
    period: f64,
    total: i64,
}

/// The solution, if the space has one dimension. `masses` are positive and have equal sums.
pub fn solve(costs: &Costs, clouds: [&Cloud<f64>; 2], masses: [&[i64]; 2]) -> Option<Solution> {
    let (period, position): (f64, Position) = match (costs.space.only()?, clouds[0].width) {
        (Manifold::Euclidean, 1) => (0.0, |cloud, i| cloud.get(i, 0)),
        (Manifold::Angles, 1) => (TAU, |cloud, i| cloud.get(i, 0) - (cloud.get(i, 0) / TAU).round() * TAU),
        (Manifold::Sphere, 2) => (TAU, |cloud, i| cloud.get(i, 1).atan2(cloud.get(i, 0))),
        _ => return None,
    };
    let atoms = [0, 1].map(|side| {
        let atoms = masses[side].iter().enumerate().map(|(i, &mass)| (position(clouds[side], i), mass, i as u32));
        let mut atoms: Vec<Atom> = atoms.collect();
        atoms.sort_by(|a, b| a.0.total_cmp(&b.0));
        atoms
    });
    let problem = Problem { costs, atoms, period, total: masses[0].iter().sum() };
    Some(if period == 0.0 { problem.solution(0).0 } else { problem.best_turn() })
}

impl Problem<'_> {
    /// The cost is convex in the shift between the two orders (Delon, Salomon and Sobolevski 2010).
    fn best_turn(&self) -> Solution {
        let (mut falling, mut rising) = (-self.total - 1, self.total);
        while rising - falling > 1 {
            let middle = falling.midpoint(rising);
            *(if self.staircase(middle, |_, _, _, _| ()) < 0.0 { &mut falling } else { &mut rising }) = middle;
        }
        // Duals miss closing up around the circle by the slope, so mix those on each side of the minimum.
        let ((before, down), (mut best, up)) = (self.solution(falling), self.solution(rising));
        let share = if up > down { up / (up - down) } else { 0.0 };
        let pairs = best.duals.iter_mut().flatten().zip(before.duals.iter().flatten());
        pairs.for_each(|(dual, other)| *dual += share * (other - *dual));
        best
    }

    /// The plan for `shift`, and the slope of its cost.
    fn solution(&self, shift: i64) -> (Solution, f64) {
        let (mut plan, mut duals) = (Vec::new(), self.atoms.each_ref().map(|atoms| vec![f64::NAN; atoms.len()]));
        let mut turns = vec![0; duals[1].len()];
        let slope = self.staircase(shift, |arc, flow, dual, turn| {
            let [i, j] = arc.ends.map(|end| end as usize);
            duals[0][i] = dual;
            if duals[1][j].is_nan() {
                (duals[1][j], turns[j]) = (arc.cost - dual, turn);
            }
            plan.extend((flow > 0).then_some((arc, flow)));
        });
        duals[1].iter_mut().zip(turns).for_each(|(dual, turn)| *dual -= slope * turn as f64);
        (Solution { plan, duals }, slope)
    }

    /// Pairs the mass at `t` in the first order with that at `t + shift` in the second. Visits each arc with
    /// its flow, its source's dual and its sink's turns. Returns the slope of the cost in `shift`.
    fn staircase(&self, shift: i64, mut visit: impl FnMut(Arc, i64, f64, i64)) -> f64 {
        let ([x, y], p) = (&self.atoms, self.costs.p);
        let scale = self.costs.space.factors[0].scale() / self.costs.unit;
        let cost = |i: usize, j: usize, turn: i64| {
            let distance = (y[j].0 - x[i].0 + turn as f64 * self.period).abs() * scale;
            if p == 1.0 { distance } else { distance.powf(p) }
        };
        let (mut turn, mut j, mut demand) = (shift.div_euclid(self.total), 0, y[0].1 - shift.rem_euclid(self.total));
        while demand <= 0 {
            (j, demand) = (j + 1, demand + y[j + 1].1);
        }
        let (mut i, mut supply, mut dual, mut slope, mut current) = (0, x[0].1, 0.0, 0.0, cost(0, j, turn));
        loop {
            let flow = supply.min(demand);
            visit(Arc { ends: [x[i].2, y[j].2], cost: current }, flow, dual, turn);
            (supply, demand) = (supply - flow, demand - flow);
            let before = current;
            if demand == 0 {
                (j, turn) = if j + 1 == y.len() { (0, turn + 1) } else { (j + 1, turn) };
                (demand, current) = (y[j].1, cost(i, j, turn));
                slope += current - before;
            } else if i + 1 < x.len() {
                (i, supply, current) = (i + 1, x[i + 1].1, cost(i + 1, j, turn));
                dual += current - before;
            } else {
                return slope;
            }
        }
    }
}
