//! On the line, cells are intervals in the order of the atoms, and their ends are quantiles of the source.

use tch::{Kind, Tensor};

use crate::kernel::memory::Dense;
use crate::transport::Source;
use crate::transport::atoms::Atoms;

/// Samples of a custom source whose quantiles are good to about half of `tolerance`, memory allowing.
pub fn wanted(atoms: &Atoms, tolerance: f64) -> usize {
    ((atoms.count() as f64 + 16.0) * (0.8 / tolerance).powi(2)).clamp(1024.0, f64::from(1 << 24)) as usize
}

/// The biases for `x` measured from `centre`, and for each the rise that would about double its cell.
pub fn solve(atoms: &Atoms, source: Source, x: &Tensor, centre: f64) -> [Vec<f64>; 2] {
    let levels = Tensor::from_slice(&atoms.shares).cumsum(0, None).slice(0, 0, -1, 1).clamp(1e-300, 1.0 - f64::EPSILON);
    let ends = match source {
        Source::Normal => levels.special_ndtri(),
        Source::Uniform => levels,
        Source::Custom => {
            let mut sorted = Dense::<f64>::new(x).to_vec();
            sorted.sort_unstable_by(f64::total_cmp);
            let ranks = (levels * (sorted.len() - 1) as f64).round().to_kind(Kind::Int64);
            Tensor::from_slice(&sorted).index_select(0, &ranks)
        }
    } - centre;
    let rises = |values: &Tensor| values.slice(0, 1, None, 1) - values.slice(0, 0, -1, 1);
    let gaps = rises(&Tensor::from_slice(&atoms.rows));
    let bias = (-&ends * &gaps).cumsum(0, None).pad([1, 0], "constant", 0.0);
    // The outer cells have no end; they count as wide as a sample's usual distance from the centre, over n.
    let outer = (x - centre).abs().mean(None).double_value(&[]) / atoms.count() as f64;
    let gaps = gaps.pad([1, 1], "constant", f64::INFINITY);
    let softness =
        rises(&ends).pad([1, 1], "constant", outer) * gaps.slice(0, 1, None, 1).minimum(&gaps.slice(0, 0, -1, 1));
    [bias, softness / 2.0].map(|values| Dense::new(&values).to_vec())
}
