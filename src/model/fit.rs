//! From data to a calibrated model.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;
use tch::{Device, Kind, Tensor};

use super::chart::{Chart, factor_scales};
use super::course::Rows;
use super::direct::Direct;
use super::encoder::{Encoder, Inputs};
use super::folds::{Folds, choose};
use super::held_out::HeldOut;
use super::pool::Pool;
use super::school::School;
use super::train::Outcome;
use super::{About, Data, Loss, Model, Readout, Settings, Target, clusters, device, readout};
use crate::kernel::runtime::with_autograd;
use crate::set::Set;

const FEWEST_ROWS: usize = 4;
/// Scales and spreads come from at most this many rows.
const SAMPLE: usize = 16_384;

/// What [`Fit::run`] reports as it goes.
pub enum Event {
    /// Something that the user should know, such as how a column was read.
    Message(String),
    /// Something that may not be what the user meant, such as a column left out.
    Warning(String),
    /// Training has moved on.
    Progress {
        /// From 0 to 1. It jumps when training is going to end early.
        done: f64,
        /// The best score on held-out rows so far.
        score: Option<f64>,
    },
}

/// Everything about a fit but its training rows.
///
/// ```
/// use pattn::model::{Column, Data, Fit, Settings, Target, Unit};
///
/// let hours: Vec<f64> = (0..240).map(|i| f64::from(i * 7 % 24)).collect();
/// let bearings = (tch::Tensor::from_slice(&hours) * 15.0).unsqueeze(1);
/// let target = Target::infer(&"angles".parse()?, Some(Unit::Deg), &["sun".into()], &bearings)?;
/// let features = vec![Column::numbers("hour", hours)];
/// let data = Data { features, points: target.to_points(&bearings)?, groups: None };
/// let settings = Settings { steps: Some(200), ..Settings::default() };
/// let model = Fit::new(target, settings).run(&data, &mut |_| std::ops::ControlFlow::Continue(()))?;
///
/// let point = model.forecast(&[Column::numbers("hour", vec![6.0])])?.point(None)?;
/// assert!((model.target().to_values(&point).double_value(&[0, 0]) - 90.0).abs() < 5.0);
/// # anyhow::Ok(())
/// ```
pub struct Fit {
    /// What is predicted.
    pub target: Target,
    /// How to fit.
    pub settings: Settings,
    /// The set that predictions must lie in, if not the whole space.
    pub within: Option<Set>,
    /// Rows to stop training and to calibrate on. Without them, training rows are held out.
    pub validation: Option<Data>,
    /// Anything that the caller wants kept in the model, such as how it read the data.
    pub source: Value,
}

impl Fit {
    /// A fit over the whole space, with no separate validation rows.
    pub fn new(target: Target, settings: Settings) -> Self {
        Self { target, settings, within: None, validation: None, source: Value::Null }
    }

    /// Trains a model. If `watch` breaks at a step of progress, returns the best model so far.
    pub fn run(self, data: &Data, watch: &mut dyn FnMut(Event) -> ControlFlow<()>) -> Result<Model> {
        with_autograd(|| self.run_recording(data, watch))
    }

    fn run_recording(mut self, data: &Data, watch: &mut dyn FnMut(Event) -> ControlFlow<()>) -> Result<Model> {
        self.settings.check()?;
        let (tuning, device) = (self.settings.tuning()?, device(self.settings.device.as_deref())?);
        let rows = data.rows(self.target.space())?;
        ensure!(rows >= FEWEST_ROWS, "expected at least {FEWEST_ROWS} rows with a target, got {rows}");
        let mut random = StdRng::seed_from_u64(self.settings.seed);
        let (encoder, mut messages) = Encoder::fit(&data.features, &self.settings)?;
        let (inputs, points) = self.all_rows(&encoder, data)?;
        let sample = points.index_select(0, &choose(&(0..rows as i64).collect::<Vec<_>>(), SAMPLE, &mut random));
        let set = self.settle_space(&sample, &points.narrow(0, 0, rows as i64), &mut messages)?;
        let chart = Chart::new(set.space(), &sample);
        let targets = chart.coordinates(&points);
        let (folds, how) = match inputs.rows() - rows {
            0 => Folds::choose(
                &self.target.to_values(&points),
                &targets,
                data.groups.as_ref(),
                tuning.members,
                &mut random,
            ),
            held => (Folds::last(inputs.rows(), held), format!("validating on the {held} rows given")),
        };
        for message in messages.into_iter().chain([Event::Message(how)]) {
            let _ = watch(message);
        }

        let Pool { particles, slots } = match &tuning.anchored {
            Some(sizes) => {
                let targets = points.index_select(0, &choose(&folds.used(), SAMPLE.max(tuning.particles), &mut random));
                Pool::anchored(&set, &targets, tuning.particles, sizes, &mut random)?
            }
            None => Pool::new(&set, &points, &folds.used(), tuning.particles, &mut random)?,
        };
        let coordinates = chart.coordinates(&particles);
        let all = Rows { inputs, targets }.map(|tensor| tensor.to_device(device));
        let mut school = School { all, encoder: &encoder, tuning, folds: &folds, spread: chart.spread, random, watch };
        let seen = [&coordinates, &chart.whiten(&coordinates)].map(|tensor| tensor.to_device(device));
        let (members, Outcome { curve, interrupted, rates }) = match tuning.anchored {
            Some(sizes) => school.anchored(sizes, &seen[0])?,
            None => school.attending(&seen, &slots)?,
        };

        let met = Tensor::from_slice(&slots.targets.iter().map(|slot| slot.particle).collect::<Vec<_>>());
        let resolution = clusters::resolution(&coordinates, &met)?;
        let least_spread = chart.spread * (resolution / 16.0).max(1e-9);
        let (Self { target, settings, source, .. }, features) = (self, encoder.clone());
        let count = particles.size()[0] as usize;
        let mut model = Model {
            about: About {
                target,
                settings,
                features,
                resolution,
                least_spread,
                pull: None,
                curve,
                interrupted,
                source,
            },
            set,
            members,
            direct: None,
            prior: slots.prior(count).to_device(device),
            marginal: (met.bincount::<Tensor>(None, count as i64) / met.numel() as f64).to_kind(Kind::Float),
            particles: particles.to_device(device),
            coordinates,
            calibration: Vec::new(),
        };
        let held = HeldOut::new(&folds, &slots, &points, &school.all.inputs, tuning.members, &mut school.random);
        model.calibration = held.calibrate(&model)?;
        if interrupted || tuning.anchored.is_some() {
            return Ok(model);
        }
        if let Some(frame) = chart.frame().filter(|_| tuning.loss == Loss::EnergyScore) {
            let Some(networks) = school.direct()? else { return Ok(model.cut_short()) };
            let (low, high) = model.space().embed_given(&particles).aminmax(0, false);
            let frame = Tensor::stack(&[&frame[0], &frame[1], &low, &high], 0).to_device(device);
            let direct = Direct { networks, frame };
            model.about.pull = held.choose_pull(&model, &direct)?;
            model.direct = model.about.pull.map(|_| direct);
        }
        // Where every member missed some rows and training ended early, as many again learn from all the rows.
        let taken = model.curve().last().map_or(0, |checkpoint| checkpoint.step);
        if folds.count > 1 && taken + rates.len() <= tuning.steps + tuning.steps / 4 {
            let Some(more) = school.repeat(&seen, &slots, &rates)? else { return Ok(model.cut_short()) };
            model.members.extend(more);
        }
        Ok(model)
    }

    /// The training rows, followed by any validation rows.
    fn all_rows(&self, encoder: &Encoder, data: &Data) -> Result<(Inputs, Tensor)> {
        let read = |data: &Data| {
            let inputs = encoder.encode(&data.features, data.rows(self.target.space())?)?;
            ensure!(inputs.rows() > 0, "expected at least one row with a target");
            let points = data.points.detach().to_device(Device::Cpu).to_kind(Kind::Double);
            // This refuses a row that is no point of the space.
            drop(crate::distance(&points, &points, &self.target.space().to_string())?);
            Ok((inputs, points))
        };
        let (inputs, points) = read(data)?;
        let Some(validation) = &self.validation else { return Ok((inputs, points)) };
        let (more, more_points) = read(validation).context("in the validation rows")?;
        let join = |a, b| Tensor::cat(&[a, b], 0);
        let inputs = Inputs { numbers: join(inputs.numbers, more.numbers), codes: join(inputs.codes, more.codes) };
        Ok((inputs, join(points, more_points)))
    }

    /// Scales the factors of a product, and returns the set to predict in.
    fn settle_space(&mut self, sample: &Tensor, points: &Tensor, messages: &mut Vec<Event>) -> Result<Set> {
        if self.target.space().factors.len() > 1 {
            self.target.set_scales(&factor_scales(self.target.space(), sample)?);
            messages.push(Event::Message(format!("distances are measured in {}", self.target.space())));
        }
        let space = self.target.space();
        let set = self.within.as_ref().map_or_else(|| Set::whole(space), |set| set.with_space(space))?;
        readout::check(&set, self.settings.readout)?;
        if self.settings.readout == Readout::Expectation && !set.is_convex() {
            messages.push(Event::Warning(format!("the expectation can leave the set, since {set} is not convex")));
        }
        if !set.is_whole() {
            let (rows, inside) = (points.size()[0], set.contains(points)?.sum(None).int64_value(&[]));
            if inside < rows {
                let outside = rows - inside;
                let what = format!("{outside} of {rows} targets lie outside the set ({set})");
                messages.push(Event::Warning(what + "; they are trained on, but never predicted"));
            }
        }
        Ok(set)
    }
}

impl Model {
    fn cut_short(mut self) -> Self {
        self.about.interrupted = true;
        self
    }
}
