use super::descent::{Descent, Newton};
use super::local::{Local, Problem, norm};
use super::restart::{in_doubt, search};
use super::sorted::Sorted;
use super::{Centre, flat_mean};
use crate::kernel::sums::argmax;
use crate::ops::measure::prelude::*;
use crate::space::Manifold;
use crate::space::cloud::broadcast;
use crate::space::metric::{Metric, Strided};

/// The mean of a product is the product of its factors' means. A median is one problem.
fn problems<T: Real>(centre: Centre, measure: &Measure) -> Vec<Metric<T>> {
    let metric = Metric::new(&measure.space);
    if centre == Centre::Mean { metric.split() } else { vec![metric] }
}

/// One thread's memory.
struct Solver<T> {
    descent: Descent<T>,
    /// For each coordinate, the particles in its order. Shared particles are sorted once.
    orders: Vec<Option<Sorted>>,
}

impl<T: Real> Solver<T> {
    /// Solves the cases that have an exact answer by sorting, and returns whether this was one.
    fn exactly(&mut self, problem: Problem<T>) -> bool {
        let (Problem { centre, particles, .. }, mass, here) = (problem, flat(problem.mass), &mut self.descent.here);
        let [part] = &problem.metric.parts[..] else { return false };
        let (manifold, coordinates) = (part.factor.manifold, part.coordinates.clone());
        let (in_plane, circular) = (manifold == Manifold::Sphere, !manifold.is_flat());
        let sorted = match (manifold, coordinates.len(), centre) {
            (Manifold::Angles, _, Centre::Mean) | (Manifold::Angles | Manifold::Euclidean, 1, Centre::Median) => {
                coordinates.clone()
            }
            (Manifold::Sphere, 2, _) => coordinates.start..coordinates.start + 1,
            _ => return false,
        };
        for c in sorted {
            let get = |i: usize, c: usize| particles.get(i, c).wide();
            let position = |i: usize| if in_plane { get(i, c + 1).atan2(get(i, c)) } else { get(i, c) };
            let order = self.orders[c].get_or_insert_with(|| Sorted::new((0..particles.count).map(position), circular));
            if centre == Centre::Median {
                let index = if circular { order.circle_median(mass) } else { order.line_median(mass) };
                particles.broadcast(index, coordinates.clone(), &mut here.x);
                here.held = 1.0;
            } else if in_plane {
                let (sin, cos) = order.circle_mean(mass).sin_cos();
                broadcast([cos, sin], &mut here.x[c..]);
            } else {
                broadcast([order.circle_mean(mass)], &mut here.x[c..]);
            }
        }
        true
    }

    /// Leaves the solution in `descent.here`.
    fn solve(&mut self, problem: Problem<T>) -> Result<()> {
        if self.exactly(problem) {
            return Ok(());
        }
        let (descent, heaviest) = (&mut self.descent, argmax(problem.mass));
        problem.particles.broadcast(heaviest, problem.metric.coordinates(), &mut descent.here.x);
        if problem.centre == Centre::Median && flat(problem.mass)[heaviest].wide() > 0.5 {
            descent.here.held = 1.0;
            return Ok(());
        }
        descent.here.average(problem);
        if problem.centre == Centre::Mean && problem.metric.parts[0].factor.manifold.is_flat() {
            return Ok(());
        }
        descent.run(problem, None)?;
        if in_doubt(problem, &descent.here) { search(problem, descent) } else { Ok(()) }
    }
}

/// A flat or circular mean needs no memory for each particle.
fn local<T: Real>(centre: Centre, measure: &Measure, metric: &Metric<T>) -> Local<T> {
    let plain = |manifold: Manifold| manifold.is_flat() || manifold == Manifold::Angles;
    let direct = centre == Centre::Mean && measure.space.factors.iter().all(|factor| plain(factor.manifold));
    Local::new(centre, metric, if direct { 0 } else { measure.count() }, measure.space.is_flat())
}

pub fn forward<T: Real>(centre: Centre, call: &Call) -> Result<Results> {
    let measure = &Measure::new(call)?;
    if centre == Centre::Mean && measure.space.is_flat() {
        return flat_mean::forward::<T>(call, measure);
    }
    let (walk, width) = (Walk::<T>::new(call, measure, Needs::MASS.whole(0))?, measure.space.width());
    walk.forward([Per::Row(width), Per::Row(width + 1)], T::nan(), None, |_| {
        let (metrics, mut x) = (problems::<T>(centre, measure), walk.point());
        let descent = Descent::new(|| local(centre, measure, &metrics[0]));
        let mut solver = Solver { descent, orders: (0..width).map(|_| None).collect() };
        move |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
            if !measure.shared {
                solver.orders.fill_with(|| None);
            }
            for metric in &metrics {
                solver.solve(Problem { centre, metric, particles: row.particles, mass: row.mass })?;
                x[metric.coordinates()].copy_from_slice(&solver.descent.here.x[metric.coordinates()]);
            }
            saved.iter_mut().zip(&x).for_each(|(saved, x)| *saved = x[0]);
            saved[width] = T::of(solver.descent.here.held);
            row.metric.write(&mut x);
            out.iter_mut().zip(&x).for_each(|(out, x)| *out = x[0]);
            Ok(())
        }
    })
}

/// Leaves 1 in `out` for the heaviest of the particles nearest to `x`, and 0 for the others.
fn mark_particle<T: Real>(row: &Row<T>, x: &[Block<T>], out: &mut [Block<T>]) {
    row.squared_from(x, out);
    let particles = flat(out).iter().zip(flat(row.mass)).enumerate().filter(|(_, (_, mass))| **mass > T::zero());
    let key = |&(_, (&squared, &mass)): &(usize, (&T, &T))| (squared, -mass);
    let index = particles
        .min_by(|a, b| key(a).partial_cmp(&key(b)).unwrap_or(std::cmp::Ordering::Equal))
        .map_or(0, |found| found.0);
    out.fill(Block::ZERO);
    flat_mut(out)[index] = T::one();
}

/// At the solution `Σ mass · log` (each term over its distance, for the median) is 0. By the implicit
/// function theorem, the gradients are those of `⟨v, that sum⟩`, where `Hessian · v` is the upstream gradient.
pub fn backward<T: Real>(centre: Centre, call: &Call, back: &mut Backward) -> Result<()> {
    let measure = &Measure::new(call)?;
    if centre == Centre::Mean && measure.space.is_flat() {
        return flat_mean::backward::<T>(call, measure, back);
    }
    let (walk, width) = (Walk::<T>::new(call, measure, Needs::MASS.whole(0))?, measure.space.width());
    let (saved, upstream) = (&Dense::<T>::new(&back.saved)[..], &Dense::<T>::new(&back.upstream)[..]);
    let wants_particles = back.wants("particles");
    walk.backward(back, None, |bundle| {
        let (metrics, mut newton, mut tangent) = (problems::<T>(centre, measure), Newton::new(width), walk.point());
        let (mut at, mut v, mut right) = (
            Local::new(centre, &metrics[0], measure.count(), measure.space.is_flat()),
            vec![0.0; width],
            vec![0.0; width],
        );
        let zeros = vec![Block::ZERO; if wants_particles { bundle.groups() } else { 0 }];
        move |row: &Row<T>, slopes: &mut Slopes<T>| {
            let saved = &saved[row.rows.start * (width + 1)..][..width + 1];
            broadcast(saved.iter().map(|x| x.wide()), &mut at.x);
            broadcast(upstream[row.rows.start * width..][..width].iter().map(|x| x.wide()), &mut tangent);
            row.metric.write_back(&at.x, &mut tangent);
            let pull =
                |x: &[Block<T>], b: &[Block<T>], a: &[Block<T>], v: &[Block<T>], out: &mut Option<&mut [Block<T>]>| {
                    out.iter_mut()
                        .for_each(|out| row.metric.pull([Strided(x, 0), row.particles.all()], b, Some((a, v)), out));
                };
            if saved[width] > T::zero() {
                slopes.mass.fill(Block::ZERO);
                if slopes.particles.is_some() {
                    mark_particle(row, &at.x, slopes.spare);
                    pull(&at.x, &zeros, slopes.spare, &tangent, &mut slopes.particles);
                }
                return Ok(());
            }
            for metric in &metrics {
                let problem = Problem { centre, metric, particles: row.particles, mass: row.mass };
                right.fill(0.0);
                metric.coordinates().for_each(|c| right[c] = tangent[c][0].wide());
                problem.rescale(&mut right, -1);
                at.evaluate(problem, None);
                newton.solve(problem, &at, Some(&right), 4.0 * T::EPS * norm(&right), f64::INFINITY);
                problem.rescale(&mut newton.step, 1);
                v[metric.coordinates()].copy_from_slice(&newton.step[metric.coordinates()]);
            }
            broadcast(v.iter().copied(), &mut tangent);
            let (logs, origin) =
                at.logs(Problem { centre, metric: row.metric, particles: row.particles, mass: row.mass });
            logs.project(origin, &tangent, 0..width, slopes.mass);
            if centre == Centre::Mean {
                pull(&at.x, &zeros, row.mass, &tangent, &mut slopes.particles);
                return Ok(());
            }
            simd!(T, |z| for (i, (slope, b)) in slopes.mass.iter_mut().zip(&mut *slopes.spare).enumerate() {
                let inverse = z.load(&at.inverses[i]);
                (z.load(slope) * inverse).store(slope);
                (-z.load(slope) * inverse * z.load(&at.pulls[i])).store(b);
            });
            pull(&at.x, slopes.spare, &at.pulls, &tangent, &mut slopes.particles);
            Ok(())
        }
    })
}
