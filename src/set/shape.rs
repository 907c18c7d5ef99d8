//! What each kind of set provides.

use anyhow::{Result, bail};
use tch::Tensor;

use super::spread::Spread;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::space::Space;

/// A kind of set. Points are finite float64 rows on the CPU.
pub trait Shape: Send + Sync {
    /// `count` points, uniformly distributed.
    fn particles(&self, space: &Space, count: usize, spread: &mut Spread) -> Result<Tensor>;

    /// The nearest points that stay in the set when rounded to `precision`.
    fn nearest(&self, space: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor>;

    /// The numbers that are too many for its description.
    fn numbers(&self, _space: &Space) -> Option<Tensor> {
        None
    }

    /// The number of points, if they are listed.
    fn size(&self) -> Option<usize> {
        None
    }
}

/// The rounding that a point has yet to go through.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    /// None.
    Exact,
    /// To 12 significant digits.
    Double,
    /// To float32, and from there to its shortest decimal.
    Single,
}

impl Precision {
    /// A bound on the relative change of a number.
    pub fn rounding(self) -> f64 {
        match self {
            Self::Exact => 0.0,
            Self::Double => 1e-11,
            Self::Single => 1.25e-7,
        }
    }

    /// The greatest number that is at most `limit` before and after rounding, or one very near it.
    pub fn below(self, limit: f64) -> f64 {
        let survives = |printed: String| printed.parse().is_ok_and(|read: f64| read <= limit);
        let single = limit as f32;
        match self {
            Self::Double if !survives(format!("{limit:.11e}")) => limit - limit.abs() * self.rounding(),
            Self::Single if f64::from(single) <= limit && survives(single.to_string()) => single.into(),
            Self::Single => single.next_down().into(),
            _ => limit,
        }
    }

    /// The error for a set with no room for this rounding.
    pub fn too_thin<T>(self) -> Result<T> {
        match self {
            Self::Single => bail!("the set is too thin to hold a point rounded to float32; use float64"),
            _ => bail!("the set is too thin to hold a point rounded to 12 digits; shift it nearer to the origin"),
        }
    }
}

/// Moves `point` towards the `centre` of a convex set until `settle`, which may adjust it, accepts it.
pub fn retreat(
    point: &mut [f64],
    centre: &[f64],
    precision: Precision,
    settle: impl Fn(&mut [f64]) -> bool,
) -> Result<()> {
    let mut share = precision.rounding() / 4.0;
    while !settle(point) && precision != Precision::Exact {
        if share > 0.1 {
            return precision.too_thin();
        }
        point.iter_mut().zip(centre).for_each(|(x, centre)| *x += share * (centre - *x));
        share *= 2.0;
    }
    Ok(())
}

/// A copy of `rows` with `change`, which takes about `cost` operations, applied to each.
pub fn change_rows(rows: &Tensor, cost: usize, change: impl Fn(&mut [f64]) -> Result<()> + Sync) -> Result<Tensor> {
    let (count, width) = rows.size2()?;
    let (mut out, width) = (Fresh::<f64>::empty(&[count as usize, width as usize]), width as usize);
    out.numbers().copy_from_slice(&Dense::new(rows));
    let results = parallel_rows(out.numbers(), width, cost, |_, rows| rows.chunks_mut(width).try_for_each(&change));
    results.into_iter().collect::<Result<()>>()?;
    Ok(out.tensor())
}

/// `numbers` as a tensor with rows of `width`.
pub fn rows_of(numbers: &[f64], width: usize) -> Tensor {
    Tensor::from_slice(numbers).view([-1, width as i64])
}
