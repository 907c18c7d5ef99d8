//! `pattn report`.

pub mod chart;
mod forecast;
mod gallery;
mod page;
mod summary;
mod view;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::saved::Saved;
use super::{check_out, note, probability};

/// Write one self-contained HTML page of scores and pictures
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pattn report wind.safetensors test.csv --out wind.html")]
pub struct Args {
    #[command(flatten)]
    saved: Saved,
    /// Rows with features and targets; - is standard input
    #[arg(value_name = "TEST.csv")]
    test: PathBuf,
    /// Where to write the page
    #[arg(long, value_name = "FILE.html")]
    out: PathBuf,
    /// The probability with which regions should hold the truth
    #[arg(long, value_name = "P", value_parser = probability, default_value_t = 0.9)]
    coverage: f64,
}

pub fn run(args: Args) -> Result<()> {
    check_out(&args.out, [args.saved.model.as_path(), &args.test])?;
    let (model, examples) = args.saved.load_with(&args.test)?;
    model.check_coverage(args.coverage).unwrap_or_else(note);
    let page = page::Page {
        files: [&args.saved.model, &args.test].map(|path| path.file_name().unwrap_or_default().display().to_string()),
        model: &model,
        coverage: args.coverage,
        scores: model.evaluate(&examples.data, args.coverage)?,
        gallery: gallery::Gallery::new(&model, &examples, args.coverage)?,
    };
    fs::write(&args.out, page.html()?).with_context(|| format!("cannot write {}", args.out.display()))?;
    note(format!("wrote {}", args.out.display()));
    Ok(())
}
