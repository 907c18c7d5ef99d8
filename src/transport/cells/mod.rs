//! Attention from samples to atoms by the scores `x·y + m`, with no matrix of them stored.

mod cpu;
mod formula;

use tch::{Device, Kind, Tensor};

use super::atoms::Atoms;
use crate::kernel::memory::{Dense, with_real};

/// Atoms that the CPU kernels score together.
const TILE: i64 = 4;

/// Below any score, yet finite, so that the score of a mirror image is not NaN.
const SPARE: f64 = -1e37;

/// The cells of a set of biases.
pub struct Cells {
    /// `[tiles, 1 + d, TILE]`: the biases, and then each coordinate. Spare places have the bias [`SPARE`].
    tiles: Tensor,
    count: usize,
    /// Whether the formulas serve the CPU too.
    reference: bool,
}

impl Cells {
    /// With biases of 0, computing in `kind`.
    pub fn new(atoms: &Atoms, kind: Kind, reference: bool) -> Self {
        let spare = (atoms.count() as i64).wrapping_neg().rem_euclid(TILE);
        let rows = atoms.tensor().to_kind(kind).pad([1, 0, 0, spare], "constant", 0.0);
        let tiles = rows.view([-1, TILE, 1 + atoms.width as i64]).transpose(1, 2).contiguous();
        let mut cells = Self { tiles, count: atoms.count(), reference };
        cells.set_bias(&vec![0.0; atoms.count()]);
        cells
    }

    pub fn set_bias(&mut self, bias: &[f64]) {
        let mut padded = bias.to_vec();
        padded.resize(bias.len().next_multiple_of(TILE as usize), SPARE);
        self.tiles.select(1, 0).copy_(&Tensor::from_slice(&padded).view([-1, TILE]));
    }

    pub fn kind(&self) -> Kind {
        self.tiles.kind()
    }

    /// `x − centre` in the type that the kernels take.
    pub fn centred(&self, x: &Tensor, centre: &Tensor) -> Tensor {
        if centre.abs().max().double_value(&[]) == 0.0 {
            return x.to_kind(self.kind());
        }
        let wide = if x.kind() == Kind::Double { Kind::Double } else { self.kind() };
        (x.to_kind(wide) - centre.to_kind(wide).to_device(x.device())).to_kind(self.kind())
    }

    fn has_kernel(&self, x: &Tensor) -> bool {
        x.device() == Device::Cpu && !self.reference
    }

    /// The atom of highest score for each row of `x`, followed if `mirrored` by that for its negative.
    pub fn hardest(&self, x: &Tensor, mirrored: bool) -> Tensor {
        if !self.has_kernel(x) {
            let all = if mirrored { &Tensor::stack(&[x, &-x], 1).flatten(0, 1) } else { x };
            return formula::hardest(&self.tiles, all);
        }
        let width = x.size()[1] as usize;
        with_real!(self.kind(), |T| {
            let hardest = if mirrored { cpu::hardest::<T, 2> } else { cpu::hardest::<T, 1> };
            hardest(&Dense::new(&self.tiles), &Dense::new(x), width)
        })
    }

    /// For each atom, the sums over the rows of `x` of its softmax weight at `temperature`, and of its square.
    pub fn softened(&self, x: &Tensor, temperature: f64) -> Vec<[f64; 2]> {
        let mut sums = if self.has_kernel(x) {
            let width = x.size()[1] as usize;
            with_real!(self.kind(), |T| cpu::softened::<T>(
                &Dense::new(&self.tiles),
                &Dense::new(x),
                width,
                temperature
            ))
        } else {
            Dense::<f64>::new(&formula::softened(&self.tiles, x, temperature)).as_chunks().0.to_vec()
        };
        sums.truncate(self.count);
        sums
    }
}
