//! The experiments, and their random data.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use tch::Tensor;

use super::curve::Curve;
use super::shape::{SPAN, Shape};
use crate::kernel::random::{filled, normal};

/// The paper's S, where it does not take the training targets.
pub const POINTS: i64 = 2000;
const TEST_ROWS: i64 = 100;

/// One of the paper's experiments, or a variant of ours that can be learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Experiment {
    /// Table 3: 1,000 inputs onto the sphere
    Sphere,
    /// Table 4: a turn, then the projection onto a square
    Square,
    /// Table 5: the same onto a disk
    Disk,
    /// Table 6: a quintic on [−10, 10] onto a rose, with noise
    Rose,
    /// Table 7: the same onto a curve that crosses itself
    Curve,
    /// Ours: the sphere with 4 inputs
    LearnableSphere,
    /// Ours: the rose with inputs in [−1.5, 1.5]
    LearnableRose,
}

/// A function's inputs and values.
pub struct Task {
    pub shape: Shape,
    pub train: [Tensor; 2],
    pub test: [Tensor; 2],
    /// Points of K, generated as in the paper.
    pub points: Tensor,
}

fn uniform(shape: [i64; 2], low: f64, high: f64, random: &mut StdRng) -> Tensor {
    filled(&shape, || random.random_range(low..high))
}

impl Experiment {
    /// The paper's MSE and distance to K, for its MLP, Transformer and P-Transformer.
    pub fn published(self) -> &'static [[f64; 2]] {
        match self {
            Self::Sphere => &[[0.384, 0.274], [0.334, 0.822], [0.657, 0.0]],
            Self::Square => &[[4.35e-4, 7.39e-3], [1.2e-2, 0.0], [5.86e-3, 0.0]],
            Self::Disk => &[[4.09e-4, 4.75e-3], [3.87e-3, 0.0], [4.5e-3, 6.11e-19]],
            Self::Rose => &[[2.4, 0.656], [2.51, 0.398], [2.76, 0.0]],
            Self::Curve => &[[3.15, 1.11], [3.39, 0.584], [4.04, 0.0]],
            Self::LearnableSphere | Self::LearnableRose => &[],
        }
    }

    pub(super) fn task(self, random: &mut StdRng) -> Task {
        match self {
            Self::Sphere => sphere(1000, random),
            Self::LearnableSphere => sphere(4, random),
            Self::Square => convex(Shape::Square, random),
            Self::Disk => convex(Shape::Disk, random),
            Self::Rose => winding(Curve::Rose, SPAN, random),
            Self::LearnableRose => winding(Curve::Rose, 1.5, random),
            Self::Curve => winding(Curve::crossing(random), SPAN, random),
        }
    }
}

impl Task {
    fn new(shape: Shape, x: &Tensor, y: &Tensor, points: Tensor) -> Self {
        let part = |start, end: Option<i64>| [x, y].map(|all| all.slice(0, start, end, 1));
        Self { shape, train: part(0, Some(-TEST_ROWS)), test: part(-TEST_ROWS, None), points }
    }
}

/// Section B.2. The paper's third coordinate, cos u₁ cos u₂, is off the sphere; this one is on it.
fn sphere(inputs: i64, random: &mut StdRng) -> Task {
    let [a, b, c]: [f64; 3] = random.random();
    let x = uniform([1000 + TEST_ROWS, inputs], 0.0, 1.0, random);
    let latent = x.matmul(&normal(&[inputs, 2], random));
    let u = (latent.square() * a + latent * b + c).unbind(1);
    let y = Tensor::stack(&[u[0].cos() * u[1].sin(), u[0].sin() * u[1].sin(), u[1].cos()], 1);
    Task::new(Shape::Sphere, &x, &y, y.slice(0, 0, -TEST_ROWS, 1))
}

/// Section B.3.1.
fn convex(shape: Shape, random: &mut StdRng) -> Task {
    let project = |points: Tensor| shape.project(&points).expect("these projections are formulas");
    let ((sin, cos), x) = (random.random_range(0.0..TAU).sin_cos(), uniform([1000, 2], -1.0, 1.0, random));
    let y = project(x.matmul(&Tensor::from_slice2(&[[cos, sin], [-sin, cos]])) * 1.5);
    Task::new(shape, &x, &y, project(uniform([POINTS, 2], -2.0, 2.0, random)))
}

/// Section B.3.2, for inputs within `reach` of 0. Only the training targets have noise.
fn winding(curve: Curve, reach: f64, random: &mut StdRng) -> Task {
    let factors = [(); 6].map(|()| random.sample::<f64, _>(StandardNormal));
    let x: Vec<f64> = (0..1000).map(|_| random.random_range(-reach..reach)).collect();
    let y = curve.points(x.iter().map(|x| factors.iter().fold(0.0, |sum, factor| sum * x + factor)));
    let points = curve.points((0..POINTS).map(|_| random.random_range(-SPAN..SPAN)));
    let mut task = Task::new(Shape::Curve(curve), &Tensor::from_slice(&x).unsqueeze(1), &y, points);
    task.train[1] = &task.train[1] + normal(&[1000 - TEST_ROWS, 2], random) * 0.1f64.sqrt();
    task
}
