//! Newton's method with a trust region, from a start to the nearest minimum.

use anyhow::{Result, bail};

use super::Centre;
use super::hessian::Hessian;
use super::local::{Local, Problem, inner, norm};
use crate::kernel::simd::{Real, flat};
use crate::kernel::sums::argmax;

const MOST_STEPS: usize = 500;

/// Conjugate gradients on the Newton equation.
pub struct Newton<T> {
    hessian: Hessian<T>,
    pub step: Vec<f64>,
    residual: Vec<f64>,
    direction: Vec<f64>,
    product: Vec<f64>,
}

fn add_scaled(factor: f64, v: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(v).for_each(|(out, v)| *out += factor * v);
}

impl<T: Real> Newton<T> {
    pub fn new(width: usize) -> Self {
        let zeros = vec![0.0; width];
        Self {
            hessian: Hessian::new(width),
            step: zeros.clone(),
            residual: zeros.clone(),
            direction: zeros.clone(),
            product: zeros,
        }
    }

    /// Solves `Hessian · step = right` until the residual is below `tolerance`, or the step reaches
    /// `radius` (Steihaug 1983). Returns the fall in cost that it predicts, and whether it stayed inside.
    pub fn solve(
        &mut self,
        problem: Problem<T>,
        at: &Local<T>,
        right: Option<&[f64]>,
        tolerance: f64,
        radius: f64,
    ) -> (f64, bool) {
        self.hessian.set(problem, at);
        // With few particles these short loops are most of the work, so the commonest lengths are unrolled.
        match self.step.len() {
            2 => self.iterate(2, problem, at, right, [tolerance, radius]),
            3 => self.iterate(3, problem, at, right, [tolerance, radius]),
            4 => self.iterate(4, problem, at, right, [tolerance, radius]),
            width => self.iterate(width, problem, at, right, [tolerance, radius]),
        }
    }

    #[inline(always)]
    fn iterate(
        &mut self,
        width: usize,
        problem: Problem<T>,
        at: &Local<T>,
        right: Option<&[f64]>,
        [tolerance, radius]: [f64; 2],
    ) -> (f64, bool) {
        let (step, residual) = (&mut self.step[..width], &mut self.residual[..width]);
        let (direction, product) = (&mut self.direction[..width], &mut self.product[..width]);
        residual.copy_from_slice(right.unwrap_or(&at.descent));
        direction.copy_from_slice(residual);
        step.fill(0.0);
        product.fill(0.0);
        let (mut size, mut fall) = (inner(residual, residual), 0.0);
        // On a particle the cost is a cone, which is smooth only along each ray, so one step is taken.
        let (cone, steps) =
            if at.held > 0.0 { (at.held * size.sqrt(), 1) } else { (0.0, 2 * problem.metric.coordinates().len() + 8) };
        for _ in 0..steps {
            if size <= tolerance * tolerance {
                break;
            }
            self.hessian.times(problem, at, direction, product);
            let (bend, slope, length) = (inner(direction, product), size - cone, inner(direction, direction));
            let (along, room) = (inner(step, direction), radius * radius - inner(step, step));
            let full = slope / bend;
            let inside = bend > 0.0 && full * (2.0 * along + full * length) < room;
            let distance = if inside { full } else { ((along * along + length * room).sqrt() - along) / length };
            if !distance.is_finite() {
                break; // The cost is level this way, so the solution is not unique and has no derivative.
            }
            add_scaled(distance, direction, step);
            fall += distance * (slope - distance * bend / 2.0);
            if !inside {
                return (fall, false);
            }
            add_scaled(-distance, product, residual);
            let next = inner(residual, residual);
            direction.iter_mut().zip(&*residual).for_each(|(d, r)| *d = r + next / size * *d);
            size = next;
        }
        (fall, true)
    }
}

/// A descent's memory. It starts from `here.x` and ends there.
pub struct Descent<T> {
    pub here: Box<Local<T>>,
    trial: Box<Local<T>>,
    newton: Newton<T>,
    /// The particles that have been tried as the median.
    tried: Vec<usize>,
}

impl<T: Real> Descent<T> {
    pub fn new(local: impl Fn() -> Local<T>) -> Self {
        let (here, trial) = (Box::new(local()), Box::new(local()));
        Self { newton: Newton::new(here.x.len()), here, trial, tried: Vec::new() }
    }

    /// Steps never land on a corner of the cost, so a median tries any particle within two steps.
    fn jump(&mut self, problem: Problem<T>, length: f64) -> bool {
        let nearest = argmax(&self.here.pulls);
        let distance = flat(&self.here.squared)[nearest].wide().sqrt();
        if distance > 2.0 * length.max(8.0 * self.here.resolution) || self.tried.contains(&nearest) {
            return false;
        }
        self.tried.push(nearest);
        problem.particles.broadcast(nearest, problem.metric.coordinates(), &mut self.trial.x);
        self.trial.evaluate(problem, Some(nearest));
        let slack = if self.trial.slope() <= 0.0 { 16.0 * T::EPS } else { 0.0 };
        self.trial.cost <= self.here.cost * (1.0 + slack)
    }

    /// How much lower the trial's cost is. Near the end, rounding swamps the difference of two costs
    /// long before it swamps their slopes.
    fn gain(&self, predicted: f64, length: f64) -> f64 {
        let (here, trial, step) = (&self.here, &self.trial, &self.newton.step);
        let (gain, doubt) = (here.cost - trial.cost, T::EPS.sqrt() * here.cost);
        if predicted > doubt || gain.abs() > doubt {
            return gain;
        }
        (inner(&here.descent, step) + inner(&trial.descent, step) + (trial.held - here.held) * length) / 2.0
    }

    /// Descends until rounding hides any further gain. `on` is the particle that the start is, if any.
    pub fn run(&mut self, problem: Problem<T>, on: Option<usize>) -> Result<()> {
        let median = problem.centre == Centre::Median;
        self.tried.clear();
        self.here.evaluate(problem, on);
        let compact = problem.metric.parts.iter().all(|part| part.factor.manifold.convexity_radius().is_some());
        let mut radius = if median { self.here.cost } else { self.here.reach } * if compact { 0.5 } else { 2.0 };
        let (mut least_slope, mut last_length, mut stalls) = (f64::INFINITY, f64::INFINITY, 0);
        for _ in 0..MOST_STEPS {
            let (slope, noise) = (self.here.slope(), self.here.noise(problem.centre));
            if !self.here.cost.is_finite() || slope.is_nan() {
                bail!("the distances between `particles` overflow; rescale them or use float64");
            }
            if slope <= noise {
                return Ok(());
            }
            let (predicted, inside) =
                self.newton.solve(problem, &self.here, None, noise.max(slope * slope.min(0.1)), radius);
            let (length, floor) = (norm(&self.newton.step), self.here.resolution + T::EPS * self.here.reach);
            if median && self.jump(problem, length) {
                std::mem::swap(&mut self.here, &mut self.trial);
                (least_slope, stalls) = (f64::INFINITY, 0);
                continue;
            }
            let stalled = inside
                && predicted <= T::EPS * self.here.cost
                && slope > 0.7 * least_slope
                && length < 1.5 * last_length;
            stalls += usize::from(stalled);
            // The error after a Newton step is about the square of the step, so the last needs no check.
            let last =
                !median && inside && length * length <= floor * (2.0 * predicted / (length * length)).min(1.0) / 4.0;
            if last || length <= floor || stalls == 3 {
                if last {
                    self.here.advance(problem, &self.newton.step);
                    self.here.cost -= predicted;
                }
                return Ok(());
            }
            self.trial.x.copy_from_slice(&self.here.x);
            self.trial.advance(problem, &self.newton.step);
            self.trial.evaluate(problem, None);
            let quality = self.gain(predicted, length) / predicted;
            radius = if quality > 0.75 {
                radius.max(2.0 * length)
            } else if quality > 0.25 {
                radius
            } else {
                length / 4.0
            };
            if quality > 0.1 {
                std::mem::swap(&mut self.here, &mut self.trial);
                (least_slope, last_length) = (least_slope.min(slope), length);
            }
        }
        bail!("no convergence in {MOST_STEPS} steps; use float64")
    }
}
