//! Maximises the dual E.1, one batch of samples at a time, so that the caller can supply them,
//! show progress and be interrupted.

mod anneal;
mod check;
mod laplacian;
mod line;
mod newton;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tch::{Device, Kind, Tensor};

use super::atoms::{Atoms, as_rows};
use super::cells::Cells;
use super::source::{Generator, Source, generator};
use super::{Report, Transport};
use crate::kernel::memory::Dense;
use crate::ops::samples::check_finite;
use anneal::Anneal;
use check::Check;
use laplacian::Laplacian;
use newton::Newton;

/// The share of the time that annealing may take.
const ANNEALING: f64 = 0.5;
/// Below this temperature, relative to the scores, float32 cannot tell cells apart; and then float64.
const FINEST: [f64; 2] = [2e-6, 1e-13];

/// When a fit stops.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Options {
    /// The total variation to reach.
    pub tolerance: f64,
    /// The time after which to stop short of it.
    pub seconds: f64,
    /// Uses on the CPU the formulas that serve other devices, to test them.
    #[doc(hidden)]
    pub reference: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { tolerance: 0.01, seconds: 60.0, reference: false }
    }
}

enum Stage {
    /// Finding the source's centre and spread.
    Survey,
    Anneal(Anneal),
    Newton(Box<Newton>),
    Done(Report),
}

/// A fit in progress.
pub struct Solver {
    points: Tensor,
    atoms: Atoms,
    source: Source,
    options: Options,
    random: Generator,
    centre: Tensor,
    /// The source's standard deviation in a coordinate, and so the size of a score.
    spread: f64,
    bias: Vec<f64>,
    cells: Cells,
    stage: Stage,
    started: Instant,
    samples: usize,
    /// Seconds that a sample has taken of late.
    cost: f64,
}

impl Solver {
    /// Starts a fit to `points [n, d]`, on their device. `mass` is divided by its sum, and equal if absent.
    pub fn new(points: &Tensor, mass: Option<&Tensor>, source: Source, options: Options) -> Result<Self> {
        let Options { tolerance, seconds, .. } = options;
        ensure!(tolerance > 0.0 && tolerance < 1.0, "`tolerance` expected a share from 0 to 1, got {tolerance}");
        ensure!(seconds > 0.0, "`seconds` expected a positive number, got {seconds}");
        let (started, points) = (Instant::now(), as_rows(points)?);
        let atoms = Atoms::new(&points, mass)?;
        Ok(Self {
            centre: Tensor::zeros([atoms.width as i64], (Kind::Double, Device::Cpu)),
            bias: vec![0.0; atoms.count()],
            cells: Cells::new(&atoms, Kind::Float, options.reference),
            random: generator(),
            stage: Stage::Survey,
            spread: 1.0,
            samples: 0,
            cost: 0.0,
            points,
            atoms,
            source,
            options,
            started,
        })
    }

    /// How many samples the next step takes, unless the fit has ended.
    pub fn wanted(&self) -> Option<usize> {
        // Short enough to keep an eye on the clock. A fixed rule keeps seeded fits repeatable.
        let work = if self.points.device() == Device::Cpu { 1 << 33 } else { 1 << 39 };
        let most = (work / (self.atoms.count() * (self.atoms.width + 8))).min((1 << 21) / self.atoms.width).max(256);
        match &self.stage {
            Stage::Survey if self.atoms.width == 1 && self.source == Source::Custom => {
                Some(line::wanted(&self.atoms, self.options.tolerance))
            }
            Stage::Survey => Some(1024),
            Stage::Anneal(anneal) => Some(anneal.wanted(&self.atoms).min(most)),
            Stage::Newton(newton) => Some(newton.left.div_ceil(1 + usize::from(self.is_symmetric())).min(most)),
            Stage::Done(_) => None,
        }
    }

    /// Takes one step, on the [`wanted`](Self::wanted) `samples` of a custom source or on its own draws.
    pub fn step(&mut self, samples: Option<&Tensor>) -> Result<()> {
        let (count, began) = (self.wanted().context("the fit has ended")?, Instant::now());
        let (shape, device) = ([count as i64, self.atoms.width as i64], self.points.device());
        let x = match samples {
            Some(samples) => {
                let x = if samples.dim() == 1 { samples.detach().unsqueeze(1) } else { samples.detach() };
                ensure!(x.size() == shape, "`source` expected samples of shape {shape:?}, got {:?}", samples.size());
                check_finite("source", &x)?;
                x.f_to_device(device)?
            }
            None => self.source.draw(count, self.atoms.width, (self.cells.kind(), device), &mut self.random)?,
        };
        self.samples += count;
        self.stage = match std::mem::replace(&mut self.stage, Stage::Survey) {
            Stage::Anneal(anneal) => self.cool(anneal, &self.cells.centred(&x, &self.centre), began)?,
            Stage::Newton(newton) => self.count(newton, &self.cells.centred(&x, &self.centre), began)?,
            _ => self.survey(&x.to_device(Device::Cpu).to_kind(Kind::Double))?,
        };
        self.cells.set_bias(&self.bias);
        Ok(())
    }

    fn survey(&mut self, x: &Tensor) -> Result<Stage> {
        self.centre += match self.source {
            Source::Normal => Tensor::from(0.0),
            Source::Uniform => Tensor::from(0.5),
            // Rounded to float32, so that subtracting it gives one result in either type.
            Source::Custom => x.mean_dim(0, false, None).to_kind(Kind::Float),
        };
        self.spread = (x - x.mean_dim(0, false, None)).square().mean(None).sqrt().double_value(&[]);
        ensure!(
            (1e-20..1e20).contains(&self.spread),
            "`source` expected a spread from 1e-20 to 1e20, got {}",
            self.spread
        );
        Ok(match self.atoms.count() {
            1 => Stage::Done(Report { error: 0.0, noise: 0.0, converged: true, samples: self.samples }),
            _ if self.atoms.width == 1 => {
                let [bias, softness] = line::solve(&self.atoms, self.source, x, self.centre.double_value(&[0]));
                (self.bias, self.cells) = (bias, Cells::new(&self.atoms, Kind::Double, self.options.reference));
                let mut newton = Box::new(Newton::new(softness, None));
                newton.start(&self.atoms, 0.0, self.options.tolerance, usize::MAX);
                Stage::Newton(newton)
            }
            _ => Stage::Anneal(Anneal::new(&self.atoms, self.spread)),
        })
    }

    /// Whether each sample can stand for its mirror image too, whose scores come from the same products.
    fn is_symmetric(&self) -> bool {
        self.source != Source::Custom
    }

    /// The samples that fit in `share` of the time limit from now.
    fn affordable(&self, share: f64) -> f64 {
        (share * self.options.seconds - self.started.elapsed().as_secs_f64()).max(0.0) / self.cost
    }

    /// Takes note of the speed. A stall of the machine should not end the fit, so it counts for little.
    fn time(&mut self, began: Instant, count: usize) {
        let cost = began.elapsed().as_secs_f64() / count as f64;
        self.cost = if self.cost == 0.0 { cost } else { cost.min(1.25 * self.cost) };
    }

    fn cool(&mut self, mut anneal: Anneal, x: &Tensor, began: Instant) -> Result<Stage> {
        let (sums, count) = (self.cells.softened(x, anneal.temperature), x.size()[0] as usize);
        self.time(began, count);
        // Cools faster if time is short, by a guess at the halvings to come.
        let (affordable, ahead) = (self.affordable(ANNEALING), 2.0 - anneal.focus(&self.atoms).log2() / 2.0);
        anneal.step(&self.atoms, &sums, count, (ahead * count as f64 / affordable).min(1.0), &mut self.bias);
        let [single, double] = FINEST.map(|finest| anneal.temperature > finest * self.spread);
        if !single && self.cells.kind() == Kind::Float {
            self.cells = Cells::new(&self.atoms, Kind::Double, self.options.reference);
        }
        if double && !anneal.is_cold(&self.atoms) && self.affordable(0.9) > 0.0 {
            return Ok(Stage::Anneal(anneal));
        }
        let has_time = self.affordable(1.0) > (8 * newton::LEAST * self.atoms.count()) as f64;
        let laplacian = has_time.then(|| Laplacian::new(&self.atoms, &anneal.softness, self.spread)).transpose()?;
        let mut newton = Box::new(Newton::new(anneal.softness, laplacian));
        newton.start(&self.atoms, 1.0, self.options.tolerance, (0.5 * self.affordable(1.0)) as usize);
        Ok(Stage::Newton(newton))
    }

    fn count(&mut self, mut newton: Box<Newton>, x: &Tensor, began: Instant) -> Result<Stage> {
        let (cells, count) = (Dense::<i64>::new(&self.cells.hardest(x, self.is_symmetric())), x.size()[0] as usize);
        cells.iter().for_each(|&cell| newton.counts[cell as usize] += 1.0);
        newton.left = newton.left.saturating_sub(cells.len());
        self.time(began, cells.len());
        if let Some(laplacian) = &mut newton.laplacian {
            let wanted = newton.nudged.saturating_sub(laplacian.observed());
            let cells: Vec<i64> = cells.iter().step_by(cells.len() / count).take(wanted).copied().collect();
            let options = (x.kind(), x.device());
            let sizes: Vec<f64> = cells.iter().map(|&cell| laplacian.nudges[cell as usize]).collect();
            let nudges = Source::Normal.draw(cells.len(), self.atoms.width, options, &mut self.random)?;
            let sizes = Tensor::from_slice(&sizes).unsqueeze(1).to_kind(x.kind()).to_device(x.device());
            let moved = x.narrow(0, 0, cells.len() as i64).addcmul(&nudges, &sizes);
            laplacian.observe(&self.atoms, &cells, &Dense::new(&self.cells.hardest(&moved, false)));
        }
        if newton.left > 0 && self.affordable(1.0) > 0.0 {
            return Ok(Stage::Newton(newton));
        }
        let check = Check::new(&newton.counts, &self.atoms.shares);
        let accepted = newton.accept(&self.bias, check);
        let (converged, (bias, best)) =
            (check.most <= self.options.tolerance, newton.best.clone().expect("one was checked"));
        // The last tenth of the time is too short for a step and its check.
        if converged || self.affordable(0.9) == 0.0 {
            self.bias = bias;
            return Ok(Stage::Done(Report { error: best.error, noise: best.noise, converged, samples: self.samples }));
        }
        let expected = newton.step(&self.atoms, self.spread, accepted, &mut self.bias);

        let most = (0.6 * self.affordable(1.0)) as usize;
        newton.start(&self.atoms, expected, self.options.tolerance, most);
        Ok(Stage::Newton(newton))
    }

    /// How far the fit has come, from 0 to 1, and a few words on it.
    pub fn progress(&self) -> (f64, String) {
        let spent = self.started.elapsed().as_secs_f64() / self.options.seconds;
        let checked = match &self.stage {
            Stage::Newton(newton) => newton.best.as_ref().map(|(_, check)| (check.most, check.error)),
            Stage::Done(report) => Some((0.0, report.error)),
            _ => None,
        };
        let Some((most, error)) = checked else { return (spent.min(1.0), "finding the cells".to_owned()) };
        ((self.options.tolerance / most).powi(2).max(spent).min(1.0), format!("{:.1}% misplaced", 100.0 * error))
    }

    /// The map, once nothing more is [`wanted`](Self::wanted).
    pub fn finish(self) -> Result<Transport> {
        let Self { points, atoms, bias, centre, cells, source, stage: Stage::Done(report), .. } = self else {
            anyhow::bail!("the fit has not ended");
        };
        Ok(Transport { points, atoms, bias, centre, cells, source, report, columns: Vec::new() })
    }
}
