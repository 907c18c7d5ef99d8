//! The optimal plan and its gradients, in float64 whatever the arguments' type.

use anyhow::{Result, ensure};
use tch::Tensor;

use super::costs::{Costs, pick};
use super::{simplex, sorted};
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::simd::{blocks, flat_mut};
use crate::ops::call::Call;
use crate::ops::operator::Backward;
use crate::ops::samples::{Masses, SIDES, cloud, space};
use crate::space::cloud::Cloud;
use crate::space::reader::{Reader, View};

/// The distance, and a row for each point of `x` and then `y`: the two ends and the mass of an arc of the
/// plan, and the point's dual. There is one arc fewer than points, and the last row starts with the costs' unit.
pub fn solve(call: &Call) -> Result<(f64, Tensor)> {
    let space = space(call, call.word("space"))?;
    let clouds = [cloud::<f64>(call, "x", &space)?, cloud(call, "y", &space)?];
    let (n, m) = (clouds[0].count, clouds[1].count);
    // Whole units of mass keep flows exact, and with this total so are equal masses.
    let total =
        (1i64 << 50).checked_div((n * m) as i64).filter(|&each| each > 0).map_or(1 << 50, |each| each * (n * m) as i64);
    let units =
        [units(&Masses::new(call, SIDES[0])?.shares, total), units(&Masses::new(call, SIDES[1])?.shares, total)];
    let used = units.each_ref().map(|units| (0..units.len()).filter(|&i| units[i] > 0).collect::<Vec<_>>());
    let own = [0, 1].map(|side| pick(&clouds[side], &used[side]));
    let [a, b] = [0, 1].map(|side| used[side].iter().map(|&i| units[side][i]).collect::<Vec<_>>());
    let costs = Costs::new(&space, call.number("p"), &own);
    ensure!(costs.unit.powi(2).is_normal(), "expected distances from 1e-150 to 1e150; rescale the points");
    let solution = sorted::solve(&costs, own.each_ref(), [&a, &b]);
    let solution = solution.unwrap_or_else(|| simplex::solve(&costs, own.each_ref(), [&a, &b]));

    let (mut rows, mut cost) = (vec![[0.0; 4]; n + m], 0.0);
    for (row, (arc, flow)) in rows.iter_mut().zip(&solution.plan) {
        let [i, j] = [0, 1].map(|side| used[side][arc.ends[side] as usize] as f64);
        *row = [i, j, *flow as f64 / total as f64, 0.0];
        cost += row[2] * arc.cost;
    }
    for (side, rows) in <[_; 2]>::from(rows.split_at_mut(n)).into_iter().enumerate() {
        // Only the gradient for a mass of 0 needs that point's dual.
        let duals = match used[side].len() < rows.len() {
            true if call.keep => &costs.transform(&clouds[side], &own[1 - side], &solution.duals[1 - side], 1).0,
            true => continue,
            false => &solution.duals[side],
        };
        rows.iter_mut().zip(duals).for_each(|(row, dual)| row[3] = *dual);
    }
    rows[n + m - 1][0] = costs.unit;
    Ok((costs.unit * cost.powf(costs.p.recip()), Tensor::from_slice(rows.as_flattened()).view([-1, 4])))
}

/// By the envelope theorem the plan stays fixed as points move, and the duals are the prices of mass.
pub fn backward(call: &Call, back: &mut Backward) -> Result<()> {
    let (space, p, saved) = (space(call, call.word("space"))?, call.number("p"), Dense::<f64>::new(&back.saved));
    let (reader, rows) = (Reader::<f64>::new(&space, View::Intrinsic), saved.as_chunks::<4>().0);
    let (&[unit, ..], arcs) = rows.split_last().expect("the samples have points");
    let clouds = [cloud::<f64>(call, "x", &space)?, cloud(call, "y", &space)?];
    let indices = [0, 1].map(|side| arcs.iter().map(|arc| arc[side] as usize).collect::<Vec<_>>());
    let (ends, mut factors) = ([0, 1].map(|side| pick(&clouds[side], &indices[side])), blocks(arcs.len()));
    reader.metric().squared([ends[0].all(), ends[1].all()], &mut factors);
    let mut cost = 0.0;
    for (squared, arc) in flat_mut(&mut factors).iter_mut().zip(arcs) {
        let own = if arc[2] > 0.0 { arc[2] * (*squared / unit / unit).powf(p / 2.0) } else { 0.0 };
        (cost, *squared) = (cost + own, if own > 0.0 { p * own / *squared } else { 0.0 });
    }
    let chain = if cost > 0.0 { back.upstream.double_value(&[]) * unit * cost.powf(p.recip() - 1.0) / p } else { 0.0 };
    let duals = rows.split_at(clouds[0].count);
    for (side, ([points, mass], duals)) in SIDES.into_iter().zip([duals.0, duals.1]).enumerate() {
        if back.wants(points) {
            let (mut pulls, mut slope) =
                (Cloud::zeros(arcs.len(), space.width()), Cloud::zeros(duals.len(), space.width()));
            reader.metric().pull([ends[1 - side].all(), ends[side].all()], &factors, None, &mut pulls.blocks);
            for (arc, &index) in indices[side].iter().enumerate() {
                (0..space.width()).for_each(|c| *slope.get_mut(index, c) += chain * pulls.get(arc, c));
            }
            let (given, mut out) = (call.dense(points), Fresh::empty(&[duals.len(), space.width()]));
            reader.read_back(&given, 1, &slope.blocks, out.numbers());
            back.set(points, out.tensor());
        }
        if back.wants(mass) {
            let slopes: Vec<f64> = duals.iter().map(|row| chain * row[3]).collect();
            back.set(mass, Masses::new(call, SIDES[side])?.gradient(&slopes));
        }
    }
    Ok(())
}

/// `shares` of `total`, rounded so that they sum to it.
fn units(shares: &[f64], total: i64) -> Vec<i64> {
    let mut units: Vec<i64> = shares.iter().map(|share| (share * total as f64).round() as i64).collect();
    let missing = total - units.iter().sum::<i64>();
    *units.iter_mut().max().expect("a sample has points") += missing;
    units
}
