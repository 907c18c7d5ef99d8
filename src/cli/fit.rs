//! `pattn fit`.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use pattn::model::{Data, Event, Fit, Model, Settings};
use pattn::table::{Options, Roles, Training, counted, read_set};

use super::{check_out, note, rounded};

/// Train a model on a CSV file
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pattn fit train.csv --target wind_dir_deg --space angles --unit deg --out wind.safetensors
  pattn fit places.csv --target lat,lon --space sphere --unit deg --within land.geojson --out places.safetensors")]
pub struct Args {
    /// The training rows; - is standard input
    #[arg(value_name = "TRAIN.csv")]
    train: PathBuf,
    #[command(flatten)]
    roles: Roles,
    /// Where to write the model; a file there is replaced only once the new one is whole
    #[arg(long, value_name = "MODEL.safetensors")]
    out: PathBuf,
    /// Rows to stop and calibrate on, instead of rows held out of the training file
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// Keep predictions in a set: a CSV of allowed points, a GeoJSON region, or a box, ball or polytope in JSON
    #[arg(long, value_name = "FILE")]
    within: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    options: Options,
}

/// Ctrl-C ended the training, and this file holds the best model until then.
#[derive(Debug)]
pub struct Interrupted(PathBuf);

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "interrupted; the best model so far is in {}", self.0.display())
    }
}

impl std::error::Error for Interrupted {}

pub fn run(mut args: Args) -> Result<()> {
    let started = Instant::now();
    args.settings.check()?;
    check_out(
        &args.out,
        [Some(args.train.as_path()), args.validation.as_deref(), args.within.as_deref()].into_iter().flatten(),
    )?;
    let Training { examples, target, schema } =
        Training::read(&args.train, &args.options, &args.roles, &mut args.settings)?;
    let rows = counted(examples.data.points.size()[0] as usize, "row");
    note(format!("read {rows}; the target is {}", target.describe()));
    examples.notes.iter().for_each(note);
    let validation = args.validation.map(|path| schema.examples(&path, &target)).transpose()?;
    validation.iter().flat_map(|examples| &examples.notes).for_each(note);
    let within = args.within.map(|path| read_set(&path, &target, &args.options).context("--within")).transpose()?;

    let validation = validation.map(|examples| examples.data);
    let model =
        train(Fit { within, validation, source: schema.store(), ..Fit::new(target, args.settings) }, &examples.data)?;
    if model.interrupted() {
        let spare = spare_name(&args.out);
        model.save(&spare)?;
        return Err(Interrupted(spare).into());
    }
    model.save(&args.out)?;
    note(format!("wrote {} after {:.1} s", args.out.display(), started.elapsed().as_secs_f64()));
    Ok(())
}

/// Trains under a progress bar. The first Ctrl-C stops early, and a second gives up.
fn train(fit: Fit, data: &Data) -> Result<Model> {
    static STOP: AtomicBool = AtomicBool::new(false);
    ctrlc::set_handler(|| {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
        note("\nstopping, to keep the best model so far; Ctrl-C again quits without it");
    })?;
    let style = ProgressStyle::with_template("training {wide_bar} {percent:>3}% {elapsed:>3} {msg}")?;
    let bar = ProgressBar::new(1000).with_style(style);
    let mut quarter = 0;
    let model = fit.run(data, &mut |event| {
        match event {
            Event::Message(message) | Event::Warning(message) => bar.suspend(|| note(message)),
            Event::Progress { done, score } => {
                bar.set_position((1000.0 * done) as u64);
                if let Some(score) = score {
                    bar.set_message(format!("validation score {}", rounded(score)));
                }
                // A log file gets a few lines in place of the bar.
                if bar.is_hidden() && done >= f64::from(quarter) / 4.0 {
                    quarter = (4.0 * done) as u32 + 1;
                    note(format!("training {:>3.0}% {}", 100.0 * done, bar.message()).trim_end());
                }
            }
        }
        if STOP.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    bar.finish_and_clear();
    model
}

/// A name beside `out` that no file has.
fn spare_name(out: &Path) -> PathBuf {
    let name = |attempt| match attempt {
        1 => out.with_extension("interrupted.safetensors"),
        _ => out.with_extension(format!("interrupted-{attempt}.safetensors")),
    };
    (1..).map(name).find(|path| !path.exists()).expect("the names do not end")
}
