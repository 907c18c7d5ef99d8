//! `pattn paper`: one file for each experiment.

mod rates;

use anyhow::Result;

/// Repeat an experiment from the papers, or all of them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn paper
  pattn paper rates --out rates.svg")]
pub struct Args {
    #[command(subcommand)]
    experiment: Option<Experiment>,
}

#[derive(clap::Parser)]
enum Experiment {
    Rates(rates::Args),
}

pub fn run(args: Args) -> Result<()> {
    use clap::{CommandFactory, Parser};
    let every =
        || Experiment::command().get_subcommands().map(|it| Experiment::parse_from(["", it.get_name()])).collect();
    args.experiment.map_or_else(every, |chosen| vec![chosen]).into_iter().try_for_each(|experiment| match experiment {
        Experiment::Rates(args) => rates::run(args),
    })
}
