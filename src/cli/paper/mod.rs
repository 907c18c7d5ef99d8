//! `pattn paper`.

mod constrained;
mod rates;

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use pattn::paper::constrained::Experiment;

use super::report::chart::sheet;
use super::{check_out, note};

/// Repeat the papers' experiments, beside their published figures
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn paper --out paper.svg
  pattn paper square disk --repeats 500")]
pub struct Args {
    /// Which to run [default: all]
    #[arg(value_name = "EXPERIMENT")]
    experiments: Vec<Choice>,
    /// Random trials to average; paper 1 has 500 [default: 2, or 20 for rates]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    repeats: Option<u32>,
    /// The same seed gives the same trials
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// Where to draw the figures
    #[arg(long, value_name = "FILE.svg")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy)]
enum Choice {
    Constrained(Experiment),
    Rates,
}

impl ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        let constrained = Experiment::value_variants().iter().copied().map(Self::Constrained);
        constrained.chain([Self::Rates]).collect::<Vec<_>>().leak()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let Self::Constrained(experiment) = self else {
            let help = "Paper 2, Theorem D.1: how fast W1, MMD and KSD fall with the size of a sample";
            return Some(PossibleValue::new("rates").help(help));
        };
        experiment.to_possible_value()
    }
}

pub fn run(args: Args) -> Result<()> {
    args.out.iter().try_for_each(|out| check_out(out, []))?;
    let (mut plots, out) = (Vec::new(), &mut io::stdout().lock());
    for choice in if args.experiments.is_empty() { Choice::value_variants() } else { &args.experiments } {
        plots.extend(match *choice {
            Choice::Constrained(experiment) => constrained::run(experiment, args.repeats.unwrap_or(2), args.seed, out)?,
            Choice::Rates => rates::run(args.repeats.unwrap_or(20), args.seed, out)?,
        });
    }
    let Some(path) = args.out else {
        note("pass --out FILE.svg to draw the figures too");
        return Ok(());
    };
    std::fs::write(&path, sheet(&plots)).with_context(|| format!("cannot write {}", path.display()))?;
    note(format!("wrote {}", path.display()));
    Ok(())
}
