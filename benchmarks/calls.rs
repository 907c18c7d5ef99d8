//! Prints the milliseconds of one call from Rust: of an operator on the base case of `sweep.py`, or of a model on a row.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pattn::model::{Column, Model};
use tch::{Device, Kind, Tensor};

fn main() -> Result<()> {
    let name = std::env::args().nth(1).context("expected the name of an operator, or a model's file")?;
    if name.ends_with(".safetensors") {
        let model = Model::load(name.as_ref())?;
        let row: Vec<_> = model.features().iter().map(|(name, _)| Column::numbers(*name, vec![0.5])).collect();
        return time(|| model.forecast(&row)?.point(None).map(drop));
    }
    let random = |shape: [i64; 2]| Tensor::randn(shape, (Kind::Float, Device::Cpu));
    let is_samples = ["mmd_squared", "ksd", "wasserstein_distance"].contains(&name.as_str());
    let learns = !["medoid", "mode", "topk", "sample"].contains(&name.as_str());
    let (l, p, s) = (
        &random([200, 1000]).set_requires_grad(learns),
        &(random([1000, 3]) * 0.3 + 1.0).set_requires_grad(is_samples),
        "euclidean",
    );
    let score = &(1.0 - p.detach());
    let y = &(random([200, 3]) * 0.3 + 1.0).set_requires_grad(["distance", "nearest"].contains(&name.as_str()));
    let forward = || match name.as_str() {
        "p_attention" => pattn::p_attention(l, None),
        "attention" => pattn::attention(l, p, None, s),
        "wasserstein" => pattn::wasserstein(l, p, y, None, s, 1.0),
        "energy_score" => pattn::energy_score(l, p, y, None, s, None),
        "cross_entropy" => pattn::cross_entropy(l, p, y, 0.3, None, s),
        "brier_score" => pattn::brier_score(l, p, y, s),
        "frechet_mean" => pattn::frechet_mean(l, p, None, s),
        "frechet_median" => pattn::frechet_median(l, p, None, s),
        "medoid" => pattn::medoid(l, p, None, s),
        "mode" => pattn::mode(l, p, None, s),
        "topk" => Ok(pattn::topk(l, p, 5, None, s)?.0),
        "sample" => pattn::sample(l, p, 9, None, s),
        "distance" => pattn::distance(&y.unsqueeze(1), p, s),
        "nearest" => Ok(pattn::nearest(y, p, 5, s)?.0),
        "mmd_squared" => pattn::mmd_squared(p, y, None, None, "gaussian", Some(0.3 * 3f64.sqrt()), true),
        "ksd" => pattn::ksd(p, score, None, "imq", 1.0),
        "wasserstein_distance" => pattn::wasserstein_distance(p, y, None, None, s, 1.0),
        _ => bail!("no such operator: {name}"),
    };
    // tch cannot start a backward pass from a given gradient, so this pays for a product as well.
    let (upstream, leaf) =
        (forward()?.randn_like().flatten(0, -1), [y, p, l].into_iter().find(|it| it.requires_grad()).unwrap_or(l));
    time(|| {
        let out = forward()?;
        if learns {
            Tensor::f_run_backward(&[out.flatten(0, -1).dot(&upstream)], &[leaf], false, false)?;
        }
        Ok(())
    })
}

fn time(work: impl Fn() -> Result<()>) -> Result<()> {
    let (mut times, end) = (Vec::new(), Instant::now() + Duration::from_millis(200));
    while Instant::now() < end {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{}", times[times.len() / 2].as_secs_f64() * 1e3);
    Ok(())
}
