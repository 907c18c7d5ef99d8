//! The models that are compared. The paper gives none of their sizes; these are fixed for all experiments.

use std::ops::ControlFlow;

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use tch::Tensor;

use super::mlp;
use super::shape::Shape;
use super::task::{POINTS, Task};
use crate::model::{Column, Data, Fit, Model, Settings, Target, Training};
use crate::set::Set;

/// The hidden layers of a network that trains them, and of one that leaves them random.
const TRAINED: [usize; 2] = [128; 2];
const RANDOM: [usize; 1] = [512];
const ANCHORS: usize = 256;
const NEIGHBOURS: usize = 4;

/// A way to predict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The paper's unconstrained network.
    Mlp,
    /// Algorithm 1, read out by the expectation.
    Transformer,
    /// The same, read out by the Fréchet mean, or on a curve by the likeliest particle.
    PTransformer,
    /// An unconstrained network whose layers all learn. On the sphere that is the paper's.
    TrainedMlp,
    /// That, projected onto K.
    ProjectedMlp,
    /// The default model.
    Default,
    /// The projection of its expectation, which is the point of K with the least expected squared error.
    DefaultMean,
}

impl Method {
    /// Every method, with its name. The paper's three come first.
    pub const ALL: [(&str, Self); 7] = [
        ("MLP", Self::Mlp),
        ("Transformer", Self::Transformer),
        ("P-Transformer", Self::PTransformer),
        ("trained MLP", Self::TrainedMlp),
        ("trained MLP, projected", Self::ProjectedMlp),
        ("pattn", Self::Default),
        ("pattn, mean projected", Self::DefaultMean),
    ];
}

fn columns(x: &Tensor) -> Result<Vec<Column>> {
    x.unbind(1).iter().enumerate().map(|(i, values)| Ok(Column::numbers(format!("x{i}"), values.try_into()?))).collect()
}

/// Fits `task` within `set`. Ridge regression has nothing to stop early, so it keeps all rows.
fn fit(task: &Task, set: &Set, settings: Settings) -> Result<Model> {
    let data = || anyhow::Ok(Data { features: columns(&task.train[0])?, points: task.train[1].alias(), groups: None });
    let names: Vec<_> = (0..set.space().width()).map(|i| format!("y{i}")).collect();
    let target = Target::infer(set.space(), None, &names, &task.train[1])?;
    let validation = (settings.training == Some(Training::Ridge)).then(data).transpose()?;
    Fit { within: Some(set.clone()), validation, ..Fit::new(target, settings) }
        .run(&data()?, &mut |_| ControlFlow::Continue(()))
}

/// Each method's predictions for the test rows, and the particles of the paper's model.
pub fn predict(task: &Task, random: &mut StdRng) -> Result<(Vec<Tensor>, Tensor)> {
    let (test, is_sphere) = (columns(&task.test[0])?, matches!(task.shape, Shape::Sphere));
    let (widths, training) = if is_sphere { (&TRAINED[..], Training::All) } else { (&RANDOM[..], Training::Ridge) };
    let settings = Settings {
        anchors: Some(ANCHORS),
        neighbours: Some(NEIGHBOURS),
        particles: Some(POINTS as usize),
        width: Some(widths[0]),
        depth: Some(widths.len()),
        training: Some(training),
        seed: random.random(),
        ..Settings::default()
    };
    let paper = fit(task, &Set::points(&task.points, &"euclidean".parse()?)?, settings)?;
    let forecast = paper.forecast(&test)?;
    let (logits, particles) = (forecast.masses().log(), forecast.particles());

    let set = task.shape.set()?;
    let ours = fit(task, &set, Settings { seed: random.random(), ..Settings::default() })?;
    let (ours, trained) = (ours.forecast(&test)?, mlp::trained(task, &TRAINED, random)?);
    let predict = |(_, method): (&str, Method)| match (method, task.shape) {
        (Method::Mlp, Shape::Sphere) | (Method::TrainedMlp, _) => Ok(trained.alias()),
        (Method::Mlp, _) => mlp::random_features(task, widths, random),
        (Method::Transformer, _) => crate::attention(&logits, &particles, None, "euclidean"),
        (Method::PTransformer, Shape::Curve(_)) => crate::mode(&logits, &particles, None, "euclidean"),
        (Method::PTransformer, _) => crate::frechet_mean(&logits, &particles, None, &set.space().to_string()),
        (Method::ProjectedMlp, shape) => shape.project(&trained),
        (Method::Default, _) => ours.point(None),
        (Method::DefaultMean, _) => set.project(&ours.masses().matmul(&ours.particles())),
    };
    Ok((Method::ALL.into_iter().map(predict).collect::<Result<_>>()?, particles))
}
