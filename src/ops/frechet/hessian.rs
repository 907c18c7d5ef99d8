//! The curvature of the cost at one point.
//!
//! In a space of constant curvature it is a multiple of the identity, less a term `bend · log logᵀ` for each particle.
//! A median has such terms in any space, since a distance is straight along the way to its particle.

use super::Centre;
use super::local::{Local, Problem, inner};
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::total;
use crate::space::cloud::{broadcast, sum_lanes};
use crate::space::moments::HELD;

pub struct Hessian<T> {
    /// The multiple of the identity, unless the geometry has to supply that part.
    identity: Option<f64>,
    /// Divided by the stiffness, which keeps them in range. Empty if there are none.
    bends: Vec<Block<T>>,
    /// For narrow points, the sum of their terms.
    gram: Option<[[f64; HELD]; HELD]>,
    spare: Vec<Block<T>>,
    v: Vec<Block<T>>,
    sums: Vec<f64>,
}

impl<T: Real> Hessian<T> {
    pub fn new(width: usize) -> Self {
        let (v, sums) = (vec![Block::ZERO; width], vec![0.0; width]);
        Self { identity: None, bends: Vec::new(), gram: None, spare: Vec::new(), v, sums }
    }

    /// Takes it at the point that was last evaluated.
    pub fn set(&mut self, problem: Problem<T>, at: &Local<T>) {
        let (metric, weights, median) = (problem.metric, at.weights(problem), problem.centre == Centre::Median);
        let curvature = metric.constant_curvature(&at.curvature);
        (self.identity, self.gram) = (metric.is_level().then_some(at.stiffness), None);
        if !median && curvature.is_none() {
            return self.bends.clear();
        }
        self.bends.resize(weights.len(), Block::ZERO);
        let across = simd!(T, |z| {
            let (bends, unit) = (&mut self.bends[..], z.splat(1.0 / at.stiffness.max(T::TINY)));
            // The geometry's terms, unlike the median's, are of unscaled logarithms.
            let unscale = z.splat(metric.parts[0].factor.scale().powi(-2));
            total!(z, i in weights.len() => {
                let (weight, inverse) = (z.load(&weights[i]), if median { z.load(&at.inverses[i]) } else { z });
                let [across, along] = match curvature {
                    Some(curvature) => [z.load(&curvature.at(i, 2)[0]), z.load(&curvature.at(i, 2)[1])],
                    None => [z; 2],
                };
                (weight * unit * (inverse * inverse - along * unscale)).store(&mut bends[i]);
                weight * across
            })
        });
        self.identity = curvature.map(|_| across).or(self.identity);
        let (logs, origin) = at.logs(problem);
        if let Some(gram) = logs.gram(origin, &self.bends, metric.coordinates()) {
            let mut scales = [1.0; HELD];
            self.sums.fill(1.0);
            problem.rescale(&mut self.sums, 1);
            scales.iter_mut().zip(&self.sums[metric.coordinates()]).for_each(|(out, &scale)| *out = scale);
            let entry = |a: usize, b: usize| gram[a][b] * scales[a] * scales[b] * at.stiffness;
            self.gram = Some(std::array::from_fn(|a| std::array::from_fn(|b| entry(a, b))));
        }
    }

    /// Sets `out` to its product with `v`.
    #[inline(always)]
    pub fn times(&mut self, problem: Problem<T>, at: &Local<T>, v: &[f64], out: &mut [f64]) {
        match (self.identity, &self.gram) {
            (Some(identity), Some(gram)) if v.len() == problem.metric.coordinates().len() => {
                out.iter_mut().zip(gram).zip(v).for_each(|((out, row), x)| *out = identity * x - inner(row, v));
            }
            _ => self.times_in_general(problem, at, v, out),
        }
    }

    fn times_in_general(&mut self, problem: Problem<T>, at: &Local<T>, v: &[f64], out: &mut [f64]) {
        let ((logs, origin), own) = (at.logs(problem), problem.metric.coordinates());
        match self.identity {
            Some(identity) => own.clone().for_each(|c| out[c] = identity * v[c]),
            None => {
                problem.metric.hessian((logs, &at.curvature), (at.weights(problem), at.stiffness), v, &mut self.v, out)
            }
        }
        if let Some(gram) = &self.gram {
            out[own.clone()].iter_mut().zip(gram).for_each(|(out, row)| *out -= inner(row, &v[own.clone()]));
        } else if !self.bends.is_empty() {
            self.sums.copy_from_slice(v);
            problem.rescale(&mut self.sums, 1);
            broadcast(self.sums.iter().copied(), &mut self.v);
            self.spare.resize(self.bends.len(), Block::ZERO);
            logs.project(origin, &self.v, own.clone(), &mut self.spare);
            simd!(T, |z| for (along, bend) in self.spare.iter_mut().zip(&self.bends) {
                (z.load(along) * z.load(bend)).store(along);
            });
            logs.combine(origin, &self.spare, own.clone(), &mut self.v);
            sum_lanes(&self.v, &mut self.sums);
            problem.rescale(&mut self.sums, 1);
            own.for_each(|c| out[c] -= self.sums[c] * at.stiffness);
        }
    }
}
