//! Turns measures into points that lie in a set.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tch::Tensor;

use super::Readout;
use super::direct::Pull;
use crate::set::Set;
use crate::{Factor, Manifold};

/// Refuses a read-out that could leave `set`. Only the expectation may, since that is what it is there to show.
pub fn check(set: &Set, readout: Readout) -> Result<()> {
    let name = readout.to_possible_value().expect("every read-out has a name");
    ensure!(
        set.is_convex() || !matches!(readout, Readout::Median | Readout::Mean),
        "the read-out `{}` could leave the set, since {set} is not convex; use auto, medoid or mode",
        name.get_name()
    );
    let is_plain = |factor: &Factor| matches!(factor.manifold, Manifold::Euclidean | Manifold::Simplex);
    ensure!(
        readout != Readout::Expectation || set.space().factors.iter().all(is_plain),
        "the read-out `expectation` is no point of `{}`; use mean, or fit the coordinates as euclidean",
        set.space()
    );
    Ok(())
}

/// One point of `set` for each row of `logits [rows, N]`. The `particles` are shared, or each row's own.
/// Only the automatic read-out follows a `direct` estimate.
pub fn read_out(
    set: &Set,
    readout: Readout,
    logits: &Tensor,
    particles: &Tensor,
    direct: Option<(Pull, &Tensor)>,
) -> Result<Tensor> {
    check(set, readout)?;
    let space = set.space().to_string();
    let operator = match readout {
        // A median that lies in a list is also its medoid.
        Readout::Auto if set.size().is_some() => crate::medoid,
        Readout::Auto | Readout::Median => crate::frechet_median,
        Readout::Mean | Readout::Expectation => crate::frechet_mean,
        Readout::Medoid => crate::medoid,
        Readout::Mode => crate::mode,
    };
    let mut points = operator(logits, particles, None, &space)?;
    if readout == Readout::Auto && !set.is_convex() && set.size().is_none() {
        let outside = set.contains(&points)?.logical_not().nonzero().squeeze_dim(1);
        let rows = |all: &Tensor| all.index_select(0, &outside);
        let shared = particles.dim() == 1 + set.space().point_rank();
        let medoids =
            crate::medoid(&rows(logits), &if shared { particles.alias() } else { rows(particles) }, None, &space)?;
        points = points.index_copy(0, &outside, &medoids);
    }
    // Rounding can leave a mixture just outside, if there is an edge.
    let is_closed =
        |factor: &Factor| factor.manifold == Manifold::Euclidean || factor.manifold.convexity_radius().is_some();
    let has_edge = !set.is_whole() || !set.space().factors.iter().all(is_closed);
    let mixes = matches!(readout, Readout::Auto | Readout::Median | Readout::Mean) && set.size().is_none();
    if (mixes || readout == Readout::Expectation && set.is_convex()) && has_edge {
        points = set.project_through(&points)?;
    }
    match direct.filter(|_| readout == Readout::Auto) {
        Some((pull, estimate)) => Ok(pull.apply(set, &points, estimate)?.0),
        None => Ok(points),
    }
}
