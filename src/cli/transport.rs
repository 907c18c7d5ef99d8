//! `pattn transport`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use pattn::model::{self, BadRow};
use pattn::set::Set;
use pattn::table::{Options, Reader, Writer, counted};
use pattn::transport::{self, Solver, Source, Transport};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tch::{Kind, Tensor};

use super::{check_out, note, probability};

/// Numbers that are read or written at a time.
const BATCH: usize = 1 << 18;

/// Split a source distribution into one cell for each of some weighted points, by optimal transport
#[derive(clap::Args)]
#[command(after_help = "Example:
  pattn transport fit points.csv --out map.safetensors
  pattn transport sample map.safetensors --count 1000")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Fit(Fit),
    Sample(Sample),
    Assign(Assign),
}

/// Fit the map that sends a source to the points of a CSV file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn transport fit points.csv --out map.safetensors
  pattn transport fit depots.csv --columns x,y --mass capacity --source county.geojson --out depots.safetensors")]
struct Fit {
    /// The points; - is standard input
    #[arg(value_name = "POINTS.csv")]
    points: PathBuf,
    /// The columns that make a point [default: every column of numbers but --mass]
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    columns: Vec<String>,
    /// The column of the points' masses [default: equal masses]
    #[arg(long, value_name = "COL")]
    mass: Option<String>,
    /// normal, uniform (on the unit cube), or a JSON or GeoJSON file of a set to be uniform on
    #[arg(long, default_value = "normal")]
    source: PathBuf,
    /// Stop once at most this share of the mass is in the wrong cell
    #[arg(long, value_name = "SHARE", value_parser = probability, default_value_t = transport::Options::default().tolerance)]
    tolerance: f64,
    /// Otherwise stop after this long
    #[arg(long, default_value_t = transport::Options::default().seconds)]
    seconds: f64,
    /// The same seed gives the same map, unless time runs short
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    device: Option<String>,
    /// Where to write the map; a file there is replaced only once the new one is whole
    #[arg(long, value_name = "MAP.safetensors")]
    out: PathBuf,
    #[command(flatten)]
    options: Options,
}

/// Write the points that fresh samples of the source go to, as CSV on standard output
#[derive(clap::Args)]
#[command(after_help = "Example:
  pattn transport sample map.safetensors --count 1000 > generated.csv")]
struct Sample {
    /// A map with a normal or uniform source
    map: PathBuf,
    /// How many
    #[arg(long, value_name = "N")]
    count: usize,
    /// The same seed gives the same samples
    #[arg(long, default_value_t = 0)]
    seed: u32,
}

/// Write the point that each row of a CSV file goes to, and its index from 0, as CSV on standard output
#[derive(clap::Args)]
#[command(after_help = "Example:
  pattn transport assign depots.safetensors customers.csv > deliveries.csv")]
struct Assign {
    /// A map from `pattn transport fit` or from Python
    map: PathBuf,
    /// Places in the source; - is standard input
    #[arg(value_name = "DATA.csv")]
    data: PathBuf,
    /// Their columns [default: named as the points' were]
    #[arg(long, value_name = "COL,…", value_delimiter = ',')]
    columns: Vec<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Fit(fit) => fit.run(),
        Action::Sample(sample) => sample.run(),
        Action::Assign(assign) => assign.run(),
    }
}

impl Fit {
    fn run(self) -> Result<()> {
        check_out(&self.out, [self.points.as_path(), &self.source])?;
        let device = model::device(self.device.as_deref())?;
        let (columns, points, mass) = self.read()?;
        note(format!(
            "read {} with the coordinates {}",
            counted(points.size()[0] as usize, "point"),
            columns.join(", ")
        ));
        let (source, set) = match self.source.to_str() {
            Some("normal") => (Source::Normal, None),
            Some("uniform") => (Source::Uniform, None),
            _ => {
                let given = self.source.display();
                ensure!(Set::is_json(&self.source), "--source expected normal, uniform or a JSON file, got `{given}`");
                (Source::Custom, Some(Set::read(&self.source, &format!("euclidean:{}", columns.len()).parse()?)?))
            }
        };
        let (tolerance, seconds, mut random) = (self.tolerance, self.seconds, StdRng::seed_from_u64(self.seed.into()));
        tch::manual_seed(self.seed.into());
        let options = transport::Options { tolerance, seconds, ..Default::default() };
        let mut solver = Solver::new(&points.to_device(device), mass.as_ref(), source, options)?;
        let bar =
            ProgressBar::new(1000).with_style(ProgressStyle::with_template("fitting {wide_bar} {elapsed:>3} {msg}")?);
        while let Some(count) = solver.wanted() {
            solver.step(set.as_ref().map(|set| set.sample(count, random.random())).transpose()?.as_ref())?;
            let (done, words) = solver.progress();
            bar.set_position((1000.0 * done) as u64);
            bar.set_message(words);
        }
        bar.finish_and_clear();
        let mut map = solver.finish()?;
        map.columns = columns;
        map.save(&self.out)?;
        note(format!("{}{}", map.report(), if map.report().converged { "" } else { "; raise --seconds to lower it" }));
        note(format!("wrote {}", self.out.display()));
        Ok(())
    }

    /// The names of the coordinates, the points, and their masses.
    fn read(&self) -> Result<(Vec<String>, Tensor, Option<Tensor>)> {
        let named = [self.columns.as_slice(), self.mass.as_slice()].concat();
        let reader = Reader::open(&self.points, &self.options, &named)?;
        let mass = reader.find(self.mass.as_slice())?.first().map(|&place| reader.names()[place].clone());
        let mut table = reader.numeric(if self.columns.is_empty() { &[] } else { &named })?;
        table.notes.iter().for_each(note);
        let Some(name) = mass else { return Ok((table.names, table.values, None)) };
        let place = table.names.iter().position(|known| *known == name);
        let place = place.with_context(|| format!("--mass expected a column of numbers, got `{name}`"))?;
        table.names.remove(place);
        ensure!(!table.names.is_empty(), "expected a column of numbers besides --mass");
        let [before, mass, after] = [(0, place), (place, place + 1), (place + 1, usize::MAX / 2)]
            .map(|(start, end)| table.values.slice(1, start as i64, end as i64, 1));
        if let Some(row) = first_row(&mass.lt(0.0)) {
            return Err(table.locate(BadRow { row, reason: "expected a mass of at least 0".into() }.into()));
        }
        Ok((table.names, Tensor::cat(&[before, after], 1), Some(mass.squeeze_dim(1))))
    }
}

/// The first row in which `faults [rows, columns]` holds.
fn first_row(faults: &Tensor) -> Option<usize> {
    faults.nonzero().f_int64_value(&[0, 0]).ok().map(|row| row as usize)
}

/// The map at `path`, with names for its coordinates even if it was fitted without.
fn load(path: &Path) -> Result<Transport> {
    let mut map = Transport::load(path)?;
    if map.columns.is_empty() {
        map.columns = (1..=map.points().size()[1]).map(|coordinate| format!("x{coordinate}")).collect();
    }
    Ok(map)
}

impl Sample {
    fn run(self) -> Result<()> {
        let map = load(&self.map)?;
        let own = map.source() == Source::Custom;
        ensure!(!own, "the map has a source of your own, which its file does not keep; use `pattn transport assign`");
        tch::manual_seed(self.seed.into());
        let (mut out, batch) = (Writer::new(io::stdout().lock(), &map.columns)?, BATCH.div_ceil(map.columns.len()));
        (0..self.count).step_by(batch).try_for_each(|done| out.tensor(&map.sample(batch.min(self.count - done))?))?;
        out.flush()
    }
}

impl Assign {
    fn run(self) -> Result<()> {
        let map = load(&self.map)?;
        let (names, width) = (if self.columns.is_empty() { &map.columns } else { &self.columns }, map.columns.len());
        ensure!(names.len() == width, "--columns expected {}, got {}", counted(width, "name"), names.len());
        let mut reader = Reader::open(&self.data, &self.options, names)?;
        let (places, mut out) = (reader.find(names)?, None);
        let mut index = "index".to_owned();
        while map.columns.iter().any(|name| name.eq_ignore_ascii_case(&index)) {
            index.insert_str(0, "point_");
        }
        let header = [&[index][..], &map.columns].concat();
        loop {
            let table = reader.read_batch(&places, BATCH.div_ceil(width))?;
            if table.rows() == 0 {
                reader.blank_lines().into_iter().for_each(note);
                return Ok(());
            }
            let x = table.numbers()?;
            if let Some(row) = first_row(&x.isnan()) {
                return Err(table
                    .locate(BadRow { row, reason: "a value is missing; fill it in or delete the row".into() }.into()));
            }
            let cells = map.assign(&x)?;
            let rows =
                [cells.unsqueeze(1), map.points().index_select(0, &cells)].map(|part| part.to_kind(Kind::Double));
            if out.is_none() {
                out = Some(Writer::new(io::stdout().lock(), &header)?);
            }
            out.iter_mut().try_for_each(|out| out.tensor(&Tensor::cat(&rows, 1)))?;
        }
    }
}
