//! Semi-discrete optimal transport (Lu and Lu 2020, section E).
//!
//! The optimal map from a density to weighted points `yⱼ` is the gradient of `φ(x) = maxⱼ x·yⱼ + mⱼ`.
//! It is hard attention: `x` goes to the point with the highest score, and fitting finds the biases `mⱼ`.

mod atoms;
mod cells;
mod compare;
mod file;
mod network;
mod solver;
mod source;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::ops::samples::check_finite;
use atoms::Atoms;
use cells::Cells;
pub use compare::{Comparison, Test};
pub use network::{Layer, Network};
pub use solver::{Options, Solver};
pub use source::Source;

/// How a fit ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The total variation between the cells' masses and those asked for, on fresh samples, less their noise.
    pub error: f64,
    /// The total variation that sampling alone would have shown in that check.
    pub noise: f64,
    /// Whether the error is within the tolerance. If not, time ran out.
    pub converged: bool,
    /// Samples of the source that were drawn in all.
    pub samples: usize,
}

impl std::fmt::Display for Report {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let end = if self.converged { "converged" } else { "stopped at the time limit" };
        write!(out, "{end} after {} samples, with {:.2}% of the mass misplaced", self.samples, 100.0 * self.error)?;
        write!(out, " (corrected for {:.2}% of sampling noise)", 100.0 * self.noise)
    }
}

/// A fitted map from a source distribution to weighted points.
///
/// ```
/// use pattn::transport::{Options, Source, Transport};
/// use tch::Tensor;
///
/// let (points, mass) = (Tensor::from_slice(&[-1.0, 1.0]), Tensor::from_slice(&[0.25, 0.75]));
/// let map = Transport::fit(&points, Some(&mass), Source::Uniform, Options::default())?;
/// let cells = map.assign(&Tensor::from_slice(&[0.2, 0.3]).view([2, 1]))?;
/// assert_eq!(Vec::<i64>::try_from(cells)?, [0, 1]);
/// # anyhow::Ok(())
/// ```
pub struct Transport {
    /// `[n, d]`, as given.
    points: Tensor,
    atoms: Atoms,
    /// For each atom, in the units of [`Atoms`], with `x` measured from `centre`.
    bias: Vec<f64>,
    centre: Tensor,
    cells: Cells,
    source: Source,
    report: Report,
    /// The names of the coordinates, which the map's file keeps.
    pub columns: Vec<String>,
}

impl Transport {
    /// Fits the map from a normal or uniform source to `points [n, d]`. [`Solver`] takes any source.
    pub fn fit(points: &Tensor, mass: Option<&Tensor>, source: Source, options: Options) -> Result<Self> {
        let mut solver = Solver::new(points, mass, source, options)?;
        while solver.wanted().is_some() {
            solver.step(None)?;
        }
        solver.finish()
    }

    /// The points, `[n, d]`.
    pub fn points(&self) -> &Tensor {
        &self.points
    }

    /// What the map starts from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// How the fit ended.
    pub fn report(&self) -> Report {
        self.report
    }

    /// Each point's share of the mass, in float64. The first of equal points has all of theirs.
    pub fn mass(&self) -> Tensor {
        self.spread(&Tensor::from_slice(&self.atoms.shares), 0.0)
    }

    /// The `mⱼ` of the potential, in float64; `−inf` for a point with no mass.
    pub fn bias(&self) -> Tensor {
        let bias = (Tensor::from_slice(&self.bias) - self.atoms.tensor().mv(&self.centre)) * self.atoms.scale;
        self.spread(&bias, f64::NEG_INFINITY)
    }

    /// From a value for each atom to one for each point.
    fn spread(&self, values: &Tensor, others: f64) -> Tensor {
        let all = Tensor::full([self.points.size()[0]], others, (Kind::Double, Device::Cpu));
        all.index_copy(0, &Tensor::from_slice(&self.atoms.indices), values).to_device(self.points.device())
    }

    /// The index of the point that each of `x [..., d]` goes to.
    pub fn assign(&self, x: &Tensor) -> Result<Tensor> {
        let (shape, width) = (x.size(), self.atoms.width as i64);
        let leading = shape.strip_suffix(&[width]);
        let leading = leading.with_context(|| format!("assign: `x` expected shape [..., {width}], got {shape:?}"))?;
        let rows = x.detach().reshape([-1, width]);
        check_finite("x", &rows).context("assign")?;
        let indices = Tensor::from_slice(&self.atoms.indices).to_device(x.device());
        let atoms = self.cells.hardest(&self.cells.centred(&rows, &self.centre), false);
        Ok(indices.index_select(0, &atoms).view(leading))
    }

    /// The images `[count, d]` of fresh samples of a normal or uniform source. Follows `torch.manual_seed`.
    pub fn sample(&self, count: usize) -> Result<Tensor> {
        let most = (1 << 36) / self.atoms.width;
        ensure!(count <= most, "sample: `count` expected at most {most}, got {count}");
        let options = (self.cells.kind(), self.points.device());
        let x = self.source.draw(count, self.atoms.width, options, &mut source::generator()).context("sample")?;
        Ok(self.points.index_select(0, &self.assign(&x)?))
    }

    /// The ReLU network of Proposition 4.1, whose value is the potential and whose gradient is the map.
    pub fn network(&self) -> Network {
        let indices = Tensor::from_slice(&self.atoms.indices);
        let [points, bias] =
            [&self.points, &self.bias()].map(|all| all.to_device(Device::Cpu).index_select(0, &indices));
        Network::maximum(&points.to_kind(Kind::Double), &bias)
    }

    /// Moves the points to `device`, where [`Transport::sample`] then works.
    pub fn to_device(&mut self, device: Device) -> Result<()> {
        self.points = self.points.f_to_device(device)?;
        Ok(())
    }
}
