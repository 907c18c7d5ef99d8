//! The ReLU network of Proposition 4.1: a tournament of `max(a, b) = ReLU(a − b) + ReLU(b) − ReLU(−b)`.
//!
//! Section E.3 pads the points to a power of two with `y = 0, m = 0`, which changes the potential wherever
//! it is negative. Here the odd one out in any round plays itself.

use tch::{Device, Kind, Tensor};

/// An affine map, in float64.
pub struct Layer {
    /// `[outputs, inputs]`: dense in the first layer, and sparse after it.
    pub weight: Tensor,
    /// Only the first layer has one.
    pub bias: Option<Tensor>,
}

/// Affine layers with a ReLU between each and the next.
pub struct Network {
    /// One more than `⌈log₂ n⌉`.
    pub layers: Vec<Layer>,
}

/// The terms `(unit, player, factor)` of the paper's A: three units for each match between `players`.
fn matches(players: i64) -> impl Iterator<Item = (i64, i64, f64)> {
    (0..(players + 1) / 2).flat_map(move |game| {
        let (unit, a, b) = (3 * game, 2 * game, (2 * game + 1).min(players - 1));
        [(unit, a, 1.0), (unit, b, -1.0), (unit + 1, b, 1.0), (unit + 2, b, -1.0)]
    })
}

/// The same terms on the units of the last round, by the paper's H.
fn winners(terms: impl Iterator<Item = (i64, i64, f64)>) -> impl Iterator<Item = (i64, i64, f64)> {
    terms.flat_map(|(row, player, factor)| {
        [(0, factor), (1, factor), (2, -factor)].map(|(k, f)| (row, 3 * player + k, f))
    })
}

fn sparse(terms: impl Iterator<Item = (i64, i64, f64)>, shape: [i64; 2]) -> Tensor {
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) = terms.collect();
    let (indices, values) = (Tensor::from_slice2(&[rows, columns]), Tensor::from_slice(&values));
    Tensor::sparse_coo_tensor_indices_size(&indices, &values, shape, (Kind::Double, Device::Cpu), false).coalesce()
}

impl Network {
    /// The network for `maxⱼ x·pointsⱼ + biasⱼ`.
    pub(super) fn maximum(points: &Tensor, bias: &Tensor) -> Self {
        let (mut players, units) = (points.size()[0], |players: i64| 3 * ((players + 1) / 2));
        if players == 1 {
            return Self { layers: vec![Layer { weight: points.copy(), bias: Some(bias.copy()) }] };
        }
        let first = sparse(matches(players), [units(players), players]);
        let mut layers = vec![Layer { weight: first.mm(points), bias: Some(first.mv(bias)) }];
        while players > 2 {
            players = (players + 1) / 2;
            layers.push(Layer { weight: sparse(winners(matches(players)), [units(players), 3 * players]), bias: None });
        }
        layers.push(Layer { weight: sparse(winners([(0, 0, 1.0)].into_iter()), [1, 3]), bias: None });
        Self { layers }
    }
}
