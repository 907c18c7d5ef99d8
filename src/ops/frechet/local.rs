//! The cost near one point: its value and its slope.
//!
//! Tangent vectors here are plain `f64` arrays, scaled so that their 2-norm is their length.

use super::Centre;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, simd};
use crate::kernel::sums::{dot, total};
use crate::space::Manifold;
use crate::space::cloud::{Cloud, broadcast, sum_lanes};
use crate::space::metric::{Metric, Strided};

/// One measure, seen through all of its space's factors or one of them.
#[derive(Clone, Copy)]
pub struct Problem<'a, T> {
    pub centre: Centre,
    pub metric: &'a Metric<T>,
    pub particles: &'a Cloud<T>,
    pub mass: &'a [Block<T>],
}

impl<T: Real> Problem<'_, T> {
    /// Multiplies each factor's coordinates of `v` by its scale to this `power`.
    pub fn rescale(&self, v: &mut [f64], power: i32) {
        for part in self.metric.parts.iter().filter(|part| part.factor.scale.is_some()) {
            v[part.coordinates.clone()].iter_mut().for_each(|x| *x *= part.factor.scale().powi(power));
        }
    }

    /// The cost, given the squared distances: half their mean, or the mean of their roots.
    pub fn cost(&self, squared: &[Block<T>]) -> f64 {
        match self.centre {
            Centre::Mean => dot(self.mass, squared) / 2.0,
            Centre::Median => {
                simd!(T, |z| total!(z, i in squared.len() => z.load(&self.mass[i]) * z.load(&squared[i]).sqrt()))
            }
        }
    }
}

#[inline(always)]
pub fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn norm(a: &[f64]) -> f64 {
    inner(a, a).sqrt()
}

/// The cost near `x`.
pub struct Local<T> {
    /// The point, in every lane.
    pub x: Vec<Block<T>>,
    pub cost: f64,
    /// Minus the gradient, leaving out the particles at `x`.
    pub descent: Vec<f64>,
    /// For the median, the mass of the particles at `x`.
    pub held: f64,
    /// The typical distance of the particles that decide the solution.
    pub reach: f64,
    /// The shortest step that can change `x`.
    pub resolution: f64,
    /// For each particle: its logarithm and squared distance, and for the median `mass / d` and `1 / d`.
    logs: Option<Cloud<T>>,
    pub squared: Vec<Block<T>>,
    pub pulls: Vec<Block<T>>,
    pub inverses: Vec<Block<T>>,
    /// The sum of the pulls, or of the masses.
    pub stiffness: f64,
    pub curvature: Vec<Block<T>>,
    v: Vec<Block<T>>,
    sums: Vec<f64>,
}

impl<T: Real> Local<T> {
    pub fn new(centre: Centre, metric: &Metric<T>, count: usize, is_flat: bool) -> Self {
        let (point, per_particle) = (vec![Block::ZERO; metric.width], blocks(count));
        let for_median = if centre == Centre::Median { per_particle.clone() } else { Vec::new() };
        Self {
            x: point.clone(),
            cost: 0.0,
            descent: vec![0.0; metric.width],
            held: 0.0,
            reach: 0.0,
            resolution: 0.0,
            logs: (!is_flat).then(|| Cloud::zeros(count, metric.width)),
            curvature: vec![Block::ZERO; per_particle.len() * metric.curvature_width],
            squared: per_particle,
            pulls: for_median.clone(),
            inverses: for_median,
            stiffness: 1.0,
            v: point,
            sums: vec![0.0; metric.width],
        }
    }

    /// Looks around `x`. If it is the particle `on`, that one counts as being at `x` whatever the rounding.
    pub fn evaluate(&mut self, problem: Problem<T>, on: Option<usize>) {
        let Problem { centre, metric, particles, mass } = problem;
        let pairs = [Strided(&self.x, 0), particles.all()];
        match &mut self.logs {
            Some(logs) => metric.log(pairs, logs, &mut self.curvature, &mut self.squared),
            None => metric.squared(pairs, &mut self.squared),
        }
        let sizes = metric.parts.iter().map(|part| {
            let absolute = part.factor.manifold.is_flat() || part.factor.manifold == Manifold::Angles;
            let size = self.x[part.coordinates.clone()].iter().map(|x| x[0].wide().abs()).fold(0.0, f64::max);
            part.factor.scale() * if absolute { size } else { 1.0 }
        });
        self.resolution = T::EPS * sizes.fold(0.0, f64::max);
        if centre == Centre::Mean {
            self.cost = problem.cost(&self.squared);
            self.reach = (2.0 * self.cost).sqrt();
        } else {
            let zero =
                (2.0 * self.resolution).powi(2).max(T::TINY).max(on.map_or(0.0, |on| flat(&self.squared)[on].wide()));
            (self.cost, self.held, self.stiffness) = simd!(T, |z| {
                let (mut held, mut stiffness) = (z, z);
                let cost = total!(z, i in mass.len() => {
                    let (mass, squared) = (z.load(&mass[i]), z.load(&self.squared[i]));
                    let (apart, distance) = (z.splat(zero).lt(squared), squared.sqrt());
                    let inverse = (z.splat(1.0) / distance).only(apart);
                    inverse.store(&mut self.inverses[i]);
                    (mass * inverse).store(&mut self.pulls[i]);
                    (held, stiffness) = (held + mass.only(!apart), mass.fma(inverse, stiffness));
                    mass * distance
                });
                (cost, held.sum(), stiffness.sum())
            });
            self.reach = self.cost.min(1.0 / self.stiffness);
        }
        self.descent.fill(0.0);
        let (own, mut sums) = (metric.coordinates(), std::mem::take(&mut self.v));
        let (logs, origin) = self.logs(problem);
        logs.combine(origin, self.weights(problem), own.clone(), &mut sums);
        sum_lanes(&sums[own.clone()], &mut self.descent[own]);
        self.v = sums;
        problem.rescale(&mut self.descent, 1);
    }

    /// How steeply the cost falls in the best direction; 0 or less at a minimum.
    pub fn slope(&self) -> f64 {
        norm(&self.descent) - self.held
    }

    /// A slope that rounding alone can give.
    pub fn noise(&self, centre: Centre) -> f64 {
        T::EPS * if centre == Centre::Mean { self.reach } else { 1.0 }
    }

    /// The particles' logarithms, as points and an origin. In a flat space that needs no copy of them.
    pub fn logs<'a>(&'a self, problem: Problem<'a, T>) -> (&'a Cloud<T>, Option<&'a [Block<T>]>) {
        self.logs.as_ref().map_or((problem.particles, Some(&self.x)), |logs| (logs, None))
    }

    /// How hard each particle pulls, per unit of its logarithm.
    pub fn weights<'a>(&'a self, problem: Problem<'a, T>) -> &'a [Block<T>] {
        if problem.centre == Centre::Mean { problem.mass } else { &self.pulls }
    }

    /// Moves `x` along `step`.
    pub fn advance(&mut self, problem: Problem<T>, step: &[f64]) {
        self.sums.copy_from_slice(step);
        problem.rescale(&mut self.sums, -1);
        broadcast(self.sums.iter().copied(), &mut self.v);
        problem.metric.advance(&self.v, &mut self.x);
    }

    /// Moves `x` to the straight average of the particles, brought back into the space. In a flat space that is the mean.
    pub fn average(&mut self, problem: Problem<T>) {
        problem.metric.chord(&self.x, problem.particles, problem.mass, &mut self.sums);
        broadcast(self.sums.iter().copied(), &mut self.v);
        problem.metric.follow_chord(&self.v, &mut self.x);
    }
}
