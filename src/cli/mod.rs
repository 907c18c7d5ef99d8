//! The command line: one file for each command.

mod compare;
mod eval;
mod fit;
mod paper;
mod predict;
mod report;
mod saved;
mod transport;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};
pub use fit::Interrupted;

/// Predictions that always lie in a given set, with honest uncertainty
#[derive(clap::Parser)]
#[command(
    name = "pattn",
    version,
    after_help = "Example:
  pattn fit train.csv --target wind_dir_deg --space angles --unit deg --out wind.safetensors
  pattn predict wind.safetensors test.csv"
)]
#[allow(clippy::large_enum_variant)] // there is only ever one
pub enum Command {
    Fit(fit::Args),
    Predict(predict::Args),
    Eval(eval::Args),
    Report(report::Args),
    Transport(transport::Args),
    Compare(compare::Args),
    Paper(paper::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Fit(args) => fit::run(args),
            Self::Predict(args) => predict::run(args),
            Self::Eval(args) => eval::run(args),
            Self::Report(args) => report::run(args),
            Self::Transport(args) => transport::run(args),
            Self::Compare(args) => compare::run(args),
            Self::Paper(args) => paper::run(args),
        }
    }
}

/// Tells the user something on stderr. If nobody is listening, the work goes on.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

/// Refuses an `out` that cannot be written, or that would replace one of `inputs`.
fn check_out<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    if let Ok(existing) = out.canonicalize() {
        let clash = inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == existing));
        ensure!(!clash, "--out {} would replace a file that this command reads; choose another name", out.display());
    }
    pattn::model::check_writable(out)
}

/// Parses a probability strictly between 0 and 1.
fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&p| p > 0.0 && p < 1.0).ok_or("expected a probability between 0 and 1, such as 0.9")
}

/// `number` to four significant digits.
fn rounded(number: f64) -> String {
    // Rounding first makes 9.99999 a number with two digits before the point.
    let number: f64 = format!("{number:.3e}").parse().unwrap_or(number);
    match number.abs() {
        0.0 => "0".into(),
        _ if number.is_nan() => "unknown".into(),
        1e-3..1e9 => format!("{number:.*}", (3.0 - number.abs().log10().floor()).max(0.0) as usize),
        _ => format!("{number:.3e}"),
    }
}

/// The same with a unit, which may be empty.
fn with_unit(number: f64, unit: &str) -> String {
    if unit.is_empty() || number.is_nan() { rounded(number) } else { format!("{} {unit}", rounded(number)) }
}
