//! What `pattn.Regressor` and `pattn.Model` ask of Rust.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::{Value, json};
use tch::{Kind, Tensor};

use super::objects::{Object, Reply};
use crate::Space;
use crate::model::{self, BATCH, Categories, Column, Data, Event, Fit, Forecast, Model, Readout, Settings, Target};
use crate::set::Set;

/// A model, or the fit that is going to make one.
#[derive(Default)]
struct Holder {
    model: Mutex<Option<Model>>,
    stop: AtomicBool,
    /// The messages of the fit that Python has not yet fetched, each after whether it is a warning.
    messages: Mutex<Vec<(bool, String)>>,
}

/// A column, whose cells are the next tensor: numbers, or places among `labels` with −1 for a gap.
#[derive(Deserialize)]
struct Feature {
    name: String,
    labels: Option<Vec<String>>,
    is_date: bool,
}

/// Rows with targets, whose tensors are the features, the targets and then any groups.
#[derive(Deserialize)]
struct Rows {
    features: Vec<Feature>,
    groups: Option<Feature>,
}

/// A fit. After the tensors of the rows comes any that the set has.
#[derive(Deserialize)]
struct Training {
    space: Space,
    targets: Vec<String>,
    settings: Settings,
    rows: Rows,
    validation: Option<Rows>,
    within: Option<Value>,
    source: Value,
}

/// What to read from a forecast.
#[derive(Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
enum Reading {
    Point { readout: Option<Readout> },
    Sample { count: usize, seed: u64 },
    Measure,
    Answers { count: usize },
    Region { coverage: f64 },
}

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
enum Request {
    /// Comes before all others.
    New,
    Fit(Box<Training>),
    Messages,
    Stop,
    Load {
        path: PathBuf,
    },
    Decode,
    Save {
        path: PathBuf,
    },
    Encode,
    Parts,
    Move {
        device: String,
    },
    Forecast {
        features: Vec<Feature>,
        read: Reading,
    },
    Evaluate {
        rows: Rows,
        coverage: f64,
    },
    /// The distances between two tensors of values, in the user's unit.
    Distance,
}

type Given = std::vec::IntoIter<Tensor>;

fn next(given: &mut Given) -> Result<Tensor> {
    given.next().context("a tensor is missing")
}

fn categories(labels: &[String], codes: &Tensor) -> Result<Categories> {
    let label = |code: i64| labels.get(usize::try_from(code).ok()?);
    Ok(Vec::<i64>::try_from(codes)?.into_iter().map(label).collect())
}

fn columns(features: Vec<Feature>, given: &mut Given) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for Feature { name, labels, is_date } in features {
        match labels.map(|labels| categories(&labels, &next(given)?)).transpose()? {
            Some(cells) if is_date => columns.extend(crate::table::date_features(&name, &cells)?),
            Some(cells) => columns.push(Column { name, values: model::Values::Categories(cells) }),
            None => columns.push(Column::numbers(name, next(given)?.try_into()?)),
        }
    }
    Ok(columns)
}

impl Rows {
    fn read(self, given: &mut Given, target: &Target) -> Result<Data> {
        let (features, points) = (columns(self.features, given)?, target.to_points(&next(given)?)?);
        let groups = self.groups.map(|groups| categories(&groups.labels.unwrap_or_default(), &next(given)?));
        Ok(Data { features, points, groups: groups.transpose()? })
    }
}

impl Reading {
    /// Tensors with one row for each of the forecast's, as the user keeps targets.
    fn of(&self, forecast: &Forecast, target: &Target, random: &mut Option<StdRng>) -> Result<Vec<Tensor>> {
        Ok(match *self {
            Self::Point { readout } => vec![target.to_values(&forecast.point(readout)?)],
            Self::Sample { count, seed } => {
                vec![
                    target
                        .to_values(&forecast.sample(count, random.get_or_insert_with(|| StdRng::seed_from_u64(seed)))?),
                ]
            }
            Self::Measure => vec![forecast.masses()],
            Self::Answers { count } => {
                let answers = forecast.answers(count)?;
                vec![target.to_values(&answers.points), answers.probabilities]
            }
            Self::Region { coverage } => {
                let region = forecast.region(coverage)?;
                vec![target.to_values(&region.centres), region.radii * target.distance_scale()]
            }
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn handle(object: &Object, request: Value, tensors: Vec<Tensor>) -> Result<Reply> {
    let (request, mut given) = (serde_json::from_value(request)?, tensors.into_iter());
    if matches!(request, Request::New) {
        object.set(Holder::default());
    }
    let holder = object.get::<Holder>().context("the object holds no model")?;
    let made = match request {
        Request::New => return Ok(Reply::default()),
        Request::Messages => return Ok((json!(std::mem::take(&mut *lock(&holder.messages))), vec![])),
        Request::Stop => {
            holder.stop.store(true, Ordering::Relaxed);
            return Ok(Reply::default());
        }
        Request::Load { path } => Model::load(&path)?,
        Request::Decode => Model::from_bytes(&Vec::<u8>::try_from(next(&mut given)?)?)?,
        Request::Fit(training) => fit(*training, given, &holder)?,
        request => return ask(lock(&holder.model).as_mut().context("the model is not fitted")?, request, given),
    };
    *lock(&holder.model) = Some(made);
    Ok(Reply::default())
}

fn fit(training: Training, mut given: Given, holder: &Holder) -> Result<Model> {
    let Training { space, targets, settings, rows, validation, within, source } = training;
    let values = given.as_slice().get(rows.features.len()).context("the targets are missing")?;
    let target = Target::infer(&space, settings.unit, &targets, values)?;
    lock(&holder.messages).push((false, format!("the target is {}", target.describe())));
    lock(&holder.messages).extend(target.warnings(values).into_iter().map(|warning| (true, warning)));
    let data = rows.read(&mut given, &target)?;
    let validation = validation.map(|rows| rows.read(&mut given, &target)).transpose()?;
    let within = within.map(|within| set(&within, given.next(), &target).context("`within`")).transpose()?;
    Fit { within, validation, source, ..Fit::new(target, settings) }.run(&data, &mut |event| {
        match event {
            Event::Message(message) => lock(&holder.messages).push((false, message)),
            Event::Warning(warning) => lock(&holder.messages).push((true, warning)),
            Event::Progress { .. } => {}
        }
        if holder.stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
}

/// The set that a path, allowed values or a stored set stands for.
fn set(within: &Value, tensor: Option<Tensor>, target: &Target) -> Result<Set> {
    match (within, &tensor) {
        (Value::String(path), _) => crate::table::read_set(path.as_ref(), target, &Default::default()),
        (Value::Bool(_), Some(values)) => Set::points(&target.to_points(values)?, target.space()),
        _ => Set::restore(within, tensor.as_ref()),
    }
}

fn ask(model: &mut Model, request: Request, mut given: Given) -> Result<Reply> {
    let target = model.target();
    Ok(match request {
        Request::Save { path } => model.save(&path).map(|()| Reply::default())?,
        Request::Encode => (Value::Null, vec![Tensor::from_slice(&model.to_bytes()?)]),
        Request::Parts => {
            let (content, tensors) = model.parts()?;
            let (names, mut tensors): (Vec<_>, Vec<_>) =
                tensors.into_iter().map(|(name, tensor)| (name, tensor.copy())).unzip();
            tensors.push(target.to_values(&model.baseline().particles()));
            (json!({ "content": content, "names": names }), tensors)
        }
        Request::Move { device } => {
            model.to_device(model::device(Some(&device))?);
            Reply::default()
        }
        Request::Forecast { features, read } => {
            let (columns, mut random) = (columns(features, &mut given)?, None);
            let mut pieces = Vec::new();
            if columns.first().is_some_and(|column| column.rows() > BATCH) {
                for forecast in model.forecasts(&columns)? {
                    pieces.push(read.of(&forecast, target, &mut random)?);
                }
            } else {
                pieces.push(read.of(&model.forecast(&columns)?, target, &mut random)?);
            }
            let join = |i: usize| Tensor::cat(&pieces.iter().map(|piece| &piece[i]).collect::<Vec<_>>(), 0);
            (Value::Null, (0..pieces[0].len()).map(join).collect())
        }
        Request::Evaluate { rows, coverage } => {
            (json!(model.evaluate(&rows.read(&mut given, target)?, coverage)?), vec![])
        }
        Request::Distance => {
            let mut points = || target.to_points(&next(&mut given)?.to_kind(Kind::Double));
            let distances = crate::distance(&points()?, &points()?, &target.space().to_string())?;
            (Value::Null, vec![distances * target.distance_scale()])
        }
        _ => unreachable!("`handle` answers the other requests"),
    })
}
