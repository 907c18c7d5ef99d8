//! `pattn compare`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use pattn::Space;
use pattn::model::{Target, Unit};
use pattn::table::{Options, Reader};
use pattn::transport::{Comparison, Test};

use super::{note, rounded};

/// Measure how far apart two samples are, and test whether they could come from one distribution
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn compare real.csv generated.csv
  pattn compare june.csv july.csv --columns wind_dir_deg --space angles --unit deg --json")]
pub struct Args {
    /// The first sample, with a point in each row; - is standard input
    #[arg(value_name = "A.csv")]
    first: PathBuf,
    /// The second sample, whose columns are matched by name
    #[arg(value_name = "B.csv")]
    second: PathBuf,
    /// The columns that make a point [default: every column of numbers in A.csv]
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// Where the points lie, as for `pattn fit`
    #[arg(long, default_value = "euclidean")]
    space: Space,
    /// The unit of angles, and of the Wasserstein distances between them
    #[arg(long)]
    unit: Option<Unit>,
    #[command(flatten)]
    test: Test,
    /// Print JSON with every digit
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<()> {
    let first = Reader::open(&args.first, &args.options, &args.columns)?.numeric(&args.columns)?;
    first.notes.iter().for_each(note);
    let second = Reader::open(&args.second, &args.options, &first.names)?.numeric(&first.names)?;
    let target =
        Target::infer(&args.space, args.unit, &first.names, &first.values).map_err(|error| first.locate(error))?;
    note(format!("a point is {}", target.describe()));
    target.warnings(&first.values).iter().for_each(note);
    let [x, y] = [&first, &second].map(|table| target.to_points(&table.values).map_err(|error| table.locate(error)));
    let mut result = args.test.run([&x?, &y?], target.space())?;
    result.wasserstein_1 *= target.distance_scale();
    result.wasserstein_2 *= target.distance_scale();
    let all = [&first, &second].map(|table| table.values.size()[0]);
    for (what, [n, m]) in [("the distances use", result.rows), ("the test uses", result.tested_rows)] {
        if [n, m] != all {
            note(format!("{what} {n} and {m} of the {} and {} rows, drawn at random", all[0], all[1]));
        }
    }
    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&result)?)?);
    }
    let Comparison { wasserstein_1, wasserstein_2, mmd, mmd_squared, bandwidth, p_value, .. } = result;
    let names = ["wasserstein_1", "wasserstein_2", "mmd", "mmd_squared", "bandwidth", "p_value"];
    for (name, value) in names.into_iter().zip([wasserstein_1, wasserstein_2, mmd, mmd_squared, bandwidth, p_value]) {
        writeln!(out, "{name:<14} {}", rounded(value))?;
    }
    Ok(())
}
