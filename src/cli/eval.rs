//! `pattn eval`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use pattn::table::Examples;

use super::saved::Saved;
use super::{note, probability, rounded, with_unit};

/// Score a model on rows whose targets are known
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pattn eval wind.safetensors test.csv --json")]
pub struct Args {
    #[command(flatten)]
    saved: Saved,
    /// Rows with features and targets; - is standard input
    #[arg(value_name = "TEST.csv")]
    test: PathBuf,
    /// The probability with which regions should hold the truth
    #[arg(long, value_name = "P", value_parser = probability, default_value_t = 0.9)]
    coverage: f64,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (model, Examples { data, .. }) = args.saved.load_with(&args.test)?;
    let scores = model.evaluate(&data, args.coverage)?;
    model.check_coverage(args.coverage).unwrap_or_else(note);
    let (unit, mut out) = (model.target().distance_unit(), io::stdout().lock());
    if args.json {
        let mut object = serde_json::to_value(&scores)?;
        object["unit"] = unit.into();
        return Ok(writeln!(out, "{object}")?);
    }

    let constant = |score: String| format!("a constant forecast has {score}");
    let mut lines = vec![
        ("rows", scores.rows.to_string(), String::new()),
        (
            "mean_distance",
            with_unit(scores.mean_distance, unit),
            constant(with_unit(scores.baseline_mean_distance, unit)),
        ),
    ];
    lines.extend(
        scores.factors.iter().map(|f| ("", with_unit(f.mean_distance, f.unit), format!("in {}", f.columns.join(", ")))),
    );
    lines.extend([
        ("energy_score", rounded(scores.energy_score), constant(rounded(scores.baseline_energy_score))),
        ("max_violation", rounded(scores.max_violation), "the furthest that a prediction is from the set".into()),
        ("coverage", rounded(scores.coverage), format!("{} was asked for", args.coverage)),
        ("region_size", with_unit(scores.region_size, unit), "the radius of one ball as large as a region".into()),
        ("patches", rounded(scores.patches), "in a region, on average".into()),
    ]);
    for (name, value, remark) in lines {
        writeln!(out, "{}", format!("{name:<14} {value:<12} {remark}").trim_end())?;
    }
    Ok(())
}
