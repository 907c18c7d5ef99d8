//! The table and the figures of paper 2's rates.

use std::io::Write;

use anyhow::Result;
use pattn::paper::rates::{self, Rate, SIZES, slope};
use plotters::prelude::{Circle, Color};

use crate::cli::report::chart::{Frame, MODEL, TRUTH, extent, label, line, pen};

/// Prints the table, and returns the plots.
pub fn run(repeats: u32, seed: u32, out: &mut impl Write) -> Result<Vec<String>> {
    tch::manual_seed(seed.into());
    let rates = rates::run(repeats)?;
    writeln!(out, "discrepancy  dimension  fitted_slope  predicted_slope")?;
    for Rate { discrepancy, dimension, measured, predicted } in &rates {
        writeln!(out, "{discrepancy:<11}  {dimension:>9}  {:>12.3}  {:>15.3}", slope(measured), slope(predicted))?;
    }
    rates.iter().map(plot).collect()
}

/// Dots for what was measured, and the predicted curve through their middle.
fn plot(rate: &Rate) -> Result<String> {
    let sizes = SIZES.map(|size| (size as f64).log10());
    let [measured, mut predicted] =
        [&rate.measured, &rate.predicted].map(|y| y.iter().map(|y| y.log10()).collect::<Vec<_>>());
    let shift = (measured.iter().sum::<f64>() - predicted.iter().sum::<f64>()) / sizes.len() as f64;
    predicted.iter_mut().for_each(|y| *y += shift);
    let (x, y) = (extent(sizes.into_iter()), extent(measured.iter().chain(&predicted).copied()));
    let name = format!("log₁₀ {} in {}-d", rate.discrepancy, rate.dimension);
    Frame::named(x.clone(), y.clone(), ["log₁₀ n", &name]).plot(|chart| {
        line(chart, sizes.into_iter().zip(predicted), pen(TRUTH, 2))?;
        chart.draw_series(sizes.into_iter().zip(measured).map(|point| Circle::new(point, 14, MODEL.filled())))?;
        let at = |down: f64| (x.end - 0.3 * (x.end - x.start), y.end - down * (y.end - y.start));
        label(chart, &format!("dots: fitted {:.2}", slope(&rate.measured)), at(0.05))?;
        label(chart, &format!("line: predicted {:.2}", slope(&rate.predicted)), at(0.13))
    })
}
