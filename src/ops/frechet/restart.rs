//! The search for the global minimum, in a compact space where there may be several local ones.

use std::f64::consts::PI;

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::Centre;
use super::descent::Descent;
use super::local::{Local, Problem, norm};
use crate::kernel::elementary::sin_cos;
use crate::kernel::simd::{Block, Lanes, Real, flat, simd};
use crate::kernel::sums::total;
use crate::ops::measure::draw::Ladder;
use crate::space::Manifold;
use crate::space::cloud::broadcast;
use crate::space::metric::Strided;

/// Whether a local minimum may not be the global one.
pub fn in_doubt<T: Real>(problem: Problem<T>, at: &Local<T>) -> bool {
    let radii = problem
        .metric
        .parts
        .iter()
        .filter_map(|part| Some(part.factor.manifold.convexity_radius()? * part.factor.scale()));
    let Some(radius) = radii.reduce(f64::min) else { return false };
    let (mass, squared) = (problem.mass, &at.squared);
    simd!(T, |z| match problem.centre {
        // On spheres and rotations d² is convex in cos d. Its tangents bound the cost everywhere from
        // below, and show that a stationary point with E[d cot d] > 0 is the global minimum.
        Centre::Mean => {
            let bound = total!(z, i in mass.len() => {
                let distance = z.load(&squared[i]).sqrt().max(z.splat(1e-6));
                let (sin, cos) = sin_cos(distance);
                z.load(&mass[i]) * distance * cos / sin.max(z.splat(1e-6))
            });
            bound < 1e-3
        }
        // A particle with half the mass is the median, by the triangle inequality. By the same, a better point lies
        // within twice the cost. That far, the distance from a near enough particle stays above its tangent: it is
        // convex, or on a sphere has as much convex part behind it as concave.
        Centre::Median => {
            let is_sphere = matches!(&problem.metric.parts[..], [only] if only.factor.manifold == Manifold::Sphere);
            let radius = radius.max(2.0 * radius - at.cost * if is_sphere { 1.0 } else { 2.0 });
            let outside =
                total!(z, i in mass.len() => z.load(&mass[i]).only(z.splat(radius * radius).lt(z.load(&squared[i]))));
            at.held < 0.5 && outside > 1e-3
        }
    })
}

/// A place to start from.
struct Start<T> {
    x: Vec<Block<T>>,
    particle: Option<usize>,
    cost: f64,
}

/// Particles spread evenly by mass, and as many points spread over the compact factors, cheapest first.
fn starts<T: Real>(problem: Problem<T>, count: usize, at: &mut Local<T>) -> Vec<Start<T>> {
    let mut particles: Vec<usize> = if problem.particles.count <= count {
        (0..problem.particles.count).filter(|&i| flat(problem.mass)[i] > T::zero()).collect()
    } else {
        Ladder::default().draw(problem.mass, (0..count).map(|i| (i as f64 + 0.5) / count as f64)).collect()
    };
    particles.dedup();
    // A fixed seed gives the same answer on each run, also where several tie.
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let start = |particle: Option<usize>| {
        let mut x = at.x.clone();
        if let Some(particle) = particle {
            problem.particles.broadcast(particle, problem.metric.coordinates(), &mut x);
        }
        for part in problem
            .metric
            .parts
            .iter()
            .filter(|part| particle.is_none() && part.factor.manifold.convexity_radius().is_some())
        {
            let out = &mut x[part.coordinates.clone()];
            if part.factor.manifold == Manifold::Angles {
                broadcast(std::iter::repeat_with(|| rng.random_range(-PI..PI)), out);
            } else {
                let direction: Vec<f64> = out.iter().map(|_| rng.sample(StandardNormal)).collect();
                broadcast(direction.iter().map(|x| x / norm(&direction)), out);
            }
        }
        problem.metric.squared([Strided(&x, 0), problem.particles.all()], &mut at.squared);
        Start { x, particle, cost: problem.cost(&at.squared) }
    };
    let mut starts: Vec<_> = particles.into_iter().map(Some).chain(vec![None; count]).map(start).collect();
    starts.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    starts
}

/// For this many particles: the starts of each kind, the descents, and the least distance between their starts.
pub fn effort(particles: usize, scales: impl Iterator<Item = f64>) -> (usize, usize, f64) {
    // Each particle puts a ridge in the cost opposite itself, so few particles make the deepest local minima.
    let descents = (4096 / particles).clamp(2, 32);
    (4 * descents, descents, (2.0 / descents as f64).max(0.1) * scales.fold(f64::INFINITY, f64::min))
}

/// Descends from the cheapest starts that are not close to an earlier one, and leaves the best minimum in `descent`.
pub fn search<T: Real>(problem: Problem<T>, descent: &mut Descent<T>) -> Result<()> {
    let scales = problem.metric.parts.iter().map(|part| part.factor.scale());
    let (count, mut descents, gap) = effort(problem.particles.count, scales);
    let (mut best, mut visited) =
        ((descent.here.cost, descent.here.x.clone(), descent.here.held), vec![descent.here.x.clone()]);
    let starts = starts(problem, count, &mut descent.here);
    // With many particles the cost is nearly smooth, and a start high up its slopes leads nowhere new.
    let hopeless = best.0 + (starts[starts.len() - 1].cost - best.0).max(0.0) * descents as f64 / 8.0;
    for start in starts {
        let near = |x: &Vec<Block<T>>| {
            let mut squared = [Block::ZERO];
            problem.metric.squared([Strided(x, 0), Strided(&start.x, 0)], &mut squared);
            squared[0][0].wide() < gap * gap
        };
        if descents == 0 || start.cost > hopeless || (start.cost >= best.0 && visited.iter().any(near)) {
            continue;
        }
        descents -= 1;
        descent.here.x.copy_from_slice(&start.x);
        descent.run(problem, start.particle)?;
        if descent.here.cost < best.0 * (1.0 - 4.0 * T::EPS) {
            best = (descent.here.cost, descent.here.x.clone(), descent.here.held);
        }
        visited.extend([start.x, descent.here.x.clone()]);
    }
    (descent.here.cost, descent.here.x, descent.here.held) = best;
    Ok(())
}
