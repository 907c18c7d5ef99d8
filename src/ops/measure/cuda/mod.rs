//! The walk over a batch of measures on a GPU. An operator supplies a `Fold`, which `row.cu` describes.

mod back;
mod head;
pub mod pairwise;
pub mod pick;
pub mod tiled;
mod weights;

use anyhow::Result;
pub use back::sum_pieces;
use head::Head;
use tch::{Kind, Tensor};
use weights::Weights;

use super::Measure;
use crate::kernel::cuda::{Address, File, Gpu, Program, Rows, Teams, source};
use crate::ops::call::Call;
use crate::ops::cuda::MOST_COUNT;
use crate::space::Space;
use crate::space::cuda::{Points, padded};
use crate::space::reader::View;

/// What nearly every operator's `cuda.rs` needs.
pub mod prelude {
    pub use anyhow::Result;

    pub use super::{Fold, Walk};
    pub use crate::kernel::cuda::Gpu;
    pub(crate) use crate::kernel::cuda::source;
    pub use crate::ops::call::Call;
    pub use crate::ops::cuda::Kernels;
    pub use crate::ops::operator::{Backward, Results};
    pub use crate::space::Space;
    pub use crate::space::reader::View;
}

/// `Labels`, for a fold that needs them.
pub const LABELS: File = source!("labels.cu");

/// A tile has at least this many rows, so that its matrix products are worth reading the keys for.
const FEWEST_ROWS: i64 = 64;

/// An operator's part in the kernels, for one tile.
pub struct Fold {
    program: Program,
    pub numbers: [f64; 3],
    pub tensors: [Option<Tensor>; 2],
    /// How many numbers the fold may hold for a row.
    pub room: i64,
}

impl Fold {
    /// With a macro.
    pub fn define(self, name: &str, value: impl std::fmt::Display) -> Self {
        Self { program: self.program.define(name, value), ..self }
    }
}

/// Some of the rows, and their logits less any bias.
pub struct Tile {
    pub start: i64,
    pub rows: i64,
    logits: Tensor,
}

impl Tile {
    /// Its part of a `tensor` that has equally many elements for each of `all` rows, as a matrix.
    pub fn part(&self, tensor: &Tensor, all: i64) -> Tensor {
        tensor.reshape([all, -1]).narrow(0, self.start, self.rows)
    }
}

/// `Walk` in `row.cu`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Arguments<'a> {
    all: Rows,
    logits: Address<'a>,
    bias: Address<'a>,
    shares: Address<'a>,
    particles: Address<'a>,
    stride: i64,
    targets: Address<'a>,
    numbers: [f64; 3],
    tensors: [Address<'a>; 2],
    tallies: Address<'a>,
    tallying: i64,
    out: Address<'a>,
    upstream: Address<'a>,
    slopes: Address<'a>,
    summaries: Address<'a>,
    pulls: Address<'a>,
    share_slopes: Address<'a>,
    chunk: i64,
}

enum Logits {
    Stored(Tensor),
    Fused(Box<Head>),
}

pub struct Walk {
    pub gpu: Gpu,
    pub kind: Kind,
    pub measure: Measure,
    /// The space of the working points.
    pub space: Space,
    pub rows: i64,
    /// The particles of a row.
    pub count: i64,
    /// The elements for each row that the operator holds while it works on a tile.
    pub temporary: i64,
    logits: Logits,
    weights: Option<Weights>,
    particles: Option<Points>,
    targets: Option<Points>,
}

impl Walk {
    /// [`crate::ops::cuda::Kernels::space`] for any operator on a measure.
    pub fn space(call: &Call) -> Result<Option<Space>> {
        Measure::new(call).map(|measure| (measure.count() <= MOST_COUNT).then_some(measure.space))
    }

    pub fn new(gpu: Gpu, call: &Call, view: View) -> Result<Self> {
        let measure = Measure::new(call)?;
        let read = |name| call.has(name).then(|| Points::read(gpu, &measure.space, view, &call.real(name))).transpose();
        let rows = measure.rows() as i64;
        Ok(Self {
            gpu,
            kind: call.kind(),
            space: if matches!(view, View::Embedded) { measure.space.embedding() } else { measure.space.clone() },
            rows,
            count: measure.count() as i64,
            temporary: 0,
            logits: match measure.score {
                Some(score) => Logits::Fused(Box::new(Head::new(gpu, call, score, rows))),
                None => Logits::Stored(call.tensor("logits").contiguous().view([rows, -1])),
            },
            weights: call.has("weights").then(|| Weights::new(&call.real("weights"))),
            particles: read("particles")?,
            targets: read("target")?,
            measure,
        })
    }

    /// For an operator that holds a number for each particle of a tile.
    pub fn holding_masses(self) -> Self {
        Self { temporary: self.count, ..self }
    }

    /// The numbers in a working point.
    pub fn padded(&self) -> i64 {
        padded(self.space.width())
    }

    /// The types of the logits and of their gradient.
    fn kinds(&self) -> [Kind; 2] {
        match &self.logits {
            Logits::Stored(logits) => [logits.kind(); 2],
            Logits::Fused(head) => [self.kind, head.slope_kind()],
        }
    }

    /// The fold that `files` define.
    pub fn fold(&self, files: &[File]) -> Fold {
        let [logit, gradient] = self.kinds();
        let program = (self.space.program(self.kind).alias("Logit", logit).alias("Gradient", gradient))
            .define("SHARES", self.measure.atoms.get(1).unwrap_or(&1))
            .define("WEIGHTED", self.weights.is_some())
            .define("BIASED", self.measure.score.is_some())
            .define("PARTICLES", self.particles.is_some())
            .define("TARGETS", self.targets.is_some())
            .with(&[source!("row.cu")])
            .with(files);
        Fold { program, numbers: [0.0; 3], tensors: [None, None], room: 20 + 3 * self.padded() }
    }

    fn tiles(&self) -> impl Iterator<Item = Result<Tile>> {
        let held = self.temporary.max(if self.measure.score.is_some() { self.measure.atoms[0] } else { 0 });
        let step = if held == 0 { self.rows } else { (self.gpu.tile() / held / FEWEST_ROWS).max(1) * FEWEST_ROWS };
        (0..self.rows).step_by(step as usize).map(move |start| {
            let rows = step.min(self.rows - start);
            let logits = match &self.logits {
                Logits::Stored(logits) => logits.narrow(0, start, rows),
                Logits::Fused(head) => head.scores(start, rows)?,
            };
            Ok(Tile { start, rows, logits })
        })
    }

    /// Joins the rows of what `work` makes of each tile.
    pub fn map<const N: usize>(&self, mut work: impl FnMut(&Tile) -> Result<[Tensor; N]>) -> Result<[Tensor; N]> {
        let mut parts = self.tiles().map(|tile| work(&tile?)).collect::<Result<Vec<_>>>()?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        Ok(std::array::from_fn(|i| Tensor::cat(&parts.iter().map(|part| &part[i]).collect::<Vec<_>>(), 0)))
    }

    /// `[1 or rows, count, padded]`: the working particles of a tile.
    pub fn particles(&self, tile: &Tile) -> Tensor {
        let all =
            self.particles.as_ref().expect("the operator has particles").working.view([-1, self.count, self.padded()]);
        if self.measure.shared { all } else { all.narrow(0, tile.start, tile.rows) }
    }

    fn arguments<'a>(&'a self, tile: &'a Tile, fold: &'a Fold, all: Rows) -> Arguments<'a> {
        let stride = if self.measure.shared { 0 } else { self.count };
        let from = |points: &'a Option<Points>, first: i64| {
            points.as_ref().map(|points| Address::at(&points.working, first * self.padded())).unwrap_or_default()
        };
        Arguments {
            all,
            logits: (&tile.logits).into(),
            bias: if let Logits::Fused(head) = &self.logits { (&head.bias).into() } else { Address::default() },
            shares: self.weights.as_ref().map(|weights| (&weights.shares).into()).unwrap_or_default(),
            particles: from(&self.particles, tile.start * stride),
            stride,
            targets: from(&self.targets, tile.start),
            numbers: fold.numbers,
            tensors: fold.tensors.each_ref().map(Address::from),
            ..Arguments::default()
        }
    }

    fn teams(&self, tile: &Tile) -> Teams {
        Teams::split(self.gpu, tile.rows, self.measure.atoms[0])
    }

    /// Launches a kernel of `walk.cu`, after the one that tallies the pieces of split rows.
    ///
    /// # Safety
    /// The arguments suit the kernel and the fold.
    unsafe fn launch(&self, fold: &Fold, name: &'static str, teams: Teams, arguments: Arguments) -> Result<()> {
        let program = fold.program.clone().define("ROOM", fold.room).with(&[source!("walk.cu")]);
        let Rows { rows, splits, .. } = teams.all;
        let tallies = (splits > 1).then(|| self.gpu.empty(&[splits * rows, fold.room], self.kind)).transpose()?;
        let arguments = Arguments { tallies: (&tallies).into(), ..arguments };
        // SAFETY: the caller's promise, and `walk.cu` asserts that a tally fits its room.
        unsafe {
            if splits > 1 {
                self.gpu.launch(&program, "forward", teams, &Arguments { tallying: 1, ..arguments })?;
            }
            self.gpu.launch(&program, name, teams, &arguments)
        }
    }

    /// `[rows, width]`: the fold's results for a tile.
    pub fn run(&self, tile: &Tile, fold: &Fold, width: i64) -> Result<Tensor> {
        let (teams, out) = (self.teams(tile), self.gpu.empty(&[tile.rows, width], self.kind)?);
        let arguments = Arguments { out: (&out).into(), ..self.arguments(tile, fold, teams.all) };
        // SAFETY: the walk's tensors have the sizes that `Measure` checked, and the fold has `width` results.
        unsafe { self.launch(fold, "forward", teams, arguments)? };
        Ok(out)
    }

    /// The same from the kernel `name` of the fold's own files, which has a team for each whole row.
    pub fn run_own(&self, tile: &Tile, fold: &Fold, name: &'static str, width: i64) -> Result<Tensor> {
        let teams = Teams::whole(self.gpu, tile.rows, self.measure.atoms[0]);
        let out = self.gpu.empty(&[tile.rows, width], self.kind)?;
        let arguments = Arguments { out: (&out).into(), ..self.arguments(tile, fold, teams.all) };
        // SAFETY: as in `run`.
        unsafe { self.gpu.launch(&fold.program, name, teams, &arguments)? };
        Ok(out)
    }

    /// The fold whose results are the masses.
    pub fn masses_fold(&self) -> Fold {
        self.fold(&[source!("masses.cu")])
    }

    /// `[rows, count]`: the masses of a tile or their logarithms, with NaN in spoiled rows.
    pub fn masses(&self, tile: &Tile, logarithm: bool) -> Result<Tensor> {
        self.run(tile, &Fold { numbers: [f64::from(logarithm), 0.0, 0.0], ..self.masses_fold() }, self.count)
    }
}

/// Implements `Kernels` for an operator that is one fold, given its view, its results for a row and the fold.
macro_rules! fold_kernels {
    ($operator:ty, $view:expr, |$call:ident, $walk:ident| ($width:expr, $fold:expr)) => {
        impl Kernels for $operator {
            fn space(&self, call: &Call) -> Result<Option<Space>> {
                Walk::space(call)
            }

            fn forward(&self, gpu: Gpu, $call: &Call) -> Result<Results> {
                let $walk = Walk::new(gpu, $call, $view)?;
                let fold = $fold;
                let [out] = $walk.map(|tile| Ok([$walk.run(tile, &fold, $width)?]))?;
                Ok((out, None))
            }

            fn backward(&self, gpu: Gpu, $call: &Call, back: &mut Backward) -> Result<()> {
                let $walk = Walk::new(gpu, $call, $view)?;
                $walk.backward(back, |_| Ok(($fold, None)))
            }
        }
    };
}
pub(crate) use fold_kernels;
