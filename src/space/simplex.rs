//! Shares that sum to 1, with the Euclidean distance.

use tch::Tensor;

use super::ROUNDING;
use super::formula::{Formula, is_one, last_size, total};
use super::geometry::{Geometry, Points, inner, scale};
use crate::kernel::simd::{Lanes, Real};

/// With this many shares.
pub struct Simplex(pub usize);

/// Rounding never makes a share negative, so far less of that is accepted.
const NEGATIVE: f64 = ROUNDING / 20.0;

#[inline(always)]
fn sum<V: Lanes>(z: V, point: &Points<V>) -> V {
    let mut sum = z;
    for x in point {
        sum = sum + z.load(x);
    }
    sum
}

/// Scales shares to sum to 1. Those that already do, as nearly as the type allows, stay as they are.
#[inline(always)]
fn normalise<V: Lanes>(z: V, point: &mut Points<V>) {
    for x in point.iter_mut() {
        z.load(x).max(z).store(x);
    }
    let (sum, one) = (sum(z, point), z.splat(1.0));
    scale(z, one.or_else((sum - 1.0).abs().le(z.splat(2.0 * V::T::EPS)), one / sum), point);
}

impl Geometry for Simplex {
    #[inline(always)]
    fn width(&self) -> usize {
        self.0
    }

    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) -> V::Mask {
        let mut valid = (sum(z, point) - 1.0).abs().le(z.splat(ROUNDING));
        for x in point.iter() {
            valid = valid & z.splat(-NEGATIVE).le(z.load(x));
        }
        normalise(z, point);
        valid
    }

    #[inline(always)]
    fn read_back<V: Lanes>(&self, z: V, given: &Points<V>, slope: &mut Points<V>, _: &mut Points<V>) {
        let sum = sum(z, given);
        let mean = inner(z, given, slope) / sum;
        for slope in slope {
            ((z.load(slope) - mean) / sum).store(slope);
        }
    }

    #[inline(always)]
    fn write<V: Lanes>(&self, z: V, point: &mut Points<V>, _: &mut Points<V>) {
        normalise(z, point);
    }
}

impl Formula for Simplex {
    fn dimension(&self, size: usize) -> usize {
        size - 1
    }

    fn enter(&self, x: &Tensor, _: f64) -> Tensor {
        let inside = is_one(&total(x)).logical_and(&x.amin(1, false).ge(0.0));
        x.where_self(&inside.unsqueeze(1), &onto_simplex(x))
    }

    fn fault(&self, point: &[f64]) -> Option<String> {
        let sum: f64 = point.iter().sum();
        match point.iter().find(|&&share| share < -NEGATIVE) {
            Some(share) => Some(format!("expected shares of at least 0, got {share:.4}; clip them first")),
            None => ((sum - 1.0).abs() > ROUNDING)
                .then(|| format!("expected shares that sum to 1, got a sum of {sum:.4}; divide by the sum first")),
        }
    }

    fn violation(&self, x: &Tensor) -> Tensor {
        (total(x) - 1.0).abs().maximum(&(x.amin(-1, false) * (-ROUNDING / NEGATIVE)))
    }

    fn read(&self, x: &Tensor) -> Tensor {
        let clipped = x - x.detach().clamp_max(0.0);
        &clipped / total(&clipped).unsqueeze(-1)
    }

    fn write(&self, x: &Tensor) -> Tensor {
        Formula::read(self, x)
    }
}

/// Lowers every share by one amount, so that the positive ones sum to 1 (Held, Wolfe and Crowder 1974).
pub fn onto_simplex(x: &Tensor) -> Tensor {
    let x = x - x.amax(1, true);
    let counts = Tensor::arange_start(1, last_size(&x) + 1, (x.kind(), x.device()));
    let amount = ((x.sort(1, true).0.cumsum(1, None) - 1.0) / counts).amax(1, true);
    (x - amount).clamp_min(0.0)
}
