//! `pattn predict`.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use pattn::model::{BATCH, Forecast, PATCHES, Readout, Target};
use pattn::table::{Table, Writer};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tch::{Kind, Tensor};

use super::saved::{Saved, Unseen};
use super::{note, probability};

/// The most numbers to hold at once; wide rows come in smaller batches.
const MOST_NUMBERS: usize = 1 << 21;

/// Write a prediction for each row of a CSV file, as CSV on standard output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn predict wind.safetensors test.csv > forecasts.csv
  pattn predict wind.safetensors test.csv --keep station --answers 2 --coverage 0.9")]
pub struct Args {
    #[command(flatten)]
    saved: Saved,
    /// The rows to predict; - is standard input
    #[arg(value_name = "DATA.csv")]
    data: PathBuf,
    /// Columns to copy to the output
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    keep: Vec<String>,
    /// Add this many random draws from each forecast
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000), default_value_t = 0)]
    samples: u32,
    /// Add this many of the likeliest distinct answers, with their probabilities
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=PATCHES as i64), default_value_t = 0)]
    answers: u32,
    /// Add the patches of a region that holds the truth with this probability
    #[arg(long, value_name = "P", value_parser = probability)]
    coverage: Option<f64>,
    /// Add whether that region holds the point in these columns, which are written like the target
    #[arg(long, value_name = "COL,…", value_delimiter = ',', requires = "coverage")]
    contains: Vec<String>,
    /// How a forecast becomes one point [default: as the model was fitted]
    #[arg(long, value_enum)]
    readout: Option<Readout>,
    /// The same seed gives the same draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: Args) -> Result<()> {
    let (model, schema) = args.saved.load()?;
    args.readout.map(|readout| model.check_readout(readout)).transpose()?;
    args.coverage.map(|coverage| model.check_coverage(coverage)).transpose()?;
    let (target, width) = (model.target(), model.target().columns().len());
    let (mut reader, _, features) = schema.open(&args.data, &[])?;
    let (keep, asked) = (reader.find(&args.keep)?, reader.find(&args.contains)?);
    ensure!(
        [0, width].contains(&asked.len()),
        "--contains expected {width} columns like the target's, got {}",
        asked.len()
    );
    // With no other column to fill, that is how a program writes a row whose features are all missing.
    if features.len() == reader.names().len() {
        reader.keep_empty_rows();
    }
    let predicted = args.names(target);
    let header = [kept_names(keep.iter().map(|&place| &reader.names()[place]), &predicted), predicted.clone()].concat();
    let places = [keep.as_slice(), &asked, &features].concat();

    let (mut random, mut unseen, mut out) = (StdRng::seed_from_u64(args.seed), Unseen::default(), None);
    loop {
        let mut table = reader.read_batch(&places, (MOST_NUMBERS / (header.len() + places.len())).clamp(1, BATCH))?;
        if table.rows() == 0 {
            break;
        }
        let (kept, asked) = (table.take(keep.len()), table.take(asked.len()));
        let features = schema.features(table)?;
        unseen.note(&model, &features);
        let forecast = model.forecast(&features)?;
        let numbers = Vec::<f64>::try_from(args.numbers(&forecast, target, &asked, &mut random)?.flatten(0, -1))?;
        // Nothing is written, not even the header, until the first rows have proved sound.
        let out = match &mut out {
            Some(out) => out,
            None => out.insert(Writer::new(io::stdout().lock(), &header)?),
        };
        for (row, numbers) in numbers.chunks(predicted.len()).enumerate() {
            kept.columns.iter().try_for_each(|cells| out.text(cells.get(row)))?;
            out.numbers(numbers)?;
            out.end_row()?;
        }
        out.flush()?;
    }
    reader.blank_lines().into_iter().for_each(note);
    Ok(())
}

impl Args {
    /// The names of the columns that [`Args::numbers`] gives.
    fn names(&self, target: &Target) -> Vec<String> {
        let patches = if self.coverage.is_some() { PATCHES as u32 } else { 0 };
        let mut names = target.columns().to_vec();
        for (kind, count, figure) in [
            ("sample", self.samples, None),
            ("answer", self.answers, Some("probability")),
            ("patch", patches, Some("radius")),
        ] {
            for index in 1..=count {
                names.extend(target.columns().iter().map(|column| format!("{column}_{kind}{index}")));
                names.extend(figure.map(|figure| format!("{kind}{index}_{figure}")));
            }
        }
        names.extend((!self.contains.is_empty()).then(|| "in_region".into()));
        names
    }

    /// `[rows, columns]`, with NaN for an empty cell.
    fn numbers(&self, forecast: &Forecast, target: &Target, asked: &Table, random: &mut StdRng) -> Result<Tensor> {
        let with_figure = |points, figure: Tensor| {
            Tensor::cat(&[target.to_values(points), figure.to_kind(Kind::Double).unsqueeze(-1)], -1).flatten(1, 2)
        };
        let mut blocks = vec![target.to_values(&forecast.point(self.readout)?)];
        if self.samples > 0 {
            blocks.push(target.to_values(&forecast.sample(self.samples as usize, random)?).flatten(1, 2));
        }
        let answers = (self.answers > 0).then(|| forecast.answers(self.answers as usize)).transpose()?;
        blocks.extend(
            answers.as_ref().map(|answers| with_figure(&answers.points, answers.probabilities.shallow_clone())),
        );
        let region = self.coverage.map(|coverage| forecast.region(coverage)).transpose()?;
        blocks.extend(
            region.as_ref().map(|region| with_figure(&region.centres, &region.radii * target.distance_scale())),
        );
        if let Some(region) = region.as_ref().filter(|_| !asked.columns.is_empty()) {
            // A row with no point to ask about asks about its prediction, and the answer is left blank.
            let values = asked.numbers()?;
            let absent = values.isnan().any_dim(1, true);
            let points =
                target.to_points(&blocks[0].where_self(&absent, &values)).map_err(|error| asked.locate(error))?;
            blocks.push(region.contains(&points)?.to_kind(Kind::Double).unsqueeze(1).masked_fill(&absent, f64::NAN));
        }
        Ok(Tensor::cat(&blocks, 1))
    }
}

/// `names`, with `_input` added to any that a predicted column has too.
fn kept_names<'a>(names: impl Iterator<Item = &'a String>, predicted: &[String]) -> Vec<String> {
    let mut taken: HashSet<_> = predicted.iter().map(|name| name.to_lowercase()).collect();
    let unique = |name: &String| {
        let mut name = name.clone();
        while !taken.insert(name.to_lowercase()) {
            name += "_input";
        }
        name
    };
    names.map(unique).collect()
}
