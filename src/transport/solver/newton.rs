//! The second stage: rounds that count fresh samples in each cell, then take a Newton step.
//!
//! The counts are both the check of the last step and the gradient E.2 for the next. Each step is
//! shortened by the share of that gradient that is noise, and rounds grow as the error falls.

use ndarray::Array1;

use super::check::{Check, noise};
use super::laplacian::Laplacian;
use crate::transport::atoms::Atoms;

/// Samples for each atom in the smallest round, and in the part of any round that is nudged.
pub const LEAST: usize = 48;

pub struct Newton {
    /// Samples still to come in this round, and those to nudge.
    pub left: usize,
    pub nudged: usize,
    pub counts: Vec<f64>,
    /// Absent if there is no time to measure it. Each cell then moves as if its neighbours did not.
    pub laplacian: Option<Laplacian>,
    softness: Vec<f64>,
    /// The biases that the last step started from, and their check.
    accepted: Option<(Vec<f64>, Check)>,
    /// The same with the lowest bound on the error.
    pub best: Option<(Vec<f64>, Check)>,
    /// The longest share of a Newton step to take.
    trust: f64,
    /// Grows when steps make things worse. Points along a curve need long steps, and so a precise Hessian.
    effort: f64,
}

impl Newton {
    pub fn new(softness: Vec<f64>, laplacian: Option<Laplacian>) -> Self {
        let (counts, trust) = (vec![0.0; softness.len()], 0.7);
        Self { left: 0, nudged: 0, counts, laplacian, softness, accepted: None, best: None, trust, effort: 1.0 }
    }

    /// Starts a round for a map with about this `error`, of at most `most` samples.
    pub fn start(&mut self, atoms: &Atoms, error: f64, tolerance: f64, most: usize) {
        let least = (LEAST * atoms.count()).max(4096);
        // Noise falls as the root of the size. Near the end, a short round wastes less on the last check.
        let aim = (0.85 * error).max(1.2 * tolerance);
        let size = (least as f64 * (noise(&atoms.shares, least) / aim).powi(2)).max((3.2 / aim).powi(2));
        self.nudged = (least as f64 * self.effort) as usize;
        self.left = (size as usize).max(self.nudged).min(most).max(256);
        self.counts.fill(0.0);
    }

    /// Takes the `check` of `bias`, and returns whether to go on from there.
    pub fn accept(&mut self, bias: &[f64], check: Check) -> bool {
        let keep = || Some((bias.to_vec(), check));
        if self.best.as_ref().is_none_or(|(_, best)| check.most < best.most) {
            self.best = keep();
        }
        let worse = self.accepted.as_ref().is_some_and(|(_, last)| check.least > last.most);
        self.trust = if worse { self.trust / 2.0 } else { (self.trust * 1.3).min(1.0) };
        self.effort = (self.effort * if worse { 3.0 } else { 1.0 }).min(1024.0);
        // A long step unsettles neighbouring cells, which the next one mends unless cells have closed.
        let accepted = !worse || check.error < 0.15;
        if accepted {
            self.accepted = keep();
        }
        accepted
    }

    /// Moves `bias` on if it was `accepted`, and otherwise most of the way back. Returns the error to expect.
    pub fn step(&mut self, atoms: &Atoms, spread: f64, accepted: bool, bias: &mut [f64]) -> f64 {
        let (last, check) = self.accepted.as_ref().expect("the first round is accepted");
        let (error, mut length) = (check.error.max(check.most / 2.0), 0.0);
        if accepted {
            let shares = Array1::from(atoms.shares.clone());
            let residual = &shares - Array1::from(self.counts.clone()) / self.counts.iter().sum::<f64>();
            let step = match &self.laplacian {
                Some(laplacian) => laplacian.solve(residual, &shares * (0.01 / spread)),
                None => (residual / &shares).mapv(|missing| missing.max(-8.0)) * Array1::from(self.softness.clone()),
            };
            length = self.trust.min(error.powi(2) / (error.powi(2) + check.noise.powi(2)));
            bias.iter_mut().zip(&step - step.dot(&shares)).for_each(|(bias, step)| *bias += length * step);
        } else {
            // If most of the mass went astray, no part of that step is worth keeping.
            let kept = if Check::new(&self.counts, &atoms.shares).error > 0.5 { 0.0 } else { 0.25 };
            bias.iter_mut().zip(last).for_each(|(bias, last)| *bias = last + (*bias - last) * kept);
        }
        self.laplacian.iter_mut().for_each(|laplacian| laplacian.next_round(spread));
        (error * (1.0 - length)).hypot(check.noise * length).max(error / 2.0)
    }
}
