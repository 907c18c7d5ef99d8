//! The particles nearest to each point.

mod cpu;
mod cuda;
mod product;
mod tree;

use anyhow::{Result, bail};
use tch::{Kind, Tensor};

use super::call::{Call, agree, elements, show};
use super::cuda::Kernels;
use super::distance::{self, Pairing};
use super::measure::index::gather;
use super::operator::{Backward, Operator, Plan, Results};
use super::registry::function;
use crate::kernel::memory::with_real;
use crate::space::Space;

function! {
    /// The `k` nearest of `particles [N, *point]` to each of `points [..., *point]`, nearest first. The
    /// particles may also be `[..., N, *point]`.
    ///
    /// Returns their distances and indices, each `[..., k]`.
    nearest(points: &Tensor, particles: &Tensor, k: i64, space: &str) -> (Tensor, Tensor)
}

struct Search<'a> {
    space: Space,
    /// The leading dimensions of the points and of the particles.
    batch: &'a [i64],
    leading: &'a [i64],
    k: i64,
}

impl<'a> Search<'a> {
    fn new(call: &'a Call) -> Result<Self> {
        let ((space, batch), (other, leading)) = (call.space("points")?, call.space("particles")?);
        let Some((&count, _)) =
            leading.split_last().filter(|(_, rows)| space == other && (rows.is_empty() || agree(rows, batch)))
        else {
            let [points, particles] = ["points", "particles"].map(|name| show(call.sizes(name)));
            bail!(
                "`particles` expected shape [N, *point] or [..., N, *point] for `points` of shape {points}, got {particles}"
            );
        };
        Ok(Self { space, batch, leading, k: call.count("k", count)? })
    }

    fn shared(&self) -> bool {
        self.leading.len() == 1
    }

    /// The points as `[R, 1, W]` and the particles as `[1 or R, N, W]`.
    fn tensors(&self, call: &Call) -> [Tensor; 2] {
        let (rows, width) = (elements(self.batch) as i64, self.space.width() as i64);
        let particles = [if self.shared() { 1 } else { rows }, self.leading[self.leading.len() - 1], width];
        [call.real("points").reshape([rows, 1, width]), call.real("particles").reshape(particles)]
    }

    /// Each point against its chosen particles.
    fn pairing(&self) -> Pairing {
        let rows = elements(self.batch) as i64;
        let leading = [vec![rows, 1], vec![rows, self.k]];
        Pairing { space: self.space.clone(), names: ["points", "particles"], leading, sizes: vec![rows, self.k] }
    }
}

pub struct Nearest;

impl Operator for Nearest {
    fn schema(&self) -> &'static str {
        "nearest(Tensor points, Tensor particles, int k=1, str space='euclidean') -> (Tensor, Tensor)"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let search = Search::new(call)?;
        let rowwise = if search.shared() { vec!["points"] } else { vec!["points", "particles"] };
        Ok(Plan::new(search.batch, &[search.k], rowwise).saving([search.batch, &[search.k]].concat(), Kind::Int64))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let search = Search::new(call)?;
        let [points, particles] = search.tensors(call);
        let all = distance::formula(&search.space, &points, &particles);
        let (distances, indices) = all.topk(search.k, -1, false, true);
        Ok((distances.masked_fill(&all.isnan().any_dim(-1, true), f64::NAN), Some(indices)))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        let search = Search::new(call)?;
        with_real!(call.kind(), |T| cpu::forward::<T>(&search, call))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        let search = Search::new(call)?;
        let ([points, particles], indices) = (search.tensors(call), back.saved.reshape([-1, search.k]));
        let pairs = [&points, &gather(&particles, &indices)];
        with_real!(call.kind(), |T| distance::cpu::backward::<T>(&search.pairing(), pairs, back))?;
        if let Some(chosen) = back.take("particles") {
            back.set("particles", super::measure::index::scatter(&particles, &indices, &chosen));
        }
        Ok(())
    }
}
