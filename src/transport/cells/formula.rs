//! The cells in libtorch operations, for devices without a kernel.

use tch::{Kind, Tensor};

/// The most scores held at once.
const SCORES: i64 = 1 << 26;

/// The scores of `x`, some rows at a time.
fn scores(tiles: &Tensor, x: &Tensor) -> impl Iterator<Item = Tensor> {
    let columns = tiles.to_device(x.device()).transpose(0, 1).flatten(1, 2);
    let pieces = x.split((SCORES / columns.size()[1]).max(1), 0);
    pieces.into_iter().map(move |x| columns.get(0).addmm(&x, &columns.slice(0, 1, None, 1)))
}

pub fn hardest(tiles: &Tensor, x: &Tensor) -> Tensor {
    Tensor::cat(&scores(tiles, x).map(|scores| scores.argmax(1, false)).collect::<Vec<_>>(), 0)
}

pub fn softened(tiles: &Tensor, x: &Tensor, temperature: f64) -> Tensor {
    let sums = scores(tiles, x).map(|scores| {
        let weights = (scores / temperature).softmax(1, None);
        let sums = [weights.sum_dim_intlist(0, false, None), weights.square().sum_dim_intlist(0, false, None)];
        Tensor::stack(&sums, 1).to_kind(Kind::Double)
    });
    sums.reduce(|total, sums| total + sums).expect("a split has a piece")
}
