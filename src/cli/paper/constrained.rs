//! The table and the figures of one of paper 1's experiments.

use std::io::Write;

use anyhow::{Context, Result};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressIterator};
use ndarray::Array1;
use pattn::paper::constrained::{Experiment, Method, Outcome, Trial};
use plotters::prelude::{Circle, Color, RGBColor};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tch::Tensor;

use crate::cli::report::chart::{Chart, Frame, INK, MODEL, MUTED, Point, TRUTH, extent, label_in, line, pen};

/// The methods that are drawn. The first three have the paper's colours.
const DRAWN: [(Method, RGBColor); 4] = [
    (Method::Mlp, MODEL),
    (Method::Transformer, TRUTH),
    (Method::PTransformer, RGBColor(0x1b, 0x9e, 0x4b)),
    (Method::Default, INK),
];

/// Prints the table, and returns the plots.
pub fn run(experiment: Experiment, repeats: u32, seed: u32, out: &mut impl Write) -> Result<Vec<String>> {
    let about = experiment.to_possible_value().context("every experiment has a name")?;
    writeln!(out, "{} ({})", about.get_name(), about.get_help().context("every experiment is described")?)?;
    let trial = |repeat| experiment.run(&mut StdRng::seed_from_u64(u64::from(seed) << 32 | u64::from(repeat)));
    let bar = ProgressBar::new(repeats.into()).with_finish(indicatif::ProgressFinish::AndClear);
    let trials = (0..repeats).progress_with(bar).map(trial).collect::<Result<Vec<_>>>()?;

    writeln!(out, "{:22}  {:19}  {:9}  {:19}  published", "method", "MSE", "published", "distance to K")?;
    let mut means = Vec::new();
    for (index, (name, _)) in Method::ALL.iter().enumerate() {
        let scores: [fn(&Outcome) -> f64; 2] = [|outcome| outcome.squared_error, |outcome| outcome.distance];
        let scores =
            scores.map(|score| trials.iter().map(|trial| score(&trial.outcomes[index])).collect::<Array1<_>>());
        means.push(scores.each_ref().map(|values| values.sum() / f64::from(repeats)));
        let [error, distance] = [0, 1].map(|i| {
            let published = experiment.published().get(index).map_or("–".into(), |pair| format!("{:.2e}", pair[i]));
            format!("{:19}  {published:9}", format!("{:.2e} ± {:.1e}", means[index][i], scores[i].std(0.0)))
        });
        writeln!(out, "{name:22}  {error}  {}", distance.trim_end())?;
    }
    writeln!(out)?;
    plots(about.get_name(), &trials[0], &means)
}

/// The first two coordinates.
fn flat(points: &Tensor) -> Result<Vec<Point>> {
    Ok(Vec::<Vec<f64>>::try_from(points)?.iter().map(|point| (point[0], point[1])).collect())
}

fn dots(chart: &mut Chart, points: &[Point], size: u32, colour: RGBColor) -> Result<()> {
    chart.draw_series(points.iter().map(|&point| Circle::new(point, size, colour.mix(0.75).filled())))?;
    Ok(())
}

/// K with its particles, K with the predictions, and the trade-off between the two scores.
fn plots(name: &str, trial: &Trial, means: &[[f64; 2]]) -> Result<Vec<String>> {
    let (outline, particles) = (flat(&trial.outline)?, flat(&trial.particles)?);
    let predictions = DRAWN.iter().map(|(method, _)| flat(&trial.outcomes[*method as usize].predictions));
    let predictions = predictions.collect::<Result<Vec<_>>>()?;
    let all = || outline.iter().chain(predictions.iter().flatten());
    let plane = |what: &str| {
        Frame::named(extent(all().map(|p| p.0)), extent(all().map(|p| p.1)), [&format!("{name}: {what}"), ""])
    };
    let with_particles = plane("particles").plot(|chart| {
        line(chart, outline.clone(), pen(MUTED, 1))?;
        dots(chart, &particles, 6, RGBColor(0x75, 0x4f, 0xb3))
    })?;
    let with_predictions = plane("predictions").plot(|chart| {
        line(chart, outline.clone(), pen(MUTED, 1))?;
        DRAWN.iter().zip(&predictions).try_for_each(|((_, colour), points)| dots(chart, points, 8, *colour))
    })?;
    let top = DRAWN.iter().flat_map(|(method, _)| means[*method as usize]).fold(1e-12, f64::max) * 1.5;
    let trade_off = Frame::named(0.0..1.0, 0.0..top, ["λ", "λ MSE + (1 − λ) distance"]).plot(|chart| {
        DRAWN.iter().zip(0..).try_for_each(|(&(method, colour), place)| {
            let [error, distance] = means[method as usize];
            line(chart, [(0.0, distance), (1.0, error)], pen(colour, 2))?;
            label_in(chart, Method::ALL[method as usize].0, (0.5, top * (0.96 - 0.07 * f64::from(place))), colour)
        })
    })?;
    Ok(vec![with_particles, with_predictions, trade_off])
}
