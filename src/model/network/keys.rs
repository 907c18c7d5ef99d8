//! A trained member's keys, and the CPU kernel that turns queries into masses on them.

use std::cell::OnceCell;

use tch::Tensor;

use super::head::fall;
use super::{LATENT, LEAST_SQUARE};
use crate::kernel::elementary::exp;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::{chunks, parallel_rows};
use crate::kernel::simd::{Block, Lanes, blocks, flat, flat_mut, read_row, simd};
use crate::kernel::sums::total;
use crate::space::cloud::Cloud;
use crate::space::fan::Fan;
use crate::space::metric::Metric;
use crate::{Factor, Manifold};

/// Rows whose sums over the members stay in the cache together.
const TILE: usize = 24;

pub struct Keys {
    /// `[particles, 1 + LATENT]`.
    pub tensor: Tensor,
    laid_out: OnceCell<Latent>,
}

/// Queries or keys: the number in front of each, and the rest.
struct Latent(Vec<f32>, Cloud<f32>);

impl Latent {
    fn new(both: &Tensor) -> Self {
        let (both, width) = (Dense::<f32>::new(both), LATENT as usize);
        let rest: Vec<&[f32]> = both.chunks(1 + width).map(|row| &row[1..]).collect();
        Self(both.iter().copied().step_by(1 + width).collect(), Cloud::from_rows(&rest.concat(), width))
    }
}

impl From<Tensor> for Keys {
    fn from(tensor: Tensor) -> Self {
        Self { tensor, laid_out: OnceCell::new() }
    }
}

pub fn masses(queries: &[Tensor], keys: &[&Keys], prior: &Tensor) -> Tensor {
    let (queries, given): (Vec<_>, _) = (queries.iter().map(Latent::new).collect(), Dense::<f32>::new(prior));
    let keys: Vec<_> = keys.iter().map(|keys| keys.laid_out.get_or_init(|| Latent::new(&keys.tensor))).collect();
    let (count, groups, weight) = (given.len(), keys[0].1.groups(), 1.0 / keys.len() as f64);
    let mut prior = vec![Block::splat(f32::NEG_INFINITY); groups];
    flat_mut(&mut prior)[..count].copy_from_slice(&given);
    let mut masses = Fresh::<f32>::empty(&[queries[0].0.len(), count]);
    parallel_rows(masses.numbers(), count, count * keys.len(), |share, out| {
        let metric = Metric::new(&Factor { manifold: Manifold::Euclidean, size: LATENT as usize, scale: None }.into());
        let mut fans: Vec<_> = keys.iter().map(|_| Fan::new(&metric, groups, share.len() > 1)).collect();
        let mut sums = blocks::<f32>(0);
        for (own, out) in chunks(share.len(), TILE).zip(out.chunks_mut(TILE * count)) {
            sums.clear();
            sums.resize(own.len() * groups, Block::ZERO);
            for ((queries, keys), fan) in queries.iter().zip(&keys).zip(&mut fans) {
                for (row, sum) in own.clone().map(|i| share.start + i).zip(sums.chunks_mut(groups)) {
                    fan.measure(&metric, &queries.1, row, &keys.1);
                    add_masses(fan.squared_mut(), fall(queries.0[row]), &keys.0, &prior, weight, sum);
                }
            }
            out.chunks_mut(count)
                .zip(sums.chunks(groups))
                .for_each(|(out, sum)| out.copy_from_slice(&flat(sum)[..count]));
        }
    });
    masses.tensor()
}

/// Adds `weight` times the softmax of one row's logits to `out`, given its squared distances, which it spoils.
fn add_masses(
    row: &mut [Block<f32>],
    fall: f64,
    bias: &[f32],
    prior: &[Block<f32>],
    weight: f64,
    out: &mut [Block<f32>],
) {
    simd!(f32, |z| {
        let mut top = z.splat(f64::NEG_INFINITY);
        for (i, (cell, prior)) in row.iter_mut().zip(prior).enumerate() {
            let (squared, least) = (z.load(cell), z.splat(LEAST_SQUARE));
            let distance = least.or_else(squared.lt(least), squared).sqrt();
            let logit = distance.fma(z.splat(-fall), read_row(z, bias, i) + z.load(prior));
            logit.store(cell);
            top = top.max(logit);
        }
        let top = z.fill(top.largest());
        let sum = total!(z, i in row.len() => {
            let mass = exp(z.load(&row[i]) - top);
            mass.store(&mut row[i]);
            mass
        });
        for (cell, out) in row.iter().zip(out) {
            (z.load(cell) * (weight / sum)).add_to(out);
        }
    });
}
