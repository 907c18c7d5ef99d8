//! The operators, one folder each.

mod attention;
mod brier_score;
pub(crate) mod call;
mod cross_entropy;
mod cuda;
mod distance;
mod energy_score;
mod frechet;
mod ksd;
mod measure;
mod medoid;
mod mmd;
mod mode;
mod nearest;
pub(crate) mod operator;
mod p_attention;
pub(crate) mod registry;
mod sample;
pub(crate) mod samples;
mod sharded;
mod topk;
mod wasserstein;
mod wasserstein_distance;

pub use attention::{attention, fused_attention};
pub use brier_score::{brier_score, fused_brier_score};
pub use cross_entropy::{cross_entropy, fused_cross_entropy};
pub use distance::distance;
pub use energy_score::{energy_score, fused_energy_score};
pub use frechet::{frechet_mean, frechet_median, fused_frechet_mean, fused_frechet_median};
pub use ksd::ksd;
pub(crate) use measure::{draw::Ladder, index::gather};
pub use medoid::{fused_medoid, medoid};
pub use mmd::{mmd, mmd_squared};
pub use mode::{fused_mode, mode};
pub use nearest::nearest;
pub use p_attention::p_attention;
pub use sample::{fused_sample, sample};
pub use sharded::{Shard, ShardedLoss};
pub use topk::{fused_topk, topk};
pub use wasserstein::{fused_wasserstein, wasserstein};
pub use wasserstein_distance::wasserstein_distance;

/// Every operator. One that takes `logits` and `particles` also gets a fused twin.
pub(crate) const OPERATORS: &[&dyn operator::Operator] = &[
    &attention::Attention,
    &brier_score::BrierScore,
    &cross_entropy::CrossEntropy,
    &distance::Distance,
    &energy_score::EnergyScore,
    &frechet::Centre::Mean,
    &frechet::Centre::Median,
    &ksd::Ksd,
    &measure::pick::Picking(medoid::Medoid),
    &measure::pick::Picking(mode::Mode),
    &measure::pick::Picking(sample::Sample),
    &measure::pick::Picking(topk::TopK),
    &mmd::Mmd::Root,
    &mmd::Mmd::Squared,
    &nearest::Nearest,
    &p_attention::PAttention,
    &sharded::Normalisers,
    &wasserstein::Wasserstein,
    &wasserstein_distance::WassersteinDistance,
];
