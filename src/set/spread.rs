//! Evenly spread points: in the unit cube, on spheres, and among given candidates.

use std::f64::consts::TAU;

use rand::RngExt;
use rand::rngs::StdRng;
use tch::Tensor;

use super::shape::rows_of;

/// Above this width a Sobol sequence is more even than a lattice.
const LATTICE_WIDTH: usize = 3;

/// Where uniformly distributed points come from.
pub struct Spread {
    pub random: StdRng,
    /// Whether they keep apart from one another, or are independent.
    pub even: bool,
}

impl Spread {
    /// `count` points of the open unit cube.
    pub fn cube(&mut self, count: usize, width: usize) -> Tensor {
        let shifts: Vec<f64> = (0..width).map(|_| self.random.random()).collect();
        let seed: u32 = self.random.random();
        // The Fibonacci lattice, with Roberts's generalisation of the golden ratio: xʷ = x + 1.
        let ratio = (0..60).fold(2.0, |x: f64, _| (x + 1.0).powf(1.0 / width.max(2) as f64));
        let mut coordinate = |i: usize, c: usize| match c {
            _ if !self.even => self.random.random(),
            _ if width > LATTICE_WIDTH => {
                // One seed gives 2¹⁶ points in 256 dimensions, each a multiple of 2⁻²³.
                let seed = seed.wrapping_add(((i >> 16) * width + c / 256) as u32);
                f64::from(sobol_burley::sample(i as u32 % (1 << 16), c as u32 % 256, seed)) + shifts[c] / 2f64.powi(24)
            }
            0 => (i as f64 + 0.25 + 0.5 * shifts[0]) / count as f64,
            _ => (shifts[c] + i as f64 / ratio.powi(c as i32)).fract(),
        };
        let numbers: Vec<f64> = (0..count * width).map(|k| coordinate(k / width, k % width)).collect();
        rows_of(&numbers, width).clamp(f64::EPSILON, 1.0 - f64::EPSILON)
    }

    /// How many uniform candidates [`thin`] should get for `count` points that vary in `dimensions`.
    pub fn candidates(&self, count: usize, dimensions: usize, least: usize) -> usize {
        if self.even { (count * (64 / dimensions.max(4)).max(2)).max(least) } else { count }
    }
}

/// How many coordinates of the cube [`directions`] takes for unit vectors of `size`.
pub fn direction_width(size: usize) -> usize {
    if (2..=4).contains(&size) { size - 1 } else { size }
}

/// Maps points of the cube to unit vectors of `size`, taking volume to area.
pub fn directions(cube: &Tensor, size: usize) -> Tensor {
    let column = |c: i64| cube.narrow(1, c, 1);
    let circle = |c: i64, radius: Tensor| Tensor::cat(&[(column(c) * TAU).cos(), (column(c) * TAU).sin()], 1) * radius;
    let first = column(0);
    match size {
        2 => circle(0, first.ones_like()),
        3 => Tensor::cat(&[circle(1, (&first - first.square()).sqrt() * 2.0), first * 2.0 - 1.0], 1),
        // Hopf coordinates.
        4 => Tensor::cat(&[circle(1, first.sqrt()), circle(2, (-first + 1.0).sqrt())], 1),
        _ => {
            let normal = cube.special_ndtri();
            &normal / normal.norm_scalaropt_dim(2, 1, true)
        }
    }
}

/// Cuts the rows of `candidates` into `count` compact cells of equal size, and takes the most central of each.
pub fn thin(candidates: &[f64], width: usize, count: usize) -> Tensor {
    if candidates.len() == count * width {
        return rows_of(candidates, width);
    }
    let mut chosen = Vec::with_capacity(count * width);
    split(&mut candidates.chunks(width).collect::<Vec<_>>(), count, &mut chosen);
    rows_of(&chosen, width)
}

fn split(cell: &mut [&[f64]], count: usize, chosen: &mut Vec<f64>) {
    let (size, width) = (cell.len(), cell[0].len());
    let mean: Vec<f64> = (0..width).map(|c| cell.iter().map(|row| row[c]).sum::<f64>() / size as f64).collect();
    let spread = |row: &[f64], c: usize| (row[c] - mean[c]).powi(2);
    if count == 1 {
        let rows = cell.iter().map(|row| ((0..width).map(|c| spread(row, c)).sum::<f64>(), row));
        return chosen.extend_from_slice(rows.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a cell has rows").1);
    }
    let axes = (0..width).map(|c| (cell.iter().map(|row| spread(row, c)).sum::<f64>(), c));
    let (_, axis) = axes.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a row has coordinates");
    let middle = size * (count / 2) / count;
    cell.select_nth_unstable_by(middle, |a, b| a[axis].total_cmp(&b[axis]));
    let (low, high) = cell.split_at_mut(middle);
    split(low, count / 2, chosen);
    split(high, count - count / 2, chosen);
}
