//! The cost near one point: its value, slope and curvature.
//!
//! Tangent vectors here are plain `f64` arrays, scaled so that their 2-norm is their length.

use super::Centre;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat, simd};
use crate::kernel::sums::{dot, total};
use crate::space::Manifold;
use crate::space::cloud::{Cloud, broadcast, sum_lanes};
use crate::space::metric::{Metric, Strided};
use crate::space::moments::HELD;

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
    /// `mass / d³` over `stiffness`, which keeps it in range; and for narrow points `Σ mass / d³ · log logᵀ`.
    bends: Vec<Block<T>>,
    gram: Option<[[f64; HELD]; HELD]>,
    /// The sum of the pulls.
    stiffness: f64,
    curvature: Vec<Block<T>>,
    spare: Vec<Block<T>>,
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
            inverses: for_median.clone(),
            bends: for_median.clone(),
            gram: None,
            stiffness: 0.0,
            spare: if metric.width > HELD { for_median } else { Vec::new() },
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
        let (own, pulls) = (metric.coordinates(), if centre == Centre::Mean { mass } else { &self.pulls });
        let (logs, origin) = Self::logs(&self.logs, &self.x, problem);
        logs.combine(origin, pulls, own.clone(), &mut self.v);
        sum_lanes(&self.v[own.clone()], &mut self.descent[own]);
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
    fn logs<'a>(
        logs: &'a Option<Cloud<T>>,
        x: &'a [Block<T>],
        problem: Problem<'a, T>,
    ) -> (&'a Cloud<T>, Option<&'a [Block<T>]>) {
        logs.as_ref().map_or((problem.particles, Some(x)), |logs| (logs, None))
    }

    /// Sets `out` to each particle's `⟨v, log⟩`, over all factors.
    pub fn project(&self, problem: Problem<T>, v: &[Block<T>], out: &mut [Block<T>]) {
        let (logs, origin) = Self::logs(&self.logs, &self.x, problem);
        logs.project(origin, v, 0..v.len(), out);
    }

    /// Sets `out` to the Hessian times `v`.
    #[inline(always)]
    pub fn hessian(&mut self, problem: Problem<T>, v: &[f64], out: &mut [f64]) {
        match &self.gram {
            Some(gram) if self.logs.is_none() => {
                for ((out, row), x) in out.iter_mut().zip(gram).zip(v) {
                    *out = self.stiffness * x - inner(row, v);
                }
            }
            _ => self.general_hessian(problem, v, out),
        }
    }

    fn general_hessian(&mut self, problem: Problem<T>, v: &[f64], out: &mut [f64]) {
        let (metric, median) = (problem.metric, problem.centre == Centre::Median);
        let ((logs, origin), own) = (Self::logs(&self.logs, &self.x, problem), metric.coordinates());
        let pulls = if median { (&self.pulls[..], self.stiffness) } else { (problem.mass, 1.0) };
        metric.hessian((logs, &self.curvature), pulls, v, &mut self.v, out);
        if !median {
            return;
        }
        // A distance, unlike half its square, is straight along the way to its particle.
        if let Some(gram) = &self.gram {
            return out.iter_mut().zip(gram).for_each(|(out, row)| *out -= inner(row, v));
        }
        self.sums.copy_from_slice(v);
        problem.rescale(&mut self.sums, 1);
        broadcast(self.sums.iter().copied(), &mut self.v);
        logs.project(origin, &self.v, own.clone(), &mut self.spare);
        simd!(T, |z| for (along, bend) in self.spare.iter_mut().zip(&self.bends) {
            (z.load(along) * z.load(bend)).store(along);
        });
        logs.combine(origin, &self.spare, own.clone(), &mut self.v);
        sum_lanes(&self.v, &mut self.sums);
        problem.rescale(&mut self.sums, 1);
        own.for_each(|c| out[c] -= self.sums[c] * self.stiffness);
    }

    /// Readies [`Local::hessian`] at the point that was last evaluated.
    pub fn bend(&mut self, problem: Problem<T>) {
        if problem.centre == Centre::Mean {
            return;
        }
        simd!(T, |z| {
            let scale = z.splat(1.0 / self.stiffness.max(T::TINY));
            for ((bend, pull), inverse) in self.bends.iter_mut().zip(&self.pulls).zip(&self.inverses) {
                (z.load(pull) * scale * z.load(inverse) * z.load(inverse)).store(bend);
            }
        });
        let ((logs, origin), mut scales) = (Self::logs(&self.logs, &self.x, problem), [1.0; HELD]);
        self.gram = logs.gram(origin, &self.bends).map(|gram| {
            problem.rescale(&mut scales, 1);
            std::array::from_fn(|a| std::array::from_fn(|b| gram[a][b] * scales[a] * scales[b] * self.stiffness))
        });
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
