//! Fused losses whose particles are split among processes.
//!
//! A measure is the mixture of its shards, each weighted by its part of the softmax's denominator. So a
//! loss follows from a few numbers per row and shard, and no process needs another's logits.

mod normalisers;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tch::{Kind, Tensor};

pub(super) use self::normalisers::Normalisers;
use super::measure::index::{draw, gather};
use super::measure::labels::sharpness;
use super::{attention, fused_cross_entropy, fused_sample, fused_wasserstein};
use crate::kernel::dispatch::Results;
use crate::space::Space;
use crate::space::formula::where_positive;

/// A loss that shards can share, with its own argument.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardedLoss {
    /// [`fused_wasserstein`] with this `p`.
    Wasserstein(f64),
    /// [`fused_cross_entropy`] with this bandwidth.
    CrossEntropy(f64),
    /// An unbiased estimate of the energy score, with this many `pairs`.
    EnergyScore(i64),
}

/// One process's particles, with the arguments of a fused loss. Every process has the same `query [R, D]` and `target`.
///
/// Each calls [`Shard::open`], [`Shard::measure`] and [`ShardedLoss::merge`] in turn, and between them stacks every
/// process's result, keeping its own in the autograd graph. Gradients for the keys, bias and particles are then
/// whole. Those for the query and target must be summed over the processes.
#[expect(missing_docs, reason = "the arguments of the fused losses")]
pub struct Shard<'a> {
    pub loss: ShardedLoss,
    pub query: &'a Tensor,
    pub keys: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    pub particles: &'a Tensor,
    pub target: &'a Tensor,
    pub space: &'a str,
    pub score: &'a str,
}

/// `[S, R]`: the logarithm of each shard's share, from the logarithms of their sums. NaN stands for no mass.
fn log_shares(sums: &Tensor) -> Tensor {
    sums.masked_fill(&sums.isnan(), f64::from(f32::MIN)).log_softmax(0, None)
}

impl Shard<'_> {
    /// `[R, 3 + …]`: this shard's normalisers, and for the energy score its draws.
    pub fn open(&self) -> Result<Tensor> {
        let Self { loss, query, keys, bias, particles, target, space, score } = *self;
        ensure!(query.dim() == 2, "`query` expected shape [R, D], got {:?}", query.size());
        let bandwidth = if let ShardedLoss::CrossEntropy(bandwidth) = loss { Some(bandwidth) } else { None };
        let head = [query.into(), keys.into(), bias.into(), particles.into(), target.into()];
        let sums =
            Tensor::of("fused__normalisers", &[&head[..], &[bandwidth.into(), space.into(), score.into()]].concat())?;
        let ShardedLoss::EnergyScore(pairs) = loss else { return Ok(sums) };
        Ok(Tensor::cat(
            &[sums, fused_sample(query, keys, bias, particles, pairs, None, space, score)?.detach().flatten(1, -1)],
            1,
        ))
    }

    /// `[R, 1 + …]`: the loss within this shard, given every shard's [`Shard::open`]. For the energy score it is
    /// the expected distance from the target, and then from each of some draws from the whole measure.
    pub fn measure(&self, opened: &Tensor) -> Result<Tensor> {
        let Self { loss, query, keys, bias, particles, target, space, score } = *self;
        let pairs = match loss {
            ShardedLoss::Wasserstein(p) => {
                return Ok(fused_wasserstein(query, keys, bias, particles, target, None, space, p, score)?.unsqueeze(1));
            }
            ShardedLoss::CrossEntropy(h) => {
                return Ok(
                    fused_cross_entropy(query, keys, bias, particles, target, h, None, space, score)?.unsqueeze(1)
                );
            }
            ShardedLoss::EnergyScore(pairs) => pairs,
        };
        let (opened, point) = (opened.detach(), target.size()[1..].to_vec());
        let (rows, width) = (query.size()[0], point.iter().product());
        let noise = Tensor::rand([rows, pairs], (Kind::Double, query.device()));
        let chosen = draw(&log_shares(&opened.select(2, 0)).exp().tr(), &noise) * pairs
            + Tensor::arange(pairs, (Kind::Int64, query.device()));
        let drawn = gather(&opened.narrow(2, 3, pairs * width).transpose(0, 1).reshape([rows, -1, width]), &chosen);
        // A row with no mass draws NaN, and will give NaN whatever stands in for its draws.
        let target = target.reshape([rows, 1, width]).to_kind(drawn.kind());
        let points = Tensor::cat(&[target.shallow_clone(), target.detach().where_self(&drawn.isnan(), &drawn)], 1);
        let embed = |points: &Tensor| {
            let points = points.reshape([&[-1, 1], &point[..]].concat());
            attention(&points.new_zeros([points.size()[0], 1], (points.kind(), points.device())), &points, None, space)
                .map(|x| x.flatten(1, -1))
        };
        let embedding = space.parse::<Space>()?.sized(&point)?.embedding().to_string();
        let query = query.repeat_interleave_self_int(pairs + 1, 0, None);
        Ok(fused_wasserstein(&query, keys, bias, &embed(particles)?, &embed(&points)?, None, &embedding, 1.0, score)?
            .view([rows, pairs + 1]))
    }
}

impl ShardedLoss {
    /// `[R]`: the loss, given every shard's [`Shard::open`] and [`Shard::measure`].
    pub fn merge(self, opened: &Tensor, measured: &Tensor) -> Tensor {
        let empty = opened.select(2, 0).isnan();
        let (log_shares, measured) = (log_shares(&opened.select(2, 0)), measured.masked_fill(&empty.unsqueeze(2), 0.0));
        let mix = |shares: &Tensor, values: Tensor| (shares * values).sum_dim_intlist(0, false, None);
        let (shares, own) = (log_shares.exp(), measured.select(2, 0));
        let loss = match self {
            Self::Wasserstein(p) => {
                where_positive(&mix(&shares, own.pow_tensor_scalar(p)), 0.0, |mean| mean.pow_tensor_scalar(1.0 / p))
            }
            Self::CrossEntropy(bandwidth) => {
                let nearest = opened.select(2, 1).detach().masked_fill(&empty, f64::from(f32::MAX));
                let excess = &nearest - nearest.amin(0, true);
                let sums = match sharpness(bandwidth) {
                    Some(sharpness) => opened.select(2, 2) - excess * sharpness,
                    None => opened.select(2, 2).masked_fill(&excess.gt(0.0), f64::NAN),
                };
                mix(&self::log_shares(&sums).exp(), (own - log_shares).masked_fill(&empty, 0.0))
            }
            Self::EnergyScore(pairs) => {
                // By symmetry the gradient through the draws would equal that through the measure.
                let second = mix(&shares, measured.narrow(2, 1, pairs).mean_dim(2, false, None));
                mix(&shares, own) - &second + second.detach() / 2.0
            }
        };
        loss.masked_fill(&empty.all_dim(0, false), f64::NAN)
    }
}
