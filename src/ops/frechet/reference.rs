//! Newton's method on dense Hessians, from several starts, in float64.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Centre;
use crate::kernel::runtime::with_autograd;
use crate::ops::call::Call;
use crate::ops::measure::index::{draw, gather};
use crate::ops::measure::reference::Formula;
use crate::space::formula::{total, where_positive};
use crate::space::{Factor, Space};

const STEPS: usize = 200;
/// Starts that are priced, and those of them descended from, in a compact space.
const STARTS: [i64; 2] = [32, 8];

/// `R` measures. Points are `[R, 1, W]`, in working coordinates.
struct Problem {
    centre: Centre,
    space: Space,
    mass: Tensor,
    particles: Tensor,
}

fn choose(mask: &Tensor, a: &Tensor, b: &Tensor) -> Tensor {
    a.where_self(&mask.view([-1, 1, 1]), b)
}

impl Problem {
    /// `[W]`: `value` of each coordinate's factor.
    fn coordinates(&self, value: impl Fn(&Factor) -> f64) -> Tensor {
        let values: Vec<f64> = self.space.parts().flat_map(|(factor, own)| vec![value(factor); own.len()]).collect();
        Tensor::from_slice(&values).to_device(self.mass.device())
    }

    fn cost(&self, x: &Tensor) -> Tensor {
        let squared = self.space.squared(x, &self.particles);
        total(&(&self.mass * if self.centre == Centre::Mean { squared } else { squared.sqrt() }))
    }

    /// `[R, M]`: the squared distances, with 0 for those that only rounding keeps from it.
    fn apart(&self, x: &Tensor) -> Tensor {
        let squared = self.space.squared(x, &self.particles);
        let typical = total(&(&self.mass * squared.sqrt()).detach()).unsqueeze(-1);
        squared.masked_fill(&squared.le_tensor(&(typical * 1e-13).square()), 0.0)
    }

    /// `[R]`: the mass at `x` over the pull of the rest. A particle where that is at least 1 is a median.
    fn hold(&self, x: &Tensor) -> Tensor {
        let pull = total(&(self.descent(x).square() * self.coordinates(|factor| factor.scale().powi(2)))).sqrt();
        total(&(&self.mass * self.apart(x).eq(0.0))) / pull.squeeze_dim(1).clamp_min(1e-300)
    }

    /// `[R, M]`: how hard each particle pulls, per unit of its logarithm.
    fn pulls(&self, x: &Tensor) -> Tensor {
        match self.centre {
            Centre::Mean => self.mass.shallow_clone(),
            Centre::Median => &self.mass * where_positive(&self.apart(x), 0.0, Tensor::rsqrt),
        }
    }

    /// The sum that is 0 at a smooth minimum.
    fn descent(&self, x: &Tensor) -> Tensor {
        self.pulls(x).unsqueeze(1).matmul(&self.space.log(x, &self.particles))
    }

    /// `[R, W, W]`: what turns [`Problem::descent`], as a row, into the Newton step.
    fn inverse_hessian(&self, x: &Tensor) -> Tensor {
        with_autograd(|| {
            let v = x.zeros_like().set_requires_grad(true);
            let descent = self.detached().descent(&self.space.advance(&x.detach(), &v));
            let row = |c: Tensor| Tensor::run_backward(&[c.sum(None)], &[&v], true, false).remove(0);
            let jacobian = Tensor::cat(&descent.unbind(-1).into_iter().map(row).collect::<Vec<_>>(), 1);
            -jacobian.nan_to_num(0.0, 0.0, 0.0).pinverse(1e-10).mt()
        })
    }

    fn detached(&self) -> Self {
        Self {
            centre: self.centre,
            space: self.space.clone(),
            mass: self.mass.detach(),
            particles: self.particles.detach(),
        }
    }

    /// The particle that is nearest for its mass, and whether it is a minimum of the median's cost.
    fn corner(&self, x: &Tensor) -> (Tensor, Tensor) {
        let closeness = self.mass.square() / (self.space.squared(x, &self.particles) + 1e-300);
        let index = closeness.argmax(-1, true);
        let minimal = self.hold(&gather(&self.particles, &index)).ge(1.0);
        (index, minimal)
    }

    /// Takes the best of a Newton step, shorter ones, and Weiszfeld's, until nothing moves.
    fn descend(&self, mut x: Tensor) -> Tensor {
        let curved = self.coordinates(|factor| f64::from(!factor.manifold.is_flat()));
        let mut boost = self.mass.narrow(1, 0, 1).unsqueeze(-1).full_like(4.0);
        for _ in 0..STEPS {
            let descent = self.descent(&x);
            let mut plain = &descent / total(&self.pulls(&x)).clamp_min(1e-300).view([-1, 1, 1]);
            if self.centre == Centre::Median {
                // From a particle, only a step that is shortened by its hold is sure to gain (Vardi and Zhang 2000).
                plain *= (-self.hold(&x) + 1.0).clamp_min(0.0).view([-1, 1, 1]);
            }
            let newton = descent.matmul(&self.inverse_hessian(&x));
            let (mut best, mut least) = (x.shallow_clone(), self.cost(&x));
            let steps = [&plain / 8.0, plain.alias(), plain * &boost, &newton / 4.0, newton];
            for (i, step) in steps.into_iter().enumerate() {
                // A far step would overflow a matrix exponential, or lose an angle's digits.
                let step = &step / (total(&(step.square() * &curved)).sqrt().unsqueeze(-1) / 4.0).clamp_min(1.0);
                let trial = self.space.advance(&x, &step);
                let cost = self.cost(&trial);
                let better = cost.lt_tensor(&(&least * if i == 4 { 1.0 + 1e-13 } else { 1.0 }));
                if i == 2 {
                    // Where the cost is nearly level, Weiszfeld's steps are far too short.
                    boost = choose(&better, &(&boost * 4.0), &(&boost / 4.0)).clamp(4.0, 1e15);
                }
                (best, least) = (choose(&better, &trial, &best), cost.where_self(&better, &least));
            }
            if self.centre == Centre::Median {
                let (index, minimal) = self.corner(&best);
                let point = gather(&self.particles, &index);
                best =
                    choose(&minimal.logical_and(&self.cost(&point).le_tensor(&(least * (1.0 + 1e-13)))), &point, &best);
            }
            let settled = (&best - &x).abs().le_tensor(&(x.abs().amax(-1, true) * 1e-12));
            x = best;
            if settled.all().int64_value(&[]) == 1 {
                break;
            }
        }
        x
    }

    fn solve(&self) -> Tensor {
        let (rows, options) = (self.mass.size()[0], (Kind::Double, self.mass.device()));
        let compact = self.space.factors.iter().any(|factor| factor.manifold.convexity_radius().is_some());
        let [priced, tried] = if compact { STARTS } else { [1, 1] };
        let levels = ((Tensor::arange(priced, options) + 0.5) / priced as f64).expand([rows, priced], false);
        let mut starts = gather(&self.particles, &draw(&self.mass, &levels));
        if compact {
            // Starts off the particles also leave the ridge opposite each of them.
            let wobble = (Tensor::arange(priced * self.space.width() as i64, options).square() + 1.0)
                .sin()
                .view([1, priced, -1]);
            let on_compact = self.coordinates(|factor| f64::from(factor.manifold.convexity_radius().is_some()));
            starts = self.space.advance(&starts, &(wobble * on_compact));
        }
        let costs: Vec<Tensor> = starts.split(1, 1).iter().map(|start| self.cost(start)).collect();
        let starts = gather(&starts, &Tensor::stack(&costs, 1).topk(tried, 1, false, true).1);
        let minima = starts.split(1, 1).into_iter().map(|start| self.descend(start));
        minima
            .reduce(|best, x| choose(&self.cost(&x).lt_tensor(&(self.cost(&best) * (1.0 - 1e-13))), &x, &best))
            .expect("a start")
    }
}

pub fn centre(centre: Centre, call: &Call) -> Result<Tensor> {
    let formula = Formula::new(call)?;
    let (mass, particles) = (formula.mass.to_kind(Kind::Double), formula.particles.to_kind(Kind::Double));
    let space = formula.space.clone();
    if mass.size()[0] == 0 || (centre == Centre::Mean && space.is_flat()) {
        return Ok(formula.finish(space.write(&mass.unsqueeze(1).matmul(&particles))));
    }
    let problem = Problem { centre, space, mass, particles };
    let fixed = problem.detached();
    let x = fixed.solve();
    // A Newton step of length 0 from the solution has the derivative of the solution.
    let descent = problem.descent(&x);
    let mut out = problem.space.advance(&x, &(&descent - descent.detach()).matmul(&fixed.inverse_hessian(&x)));
    if centre == Centre::Median {
        let index = fixed.corner(&x).0;
        let point = gather(&problem.particles, &index);
        out = choose(&fixed.apart(&x).gather(1, &index, false).eq(0.0), &point, &out);
    }
    Ok(formula.finish(problem.space.write(&out)))
}
