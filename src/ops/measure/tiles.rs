//! Work on many rows at once before they are folded: a fused head's products, and an operator's stage.

use std::ops::Range;

use anyhow::Result;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::loader::Loader;
use super::share::Per;
use super::walk::{Logits, Walk};
use crate::kernel::gemm::{padded, padded_mut};
use crate::kernel::memory::Scratch;
use crate::kernel::runtime::threads;
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::team::Team;
use crate::space::cloud::Cloud;

/// Numbers in a tile of rows × particles, unless `TILE_ROWS` rows need more. A stage, which has more
/// work to share among the rows, gets twice as many.
const TILE: usize = 1 << 20;
/// Fewer rows than this leave a matrix product waiting for memory.
const TILE_ROWS: usize = 32;

/// The masses of a tile of rows, for work that is faster as a matrix product than row by row.
pub struct Tile<'a, T> {
    pub rows: Range<usize>,
    pub mass: ArrayView2<'a, T>,
    /// What each row's fold gets as [`Row::staged`](super::row::Row::staged).
    pub out: ArrayViewMut2<'a, T>,
    /// The gradient for the shared particles, to add to, if it is wanted.
    pub particles: Option<&'a mut Cloud<T>>,
}

/// Work on each [`Tile`] before its rows are folded, with the number of columns that it writes.
pub type Stage<'a, T> = Option<(usize, &'a mut dyn FnMut(Tile<T>))>;

/// The memory of a walk.
pub struct Tiles<'a, T> {
    /// Rows in a tile.
    pub rows: usize,
    /// Where each thread leaves its loader for the next tile.
    pub loaders: Vec<Option<Loader<'a, T>>>,
    /// A fused head's products and a stage's output, each with its blocks per row.
    pub products: (Scratch<T>, usize),
    pub staged: (Scratch<T>, usize),
    mass: Scratch<T>,
}

/// Row `i` of a tile.
pub fn tile_row<T: Real>((blocks, groups): &(Scratch<T>, usize), i: usize) -> &[Block<T>] {
    if *groups == 0 { &[] } else { &blocks[i * groups..][..*groups] }
}

impl<'a, T: Real> Walk<'a, T> {
    pub(super) fn tiles(&'a self, stage: &Stage<T>) -> Tiles<'a, T> {
        assert!(stage.is_none() || !self.across && self.team.is_none(), "a stage needs whole rows");
        let (all, count) = (self.measure.rows().max(1), self.count);
        let products = if let Logits::Fused(head) = &self.logits { head.groups() } else { 0 };
        let (mass, staged) =
            stage.as_ref().map_or((0, 0), |stage| (count.div_ceil(T::LANES), stage.0.div_ceil(T::LANES)));
        let most = if products + mass == 0 { all } else { (TILE * (1 + mass.min(1)) / count).max(TILE_ROWS) };
        let rows = all.div_ceil(all.div_ceil(most));
        let tile = |groups: usize| (Scratch::new(rows, groups), groups);
        let cost = self.step() * count * self.measure.space.cost();
        let threads = self.team.as_ref().map_or_else(|| threads(rows.div_ceil(self.step()), cost), Team::size);
        let loaders = (0..threads).map(|_| None).collect();
        Tiles { rows, loaders, products: tile(products), staged: tile(staged), mass: tile(mass).0 }
    }

    /// Fills the tiles for `rows`.
    pub(super) fn prepare(
        &'a self,
        rows: Range<usize>,
        tiles: &mut Tiles<'a, T>,
        stage: &mut Stage<T>,
        particles: Option<&mut Cloud<T>>,
    ) -> Result<()> {
        if let Logits::Fused(head) = &self.logits {
            head.products(rows.clone(), &mut tiles.products.0[..rows.len() * head.groups()]);
        }
        let Some((columns, stage)) = stage else { return Ok(()) };
        let (groups, products) = (self.count.div_ceil(T::LANES), &tiles.products);
        let mass = &mut tiles.mass[..if self.stages_mass { rows.len() * groups } else { 0 }];
        if self.stages_mass {
            let shares = self.shares(rows.clone(), tiles.loaders.len(), true);
            let jobs = (&shares[..], self.deal(mass, Per::Row(groups), &shares).into_iter());
            self.each_bundle(jobs, (&mut tiles.loaders, std::iter::repeat(())), false, |loader, (), own, masses| {
                let out = masses.take();
                match loader.weigh(own.clone(), tile_row(products, own.start - rows.start), &[]) {
                    true => loader.write_mass(out),
                    false => out.fill(Block::ZERO),
                }
                // Drops masses whose products would be slow subnormals.
                simd!(T, |z| for mass in out {
                    z.load(mass).only(z.splat(T::TINY.sqrt()).lt(z.load(mass))).store(mass);
                });
                Ok(())
            })?;
        }
        let out = match *columns {
            0 => ArrayViewMut2::from_shape((rows.len(), 0), &mut []).expect("no elements"),
            _ => padded_mut(&mut tiles.staged.0[..rows.len() * tiles.staged.1], *columns),
        };
        stage(Tile { rows, mass: padded(mass, self.count), out: out.reborrow(), particles });
        Ok(())
    }
}
