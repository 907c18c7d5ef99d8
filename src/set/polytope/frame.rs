//! Coordinates in which a polytope has an inside: its affine hull, around its centre.

use anyhow::{Result, bail, ensure};
use ndarray::{Array1, Array2, Axis};
use tch::Tensor;

use super::Constraint;
use super::faces::{Faces, length};
use crate::kernel::memory::Dense;

/// Constraints that differ by less than this share of their size are taken to meet.
const SLACK: f64 = 1e-10;

const EMPTY: &str = "the polytope is empty: no point meets all of its constraints";

/// The points `origin + basis · z` with `z` within `faces`.
pub struct Frame {
    pub origin: Array1<f64>,
    /// Orthonormal columns.
    pub basis: Array2<f64>,
    pub faces: Faces,
    /// The inequality that each face came from. The others hold everywhere in the hull.
    pub sources: Vec<usize>,
}

fn tensor(matrix: &Array2<f64>) -> Tensor {
    Tensor::from_slice(&matrix.iter().copied().collect::<Vec<_>>()).view([matrix.nrows() as i64, matrix.ncols() as i64])
}

fn matrix(tensor: &Tensor) -> Result<Array2<f64>> {
    let (rows, columns) = tensor.size2()?;
    Ok(Array2::from_shape_vec((rows as usize, columns as usize), Dense::new(tensor).to_vec())?)
}

/// The constraints with rows of length 1, or 0 where they were.
fn normalised(constraints: &[Constraint], width: usize) -> Faces {
    let lengths: Vec<f64> = constraints.iter().map(|c| length(&c.row)).map(|l| if l > 0.0 { l } else { 1.0 }).collect();
    Faces {
        normals: Array2::from_shape_fn((constraints.len(), width), |(i, j)| constraints[i].row[j] / lengths[i]),
        limits: constraints.iter().zip(lengths).map(|(constraint, length)| constraint.limit / length).collect(),
    }
}

/// Orthonormal columns that span the vectors orthogonal to all `rows`.
fn null_space(rows: &Array2<f64>) -> Result<Array2<f64>> {
    if rows.is_empty() {
        return Ok(Array2::eye(rows.ncols()));
    }
    let (_, values, right) = tensor(rows).f_svd(rows.nrows() > rows.ncols(), true)?;
    matrix(&right.slice(1, values.gt(1e-12).sum(None).int64_value(&[]), None, 1))
}

impl Frame {
    /// The frame with its origin strictly inside, or an error if the polytope is empty or unbounded.
    pub fn new(inequalities: &[Constraint], mut equalities: Vec<Constraint>, width: usize) -> Result<Self> {
        let all = normalised(inequalities, width);
        loop {
            let mut frame = Self::hull(&all, &normalised(&equalities, width))?;
            let (faces, mut z) = (&frame.faces, Array1::zeros(frame.basis.ncols()));
            let size = length(&frame.origin);
            let room = |size: f64| faces.limits.mapv(|limit| SLACK * (limit.abs() + size) + 1e-100);
            ensure!(faces.project(&(&faces.limits + &room(size)), &mut z).is_ok(), EMPTY);
            frame.check_bounded()?;
            // Faces that leave no room between them are equalities in disguise.
            let margin = 4.0 * room(size + length(&z));
            let Err(tight) = faces.project(&(&faces.limits - &margin), &mut z) else {
                frame.shift(&z);
                return Ok(frame);
            };
            equalities.extend(tight.into_iter().map(|face| inequalities[frame.sources[face]].clone()));
        }
    }

    /// `inequalities` within the solutions of `equalities`.
    fn hull(inequalities: &Faces, equalities: &Faces) -> Result<Self> {
        let inverse = matrix(&tensor(&equalities.normals).f_pinverse(1e-12)?)?;
        let (origin, basis) = (inverse.dot(&equalities.limits), null_space(&equalities.normals)?);
        let tolerance = 100.0 * SLACK * length(&origin) + 1e-99;
        ensure!(length(&(equalities.normals.dot(&origin) - &equalities.limits)) <= tolerance, EMPTY);
        let (normals, limits) =
            (inequalities.normals.dot(&basis), &inequalities.limits - inequalities.normals.dot(&origin));
        let lengths = normals.map_axis(Axis(1), |row| row.dot(&row).sqrt());
        let (sources, constant): (Vec<_>, Vec<_>) = (0..limits.len()).partition(|&i| lengths[i] > 1e-11);
        ensure!(constant.iter().all(|&i| limits[i] >= -tolerance), EMPTY);
        let lengths = lengths.select(Axis(0), &sources);
        let limits = limits.select(Axis(0), &sources) / &lengths;
        let normals = normals.select(Axis(0), &sources) / lengths.insert_axis(Axis(1));
        Ok(Self { origin, basis, faces: Faces { normals, limits }, sources })
    }

    /// An endless direction is parallel to every face, or else leads away from the sum of their normals.
    fn check_bounded(&self) -> Result<()> {
        let Faces { normals, limits } = &self.faces;
        let mut endless = match null_space(normals)?.columns().into_iter().next() {
            Some(line) => line.to_owned(),
            None => -normals.sum_axis(Axis(0)),
        };
        // The apex is within these limits, so only rounding can fail, and then `endless` is at the apex.
        if self.faces.project(&Array1::zeros(limits.len()), &mut endless).is_ok() && length(&endless) > 1e-9 {
            let endless = self.basis.dot(&endless);
            let coordinate = (0..endless.len()).max_by(|&i, &j| endless[i].abs().total_cmp(&endless[j].abs()));
            let side = coordinate.map(|i| (i, if endless[i] > 0.0 { "upper" } else { "lower" }));
            let (coordinate, side) = side.expect("a direction has coordinates");
            bail!("the polytope is unbounded: coordinate {coordinate} has no {side} limit; add `{side}`");
        }
        Ok(())
    }

    fn shift(&mut self, z: &Array1<f64>) {
        self.origin += &self.basis.dot(z);
        self.faces.limits -= &self.faces.normals.dot(z);
    }

    /// Moves the origin to the analytic centre, by Newton's method. Returns the axes, as columns, of Dikin's
    /// ellipsoid there: it lies in the polytope, and has its proportions.
    pub fn centre(&mut self) -> Result<Array2<f64>> {
        let mut axes = Array2::eye(self.basis.ncols());
        for _ in 0..500 * usize::from(!axes.is_empty()) {
            let scaled = &self.faces.normals / &self.faces.limits.view().insert_axis(Axis(1));
            let (q, r) = Tensor::f_linalg_qr(&tensor(&scaled), "reduced")?;
            axes = matrix(&Tensor::f_linalg_inv(&r)?)?;
            let slope = matrix(&q)?.sum_axis(Axis(0));
            if length(&slope) < 1e-3 {
                break;
            }
            let mut step = axes.dot(&slope) / -(1.0 + length(&slope));
            let gain = |step: &Array1<f64>| scaled.dot(step).mapv(|used| (-used).ln_1p()).sum();
            while gain(&(2.0 * &step)) > gain(&step) {
                step *= 2.0;
            }
            self.shift(&step);
        }
        let inside = self.faces.limits.iter().all(|&limit| limit > 0.0) && axes.iter().all(|x| x.is_finite());
        ensure!(inside, "the polytope is too badly scaled to find its centre; rescale its coordinates");
        Ok(axes)
    }
}
