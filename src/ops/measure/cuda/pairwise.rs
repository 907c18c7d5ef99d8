//! The distances of a tile's particles from weighted partners, a panel of partners at a time.

use anyhow::Result;
use tch::Tensor;

use super::back::Parts;
use super::{Tile, Walk};
use crate::ops::distance::cuda::Pairs;
use crate::ops::measure::index::{draw, gather};

pub struct Pairwise<'a> {
    walk: &'a Walk,
    /// `[1 or R, 1, M, padded]` and `[1 or R, K, 1, padded]`.
    particles: Tensor,
    partners: Tensor,
    /// `[R, M]`, and `[R, K]` for the partners.
    mass: Tensor,
    weights: Tensor,
}

impl<'a> Pairwise<'a> {
    /// The partners are draws at the levels `noise [R, K]`, or else all the particles.
    pub fn new(walk: &'a Walk, tile: &Tile, mass: Tensor, noise: Option<Tensor>) -> Self {
        let particles = walk.particles(tile);
        let (partners, weights) = match noise {
            Some(noise) => {
                let weights = Tensor::full(noise.size(), 1.0 / noise.size()[1] as f64, (walk.kind, walk.gpu.device));
                (gather(&particles, &draw(&mass, &noise)), weights)
            }
            None => (particles.shallow_clone(), mass.shallow_clone()),
        };
        Self { walk, particles: particles.unsqueeze(1), partners: partners.unsqueeze(2), mass, weights }
    }

    /// Whether all rows have the same partners, so that one matrix product serves them.
    fn shared(&self) -> bool {
        self.partners.size()[0] == 1
    }

    /// Each panel's pairs `[1 or R, k, M]` and weights `[R, k]`.
    fn panels(&self) -> impl Iterator<Item = (Pairs<'_>, Tensor)> {
        let step = (self.walk.gpu.tile() / (self.partners.size()[0] * self.walk.count)).max(1);
        let panels = self.partners.split(step, 1).into_iter().zip(self.weights.split(step, 1));
        panels.map(|(partners, weights)| {
            (Pairs::new(self.walk.gpu, &self.walk.space, [partners, self.particles.shallow_clone()]), weights)
        })
    }

    /// `[R, M]`: each particle's expected distance from the partners.
    pub fn potentials(&self) -> Result<Tensor> {
        let mut sum = self.mass.f_zeros_like()?;
        for (pairs, weights) in self.panels() {
            if self.shared() {
                sum = sum.f_addmm_(&weights, &pairs.distances()?.squeeze_dim(0))?;
            } else {
                sum += weights.unsqueeze(1).f_bmm(&pairs.distances()?)?.squeeze_dim(1);
            }
        }
        Ok(sum)
    }

    /// `[1 or R, M, padded]`: the gradient for the particles of `Σ factor · E d(Y, Y′) / 2`, given `factors [R, 1]`.
    pub fn pull(&self, factors: &Tensor) -> Result<Tensor> {
        let (mut sum, spoiled) = (Parts::default(), self.mass.narrow(1, 0, 1).isnan());
        let mass = self.mass.masked_fill(&spoiled, 0.0);
        for (pairs, weights) in self.panels() {
            let weights = (weights * factors).masked_fill(&spoiled, 0.0);
            let joint =
                if self.shared() { weights.tr().f_mm(&mass)? } else { weights.unsqueeze(2) * mass.unsqueeze(1) };
            sum.add(pairs.pull(1, &joint)?);
        }
        Ok(sum.whole().expect("there is a partner").view([-1, self.walk.count, self.walk.padded()]))
    }
}
