//! `pattn paper rates`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use pattn::paper::rates::{self, Rate, SIZES, slope};
use plotters::prelude::{Circle, Color};

use crate::cli::report::chart::{Frame, MODEL, TRUTH, extent, label, line};
use crate::cli::{check_out, note};

/// Theorem D.1 of Lu and Lu: how fast W1, MMD and KSD fall with the size of a normal sample
#[derive(clap::Args)]
#[command(after_help = "Example:
  pattn paper rates --out rates.svg")]
pub struct Args {
    /// Samples to average at each size
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000), default_value_t = 20)]
    repeats: u32,
    /// The same seed gives the same samples
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Where to draw the log-log plots
    #[arg(long, value_name = "FILE.svg")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.out.iter().try_for_each(|out| check_out(out, []))?;
    tch::manual_seed(args.seed.into());
    let (rates, mut out) = (rates::run(args.repeats)?, io::stdout().lock());
    if let Some(path) = args.out {
        std::fs::write(&path, plots(&rates)?).with_context(|| format!("cannot write {}", path.display()))?;
        note(format!("wrote {}", path.display()));
    }
    writeln!(out, "discrepancy  dimension  fitted_slope  predicted_slope")?;
    for Rate { discrepancy, dimension, measured, predicted } in &rates {
        writeln!(out, "{discrepancy:<11}  {dimension:>9}  {:>12.3}  {:>15.3}", slope(measured), slope(predicted))?;
    }
    Ok(())
}

/// Dots for what was measured, and the predicted curve through their middle.
fn plots(rates: &[Rate]) -> Result<String> {
    let mut svg = r#"<svg xmlns="http://www.w3.org/2000/svg" width="990" height="580">"#.to_owned();
    svg += r#"<rect width="100%" height="100%" fill="white"/>"#;
    for (index, rate) in rates.iter().enumerate() {
        let sizes = SIZES.map(|size| (size as f64).log10());
        let [measured, mut predicted] =
            [&rate.measured, &rate.predicted].map(|y| y.iter().map(|y| y.log10()).collect::<Vec<_>>());
        let shift = (measured.iter().sum::<f64>() - predicted.iter().sum::<f64>()) / sizes.len() as f64;
        predicted.iter_mut().for_each(|y| *y += shift);
        let (x, y) = (extent(sizes.into_iter()), extent(measured.iter().chain(&predicted).copied()));
        let name = format!("log₁₀ {} in {}-d", rate.discrepancy, rate.dimension);
        let plot = Frame::named(x.clone(), y.clone(), ["log₁₀ n", &name]).svg(|chart| {
            line(chart, sizes.into_iter().zip(predicted), TRUTH.stroke_width(2))?;
            chart.draw_series(sizes.into_iter().zip(measured).map(|point| Circle::new(point, 4, MODEL.filled())))?;
            let at = |down: f64| (x.end - 0.3 * (x.end - x.start), y.end - down * (y.end - y.start));
            label(chart, &format!("dots: fitted {:.2}", slope(&rate.measured)), at(0.05))?;
            label(chart, &format!("line: predicted {:.2}", slope(&rate.predicted)), at(0.13))
        })?;
        svg += &format!(r#"<g transform="translate({} {})">{plot}</g>"#, index % 3 * 330, index / 3 * 290);
    }
    Ok(svg + "</svg>\n")
}
