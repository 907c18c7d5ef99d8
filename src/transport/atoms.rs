//! The distinct points that have mass, around their mean and at unit scale.

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use crate::kernel::memory::Dense;
use crate::ops::samples::Masses;
use crate::ops::samples::check_finite;

/// The most points; the kernels count tiles of them in a float32.
const MOST: i64 = 1 << 25;

/// Shifting or scaling the points changes only the biases, so the solver sees data of one size.
#[derive(Clone)]
pub struct Atoms {
    /// Rows with a root mean square length of 1.
    pub rows: Vec<f64>,
    pub width: usize,
    pub shares: Vec<f64>,
    /// The first of the given points that each stands for.
    pub indices: Vec<i64>,
    /// What the rows were divided by.
    pub scale: f64,
}

/// `points` as `[n, d]` in a floating type. A vector holds points on the line.
pub fn as_rows(points: &Tensor) -> Result<Tensor> {
    let rows = if points.dim() == 1 { points.detach().unsqueeze(1) } else { points.detach() };
    let fits = rows.size2().is_ok_and(|(count, width)| (1..=MOST).contains(&count) && width > 0);
    ensure!(fits, "`points` expected shape [n, d] with n from 1 to {MOST}, got {:?}", points.size());
    let rows = rows.to_kind(if rows.kind() == Kind::Double { Kind::Double } else { Kind::Float }).contiguous().copy();
    check_finite("points", &rows)?;
    Ok(rows)
}

impl Atoms {
    /// For `points` from [`as_rows`].
    pub fn new(points: &Tensor, mass: Option<&Tensor>) -> Result<Self> {
        let (count, width) = (points.size()[0], points.size()[1] as usize);
        let shape = mass.map_or(vec![count], Tensor::size);
        ensure!(shape == [count], "`mass` expected shape [{count}], got {shape:?}");
        let masses = mass.map_or_else(|| vec![1.0; count as usize], |mass| Dense::new(&mass.detach()).to_vec());
        let (masses, numbers) = (Masses::check("mass", masses)?.shares, Dense::<f64>::new(points));
        let numbers: Vec<&[f64]> = numbers.chunks(width).collect();
        let mut order: Vec<usize> = (0..masses.len()).filter(|&i| masses[i] > 0.0).collect();
        order.sort_by(|&i, &j| numbers[i].partial_cmp(numbers[j]).expect("the points are finite"));
        let equal = || order.chunk_by(|&i, &j| numbers[i] == numbers[j]);
        let rows: Vec<f64> = equal().flat_map(|equal| numbers[equal[0]]).copied().collect();
        let rows = Tensor::from_slice(&rows).view([-1, width as i64]);
        let centred = &rows - rows.mean_dim(0, false, None);
        let reach = centred.abs().max().double_value(&[]).max(f64::MIN_POSITIVE);
        let scale = ((&centred / reach).norm().double_value(&[]) / (rows.size()[0] as f64).sqrt()).max(1e-9) * reach;
        ensure!(scale.is_finite(), "`points` expected numbers below 1e300");
        Ok(Self {
            rows: Dense::new(&(centred / scale)).to_vec(),
            width,
            shares: equal().map(|equal| equal.iter().map(|&i| masses[i]).sum()).collect(),
            indices: equal().map(|equal| equal[0] as i64).collect(),
            scale,
        })
    }

    pub fn count(&self) -> usize {
        self.shares.len()
    }

    pub fn tensor(&self) -> Tensor {
        Tensor::from_slice(&self.rows).view([-1, self.width as i64])
    }

    pub fn distance(&self, i: usize, j: usize) -> f64 {
        let [a, b] = [i, j].map(|atom| &self.rows[atom * self.width..][..self.width]);
        a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
    }
}
