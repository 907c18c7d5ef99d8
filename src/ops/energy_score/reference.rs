use anyhow::Result;
use tch::Tensor;

use crate::ops::call::Call;
use crate::ops::measure::index::{draw, gather};
use crate::ops::measure::reference::{Formula, potentials};
use crate::ops::registry::NOISE;
use crate::space::formula::{root, total};

pub fn energy_score(call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    let (space, mass) = (formula.space.embedding(), &formula.mass);
    let particles = formula.space.embed(&formula.particles);
    let first = total(&(mass * root(&space.squared(&formula.space.embed(&formula.target), &particles))));
    let second = match call.optional("pairs") {
        None => total(&(mass * potentials(&space, &particles, mass))),
        Some(pairs) => {
            let drawn = gather(&particles.detach(), &draw(mass, &call.tensor(NOISE).reshape([-1, pairs as i64])));
            let distances = root(&space.squared(&drawn.unsqueeze(1), &particles.unsqueeze(2)));
            // By symmetry the gradient through the draws would equal that through the particles.
            let second = total(&(mass * distances.mean_dim(-1, false, None)));
            &second * 2.0 - second.detach()
        }
    };
    Ok(formula.finish(first - second / 2.0))
}
