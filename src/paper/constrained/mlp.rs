//! The unconstrained baselines: plain ReLU networks on standardised inputs, fitted to the squared error.

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::index::sample;
use tch::{Device, Kind, Tensor};

use super::task::Task;
use crate::model::network::{differentiate, plain_parameters};
use crate::model::optimiser::Optimiser;
use crate::model::ridge::Ridge;
use crate::model::schedule::Schedule;

const STEPS: usize = 2000;
const INTERVAL: usize = 10;
const BATCH: usize = 128;
const RATE: f64 = 0.002;

/// The training and the test inputs.
fn inputs(task: &Task) -> [Tensor; 2] {
    let (deviation, mean) = task.train[0].std_mean_dim(0, false, false);
    [&task.train[0], &task.test[0]].map(|x| ((x - &mean) / &deviation).to_kind(Kind::Float))
}

fn hidden(layers: &[Tensor], x: &Tensor) -> Tensor {
    layers.chunks(2).fold(x.alias(), |state, pair| pair[1].addmm(&state, &pair[0]).relu())
}

/// The test predictions of a network with random hidden layers, and a last one by ridge regression (section B.3).
pub fn random_features(task: &Task, widths: &[usize], random: &mut StdRng) -> Result<Tensor> {
    let layers: Vec<_> = plain_parameters(task.train[0].size()[1], widths).iter().map(|it| it.start(random)).collect();
    let [train, test] = inputs(task).map(|x| hidden(&layers, &x).pad([1, 0], "constant", 1.0));
    let mut ridge = Ridge::default();
    ridge.add(&train, &task.train[1]);
    Ok(test.to_kind(Kind::Double).matmul(&ridge.solve()?))
}

/// Those of a network whose layers all learn, with the default model's optimiser. A tenth of the rows pick its step.
pub fn trained(task: &Task, widths: &[usize], random: &mut StdRng) -> Result<Tensor> {
    let ([x, test], y) = (inputs(task), task.train[1].to_kind(Kind::Float));
    let (rows, widths) = (x.size()[0] * 9 / 10, [widths, &[y.size()[1] as usize]].concat());
    let mut parameters = plain_parameters(x.size()[1], &widths);
    parameters.iter_mut().rev().take(2).for_each(|last| last.bound = 0.0);
    let mut optimiser = Optimiser::new(&parameters, Device::Cpu, random);
    let forward = |weights: &[Tensor], x: &Tensor| {
        let [layers @ .., weight, bias] = weights else { unreachable!("a network has an output layer") };
        bias.addmm(&hidden(layers, x), weight)
    };
    let error = |weights: &[Tensor], rows: &Tensor| {
        (forward(weights, &x.index_select(0, rows)) - y.index_select(0, rows)).square().mean(None)
    };
    let held = Tensor::arange_start(rows, x.size()[0], (Kind::Int64, Device::Cpu));
    let (schedule, mut best) = (Schedule::new(STEPS, 0), (f64::INFINITY, Tensor::new()));
    for step in 0..STEPS {
        let batch: Vec<i64> = sample(random, rows as usize, BATCH).into_iter().map(|row| row as i64).collect();
        let gradient = differentiate(&optimiser.views, |weights| Ok(error(weights, &Tensor::from_slice(&batch))))?;
        optimiser.step(gradient, RATE * schedule.rate(step));
        if step % INTERVAL == 0 {
            let weights = optimiser.unflatten(&optimiser.average);
            let score = error(&weights, &held).double_value(&[]);
            best = if score < best.0 { (score, forward(&weights, &test)) } else { best };
        }
    }
    Ok(best.1.to_kind(Kind::Double))
}
