//! The pictures of a whole model: training, calibration and errors.

use anyhow::Result;
use pattn::model::Checkpoint;
use plotters::prelude::*;

use super::chart::{FINE, Frame, MODEL, MUTED, TRUTH, extent, line, pen};

/// Each network's loss on its training and validation rows.
pub fn training(curve: &[Checkpoint]) -> Result<String> {
    let steps = curve.iter().map(|point| point.step).max().unwrap_or(0).max(1) as f64;
    let losses = extent(curve.iter().flat_map(|point| [point.train, point.validation]));
    Frame::named(0.0..steps, losses, ["step", "loss"]).svg(|chart| {
        let mut members: Vec<_> = curve.iter().map(|point| point.member).collect();
        members.sort_unstable();
        members.dedup();
        for member in members {
            let series = |loss: fn(&Checkpoint) -> f64| {
                let own = curve.iter().filter(move |point| point.member == member && loss(point).is_finite());
                own.map(move |point| (point.step as f64, loss(point)))
            };
            line(chart, series(|point| point.train), pen(MUTED, 1))?;
            line(chart, series(|point| point.validation), pen(MODEL, 2))?;
        }
        Ok(())
    })
}

/// How often regions held the truth, against how often they should have.
pub fn calibration(pairs: &[(f64, f64)]) -> Result<String> {
    Frame::named(0.0..1.0, 0.0..1.0, ["coverage asked for", "coverage on these rows"]).svg(|chart| {
        line(chart, [(0.0, 0.0), (1.0, 1.0)], pen(MUTED, 1))?;
        line(chart, pairs.iter().copied(), pen(MODEL, 2))?;
        chart.draw_series(pairs.iter().map(|&pair| Circle::new(pair, FINE * 3, MODEL.filled())))?;
        Ok(())
    })
}

/// The share of rows within each distance, for the model and for a constant forecast. Both are sorted.
pub fn errors(model: &[f64], constant: &[f64], unit: &str) -> Result<String> {
    let ends = [model, constant].map(|sorted| sorted[(sorted.len() - 1) * 99 / 100]);
    let widest = extent(ends.into_iter().chain([0.0])).end;
    let name = if unit.is_empty() { "distance".into() } else { format!("distance ({unit})") };
    Frame::named(0.0..widest, 0.0..1.0, [&name, "share of rows within it"]).svg(|chart| {
        for (sorted, colour) in [(constant, TRUTH), (model, MODEL)] {
            let share = |distance: f64| sorted.partition_point(|&error| error <= distance) as f64 / sorted.len() as f64;
            let distances = (0..=250).map(|step| widest * f64::from(step) / 250.0);
            line(chart, distances.map(|distance| (distance, share(distance))), pen(colour, 2))?;
        }
        Ok(())
    })
}
