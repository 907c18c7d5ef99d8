//! Chooses a policy's particles. Optimal decisions often lie on the boundary, which even points miss.

use std::collections::BTreeMap;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::{Device, Kind, Tensor};

use super::Problem;
use super::train::draw;
use crate::kernel::random::normal;
use crate::set::Set;
use crate::space::formula::total;

/// Directions tried for each corner that is wanted.
const TRIES: usize = 16;
/// A gradient is tested on this many paths of this many strides, and may miss this share of the change in cost.
const PATHS: i64 = 512;
const STRIDES: i64 = 64;
const UNEXPLAINED: f64 = 0.05;

/// At most `count` particles in float64, and whether decisions are to mix them.
pub fn choose(set: &Set, problem: &Problem, x: &Tensor, count: usize, random: &mut StdRng) -> Result<(Tensor, bool)> {
    let even = set.particles(count, random.random())?;
    let has_boundary = set.size().is_none() && (!set.is_whole() || set.space().is_flat());
    let size = even.std_dim(0, false, false).norm().double_value(&[]);
    let Some(slopes) = set.is_convex().then(|| true_slopes(set, problem, x, &even, random)).transpose()?.flatten()
    else {
        let edge = if has_boundary { count / 4 } else { 0 };
        if edge == 0 {
            return Ok((even, false));
        }
        let moved = &even + normal(&even.size(), random) * (0.2 * size);
        let outside = moved.index_select(0, &set.contains(&moved)?.logical_not().nonzero().squeeze_dim(1));
        let boundary = set.project(&outside.slice(0, 0, edge as i64, 1))?;
        return Ok((Tensor::cat(&[set.particles(count - edge, random.random())?, boundary], 0), false));
    };
    // A mixture reaches all that lies between its particles, so the corners do most of the work.
    let inner = if problem.is_hard() {
        count / 2
    } else if has_boundary {
        count / 32
    } else {
        count / 4
    }
    .max(1);
    let inside = set.particles(inner, random.random())?;
    if !has_boundary {
        return Ok((inside, true));
    }
    // Most corners are sought down the cost's slope, and some in any direction.
    let slopes = slopes.slice_scatter(&normal(&even.size(), random).repeat([2, 1]), 0, 0, 2 * even.size()[0], 1);
    let lengths = slopes.norm_scalaropt_dim(2, 1, true).clamp_min(1e-300);
    let corners = set.project(&(even.repeat([TRIES as i64, 1]) - slopes / lengths * (1e7 * size)))?;
    let corners = commonest(&corners, 1e-5 * size, count - inner)?;
    // A little room keeps a mixture inside, despite the rounding of its sum.
    Ok((Tensor::cat(&[corners.lerp(&even.mean_dim(0, true, None), 1e-5), inside], 0), true))
}

/// The costs `[rows, count]` of `y` for a random input in each row, and their gradients, if they have any.
fn slopes(problem: &Problem, x: &Tensor, y: &Tensor, random: &mut StdRng) -> Result<Option<[Tensor; 2]>> {
    let y = y.to_kind(x.kind()).to_device(x.device()).detach().set_requires_grad(true);
    let costs = problem.costs(&x.index_select(0, &draw(x.size()[0], &y.size()[..1], random, x.device())), &y)?;
    if !costs.requires_grad() {
        return Ok(None);
    }
    // A cost may have a gradient for weights of its own and none for the points.
    let slopes = Tensor::f_run_backward(&[costs.sum(None)], &[&y], false, false)?.remove(0);
    let plain = |it: Tensor| it.detach().to_device(Device::Cpu).to_kind(Kind::Double).nan_to_num(0.0, 0.0, 0.0);
    Ok(slopes.defined().then(|| [costs, slopes].map(plain)))
}

/// The cost's gradient at each of the points `even`, for [`TRIES`] inputs each, if it adds up to the cost's changes
/// along paths between them. That of a cost with jumps does not, and following it would ignore them.
fn true_slopes(set: &Set, problem: &Problem, x: &Tensor, even: &Tensor, random: &mut StdRng) -> Result<Option<Tensor>> {
    let [from, to] = [(); 2].map(|()| even.index_select(0, &draw(even.size()[0], &[PATHS], random, Device::Cpu)));
    let shares = Tensor::linspace(0.0, 1.0, STRIDES + 1, (Kind::Double, Device::Cpu)).unsqueeze(1);
    let paths = set.project(&from.unsqueeze(1).lerp_tensor(&to.unsqueeze(1), &shares))?;
    let Some([costs, along]) = slopes(problem, x, &paths, random)? else { return Ok(None) };
    let ends = |all: &Tensor| [0, 1].map(|start| all.narrow(1, start, STRIDES));
    let ([y0, y1], [c0, c1], [g0, g1]) = (ends(&paths), ends(&costs), ends(&along));
    let (changes, explained) = (c1 - c0, total(&((g0 + g1) / 2.0 * (y1 - y0))));
    let size = |changes: Tensor| total(&changes).abs().sum(None).double_value(&[]);
    if size(&changes - explained) >= UNEXPLAINED * size(changes) {
        return Ok(None);
    }
    let everywhere = slopes(problem, x, &even.repeat([TRIES as i64, 1]).unsqueeze(1), random)?;
    Ok(everywhere.map(|[_, slopes]| slopes.squeeze_dim(1)))
}

/// The `count` commonest of `points`, taking those within about `tolerance` as one.
fn commonest(points: &Tensor, tolerance: f64, count: usize) -> Result<Tensor> {
    let mut tally = BTreeMap::new();
    let cells =
        Vec::<Vec<i64>>::try_from(((points - points.get(0)) / tolerance.max(1e-300)).round().to_kind(Kind::Int64))?;
    for (index, cell) in cells.into_iter().enumerate() {
        tally.entry(cell).or_insert((0, index as i64)).0 -= 1;
    }
    let mut ranked: Vec<(i64, i64)> = tally.into_values().collect();
    ranked.sort_unstable();
    Ok(points.index_select(0, &Tensor::from_slice(&ranked.iter().take(count).map(|pair| pair.1).collect::<Vec<_>>())))
}
