//! The walk over the rows of a batch of measures, which each operator gives a fold for one row.

use std::ops::Range;

use anyhow::Result;
use ndarray::{ArrayView2, ArrayViewMut2};
use tch::Tensor;
use tch::kind::Element;

use super::Measure;
use super::head::Head;
use super::row::{Loader, Row};
pub use super::walk_back::Slopes;
use super::weights::Weights;
use crate::kernel::gemm::{padded, padded_mut};
use crate::kernel::memory::{Dense, Fresh, Scratch};
use crate::kernel::runtime::{chunks, cut, parallel, split, threads};
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::ops::call::Call;
use crate::space::cloud::Cloud;
use crate::space::metric::{Origin, Reader, View};

/// Numbers in a tile of rows × particles, unless `TILE_ROWS` rows need more. A stage, which has more
/// work to share among the rows, gets twice as many.
const TILE: usize = 1 << 20;
/// Fewer rows than this leave a matrix product waiting for memory.
const TILE_ROWS: usize = 32;

pub enum Logits<T> {
    Stored(Dense<T>),
    Fused(Head<T>),
}

/// The checked inputs of a CPU kernel.
pub struct Walk<'a, T> {
    pub measure: &'a Measure,
    pub view: View,
    pub(super) lazy: bool,
    /// Whether a stage gets the masses.
    stages_mass: bool,
    pub(super) logits: Logits<T>,
    pub(super) weights: Option<Weights<T>>,
    /// The particles as given, and their leading dimensions.
    given: Option<Dense<T>>,
    pub(super) leading: Vec<i64>,
    /// The shared particles, or none.
    pub particles: Cloud<T>,
    pub(super) targets: Cloud<T>,
}

/// The masses of a tile of rows, for work that is faster as a matrix product than row by row.
pub struct Tile<'a, T> {
    pub rows: Range<usize>,
    pub mass: ArrayView2<'a, T>,
    /// What each row's fold gets as [`Row::staged`].
    pub out: ArrayViewMut2<'a, T>,
    /// The gradient for the shared particles, to add to, if it is wanted.
    pub particles: Option<&'a mut Cloud<T>>,
}

/// Work on each [`Tile`] before its rows are folded, with the number of columns that it writes.
pub type Stage<'a, T> = Option<(usize, &'a mut dyn FnMut(Tile<T>))>;

/// The memory of a walk.
pub(super) struct Tiles<'a, T> {
    /// Rows in a tile.
    pub rows: usize,
    pub loaders: Vec<Loader<'a, T>>,
    /// A fused head's products and a stage's output, each with its blocks per row.
    pub products: (Scratch<T>, usize),
    pub staged: (Scratch<T>, usize),
    mass: Scratch<T>,
}

/// Row `i` of a tile.
pub(super) fn tile_row<T: Real>((blocks, groups): &(Scratch<T>, usize), i: usize) -> &[Block<T>] {
    &blocks[i * groups..][..*groups]
}

impl<'a, T: Real> Walk<'a, T> {
    pub fn new(call: &Call, measure: &'a Measure, view: View) -> Result<Self> {
        let reader = Reader::new(&measure.space, view);
        let given = call.has("particles").then(|| call.dense("particles"));
        let leading = if measure.shared { measure.atoms.clone() } else { measure.per_row(&measure.atoms) };
        let shared = given.as_deref().filter(|_| measure.shared).unwrap_or_default();
        let targets = call.has("target").then(|| call.dense("target"));
        let weights = call.has("weights").then(|| Weights::new(&call.dense("weights"), measure.atoms[1] as usize));
        Ok(Self {
            measure,
            view,
            lazy: false,
            stages_mass: true,
            logits: match measure.score {
                Some(score) => Logits::Fused(Head::new(call, score)),
                None => Logits::Stored(call.dense("logits")),
            },
            weights: weights.transpose()?,
            particles: reader.read(shared, Origin("particles", &leading, 0))?,
            targets: reader.read(targets.as_deref().unwrap_or_default(), Origin("target", &measure.batch, 0))?,
            given,
            leading,
        })
    }

    /// Leaves the softmax to the fold, which can make [`Row::terms`] in the same loop that uses them.
    pub fn lazy(self) -> Self {
        Self { lazy: true, ..self }
    }

    /// Gives the stage a [`Tile::mass`] with no rows, unless it is `needed`.
    pub fn staging_mass(self, needed: bool) -> Self {
        Self { stages_mass: needed, ..self }
    }

    /// The particles of row `index`, as given.
    pub fn given(&self, index: usize) -> &[T] {
        let size = self.measure.count() * self.measure.space.width();
        let start = if self.measure.shared { 0 } else { index * size };
        self.given.as_ref().map_or(&[], |given| &given[start..start + size])
    }

    /// Zeroed blocks for one number per particle.
    pub fn spare(&self) -> Vec<Block<T>> {
        crate::kernel::simd::blocks(self.measure.count())
    }

    /// Zeroed blocks for one point.
    pub fn point(&self) -> Vec<Block<T>> {
        vec![Block::ZERO; self.particles.width]
    }

    pub(super) fn tiles(&'a self, stage: &Stage<T>) -> Tiles<'a, T> {
        let (all, count) = (self.measure.rows().max(1), self.measure.count());
        let products = if let Logits::Fused(head) = &self.logits { head.groups() } else { 0 };
        let (mass, staged) =
            stage.as_ref().map_or((0, 0), |stage| (count.div_ceil(T::LANES), stage.0.div_ceil(T::LANES)));
        let most = if products + mass == 0 { all } else { (TILE * (1 + mass.min(1)) / count).max(TILE_ROWS) };
        let rows = all.div_ceil(all.div_ceil(most));
        let tile = |groups: usize| (Scratch::new(rows, groups), groups);
        let loaders = (0..threads(rows, count * self.measure.space.width())).map(|_| Loader::new(self)).collect();
        Tiles { rows, loaders, products: tile(products), staged: tile(staged), mass: tile(mass).0 }
    }

    /// Fills the tiles for `rows`, and returns each thread's share of them.
    pub(super) fn prepare(
        &self,
        rows: Range<usize>,
        tiles: &mut Tiles<T>,
        stage: &mut Stage<T>,
        particles: Option<&mut Cloud<T>>,
    ) -> Vec<Range<usize>> {
        let (shares, count) = (split(rows.clone(), tiles.loaders.len()), self.measure.count());
        if let Logits::Fused(head) = &self.logits {
            head.products(rows.clone(), &mut tiles.products.0[..rows.len() * head.groups()]);
        }
        let Some((columns, stage)) = stage else { return shares };
        let groups = count.div_ceil(T::LANES);
        let weighed = if self.stages_mass { &shares[..] } else { &[] };
        let (mass, products) = (&mut tiles.mass[..rows.len() * groups * weighed.len().min(1)], &tiles.products);
        parallel(weighed.iter().zip(&mut tiles.loaders).zip(cut(mass, groups, weighed)), |((share, loader), mass)| {
            for (index, out) in share.clone().zip(mass.chunks_mut(groups)) {
                loader.weigh(index, tile_row(products, index - rows.start), &[]);
                loader.write_mass(out);
                // Drops the NaN of a row with no mass, and masses whose products would be slow subnormals.
                simd!(T, |z| for mass in out {
                    z.load(mass).only(z.splat(T::TINY.sqrt()).lt(z.load(mass))).store(mass);
                });
            }
        });
        let out = match *columns {
            0 => ArrayViewMut2::from_shape((rows.len(), 0), &mut []).expect("no elements"),
            _ => padded_mut(&mut tiles.staged.0[..rows.len() * tiles.staged.1], *columns),
        };
        stage(Tile { rows, mass: padded(mass, count), out: out.reborrow(), particles });
        shares
    }

    /// Folds each row into `widths[0]` outputs and `widths[1]` saved numbers. Each thread gets a fold from
    /// `make`. A row with no mass gets `nothing` and NaN.
    pub fn forward<O: Element + bytemuck::Pod + Send + Sync, F>(
        &'a self,
        widths: [usize; 2],
        nothing: O,
        mut stage: Stage<T>,
        make: impl Fn() -> F,
    ) -> Result<(Tensor, Option<Tensor>)>
    where
        F: FnMut(&Row<T>, &mut [O], &mut [T]) -> Result<()> + Send,
    {
        let (all, mut tiles) = (self.measure.rows(), self.tiles(&stage));
        let (mut out, mut saved) = (Fresh::<O>::empty(&[all, widths[0]]), Fresh::<T>::empty(&[all, widths[1]]));
        let mut folds: Vec<F> = tiles.loaders.iter().map(|_| make()).collect();
        for rows in chunks(all, tiles.rows) {
            let shares = self.prepare(rows.clone(), &mut tiles, &mut stage, None);
            let outs = cut(&mut out.numbers()[rows.start * widths[0]..], widths[0], &shares);
            let saves = cut(&mut saved.numbers()[rows.start * widths[1]..], widths[1], &shares);
            let jobs = shares.iter().zip(tiles.loaders.iter_mut().zip(&mut folds)).zip(outs.zip(saves));
            let results = parallel(jobs, |((share, (loader, fold)), (out, saved))| {
                for (i, index) in share.clone().enumerate() {
                    let (out, saved) =
                        (&mut out[i * widths[0]..][..widths[0]], &mut saved[i * widths[1]..][..widths[1]]);
                    if loader.load(index, tile_row(&tiles.products, index - rows.start), bytemuck::cast_slice(out))? {
                        fold(&loader.row(index, tile_row(&tiles.staged, index - rows.start)), out, saved)?;
                    } else {
                        out.fill(nothing);
                        saved.fill(T::nan());
                    }
                }
                Ok(())
            });
            results.into_iter().collect::<Result<()>>()?;
        }
        Ok((out.tensor(), (widths[1] > 0).then(|| saved.tensor())))
    }

    /// [`Walk::forward`] for one number per row, and `N − 1` to save, with a scratch number per particle.
    pub fn loss<const N: usize>(
        &'a self,
        loss: impl Fn(&Row<T>, &mut [Block<T>]) -> [f64; N] + Sync,
    ) -> Result<(Tensor, Option<Tensor>)> {
        self.forward([1, N - 1], T::nan(), None, || {
            let (mut spare, loss) = (self.spare(), &loss);
            move |row: &Row<T>, out: &mut [T], saved: &mut [T]| {
                out.iter_mut().chain(saved).zip(loss(row, &mut spare)).for_each(|(out, value)| *out = T::of(value));
                Ok(())
            }
        })
    }
}
