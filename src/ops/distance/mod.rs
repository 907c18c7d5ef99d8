//! The geodesic distance between points.

mod broadcast;
pub(super) mod cpu;
pub(super) mod cuda;
mod fanned;

use anyhow::{Result, ensure};
use tch::Tensor;

use super::call::{Call, show};
use super::cuda::Kernels;
use super::operator::{Backward, Operator, Plan, Results};
use super::registry::function;
use crate::kernel::memory::with_real;
use crate::kernel::simd::{Block, Lanes, Real, read_row, simd};
use crate::space::Space;
use crate::space::formula::root;

function! {
    /// The geodesic distance between the points `a [..., *point]` and `b [..., *point]`, whose leading dimensions broadcast.
    distance(a: &Tensor, b: &Tensor, space: &str) -> Tensor
}

/// Two arrays of points, by their leading dimensions, and those of the result.
pub struct Pairing {
    pub space: Space,
    pub names: [&'static str; 2],
    pub leading: [Vec<i64>; 2],
    pub sizes: Vec<i64>,
}

impl Pairing {
    fn new(call: &Call) -> Result<Self> {
        let ((space, a), (other, b)) = (call.space("a")?, call.space("b")?);
        let shapes = || format!("`a` of shape {}, got {}", show(call.sizes("a")), show(call.sizes("b")));
        ensure!(space == other, "`b` expected points like those of {}", shapes());
        let rank = a.len().max(b.len());
        let size = |sizes: &[i64], i: usize| (i + sizes.len()).checked_sub(rank).map_or(1, |i| sizes[i]);
        let mut sizes = Vec::new();
        for (a, b) in (0..rank).map(|i| (size(a, i), size(b, i))) {
            ensure!(
                a == b || a == 1 || b == 1 || a < 0 || b < 0,
                "`b` expected a shape that broadcasts with {}",
                shapes()
            );
            sizes.push(if a == 1 { b } else { a });
        }
        Ok(Self { space, names: ["a", "b"], leading: [a.to_vec(), b.to_vec()], sizes })
    }
}

/// The distances between broadcast points `[..., width]` as given, and NaN where one is not in the space.
pub fn formula(space: &Space, a: &Tensor, b: &Tensor) -> Tensor {
    let ((a, bad_a), (b, bad_b)) = (space.read(a), space.read(b));
    root(&space.squared(&a, &b)).masked_fill(&bad_a.logical_or(&bad_b), f64::NAN)
}

/// What multiplies the gradient of half of each squared distance. A distance of 0 passes nothing back.
fn factors<T: Real>(distances: &[T], upstream: &[T], out: &mut [Block<T>]) {
    simd!(T, |z| {
        let (distances, upstream) = (distances, &upstream[..distances.len()]);
        for (i, factor) in out.iter_mut().enumerate() {
            let distance = read_row(z, distances, i);
            (read_row(z, upstream, i) / distance).only(z.splat(T::TINY).lt(distance)).store(factor);
        }
    });
}

pub struct Distance;

impl Operator for Distance {
    fn schema(&self) -> &'static str {
        "distance(Tensor a, Tensor b, str space='euclidean') -> Tensor"
    }

    fn plan(&self, call: &Call) -> Result<Plan> {
        let Pairing { names, leading, sizes, .. } = Pairing::new(call)?;
        let rowwise = names.into_iter().zip(leading).filter(|(_, leading)| leading.len() == sizes.len());
        Ok(Plan::new(&sizes, &[], rowwise.map(|(name, _)| name).collect()))
    }

    fn cuda(&self) -> Option<&dyn Kernels> {
        Some(self)
    }

    fn reference(&self, call: &Call) -> Result<Results> {
        let space = Pairing::new(call)?.space;
        let [a, b] = ["a", "b"].map(|name| call.real(name).flatten(-(space.point_rank() as i64), -1));
        Ok((formula(&space, &a, &b), None))
    }

    fn forward(&self, call: &Call) -> Result<Results> {
        let points = [call.tensor("a"), call.tensor("b")];
        Ok((with_real!(call.kind(), |T| cpu::forward::<T>(&Pairing::new(call)?, points))?, None))
    }

    fn backward(&self, call: &Call, back: &mut Backward) -> Result<()> {
        let (pairing, points) = (Pairing::new(call)?, [call.tensor("a"), call.tensor("b")]);
        with_real!(call.kind(), |T| cpu::backward::<T>(&pairing, points, back))
    }
}
