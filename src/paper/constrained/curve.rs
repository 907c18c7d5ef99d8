//! The two curves of section B.3.2.

use anyhow::Result;
use rand::RngExt;
use rand::rngs::StdRng;
use rand_distr::StandardNormal;
use tch::Tensor;

use crate::kernel::valley::bottom;

/// The nearest point is sought over this range of the parameter, first on a grid of this many sections and cells.
const REACH: f64 = 50.0;
const GRID: [i64; 2] = [1000, 100];
/// Sections that are searched for each point. A curve that crosses itself is near to it in several.
const SEARCHED: i64 = 40;

/// A map ρ from the line into the plane.
#[derive(Clone, Copy)]
pub enum Curve {
    Rose,
    /// With the matrices of the homeomorphism Φ, which has tanh between them.
    Crossing([[[f64; 2]; 2]; 3]),
}

impl Curve {
    pub fn crossing(random: &mut StdRng) -> Self {
        Self::Crossing([[[(); 2]; 2]; 3].map(|matrix| matrix.map(|row| row.map(|()| random.sample(StandardNormal)))))
    }

    fn at(&self, t: f64) -> [f64; 2] {
        let polar = |radius: f64, angle: f64| [radius * angle.cos(), radius * angle.sin()];
        let Self::Crossing([first, rest @ ..]) = self else { return polar(2.0 * t.cos().powi(2) + 1.0, t / 3.0) };
        let times = |matrix: &[[f64; 2]; 2], v: [f64; 2]| matrix.map(|row| row[0] * v[0] + row[1] * v[1]);
        let sinc = if t == -1.0 { 1.0 } else { (t + 1.0).sin() / (t + 1.0) };
        rest.iter().fold(times(first, polar(sinc, t / 2.0)), |v, matrix| times(matrix, v.map(f64::tanh)))
    }

    /// `[n, 2]`.
    pub fn points(&self, parameters: impl IntoIterator<Item = f64>) -> Tensor {
        Tensor::from_slice(&parameters.into_iter().flat_map(|t| self.at(t)).collect::<Vec<_>>()).view([-1, 2])
    }

    /// The nearest points of the curve, by a search around the nearest few of a grid.
    pub fn project(&self, points: &Tensor) -> Result<Tensor> {
        let step = 2.0 * REACH / (GRID[0] * GRID[1]) as f64;
        let parameter = |cell: i64| cell as f64 * step - REACH;
        let grid = self.points((0..GRID[0] * GRID[1]).map(parameter)).unflatten(0, GRID);
        let (misses, nearest) = crate::distance(&points.view([-1, 1, 1, 2]), &grid, "euclidean")?.min_dim(2, false);
        let sections = misses.topk(SEARCHED, 1, false, false).1;
        let cells = nearest.gather(1, &sections, false) + sections * GRID[1];
        let search = |(point, cells): (Vec<f64>, Vec<i64>)| {
            let miss = |t: &f64| (self.at(*t)[0] - point[0]).hypot(self.at(*t)[1] - point[1]);
            let refine = |t: f64| t + step * (2.0 * bottom(|share| miss(&(t + step * (2.0 * share - 1.0)))) - 1.0);
            let found = cells.into_iter().map(parameter).map(refine);
            found.min_by(|a, b| miss(a).total_cmp(&miss(b))).expect("some cells are searched")
        };
        let (points, cells) = (Vec::<Vec<f64>>::try_from(points)?, Vec::<Vec<i64>>::try_from(cells)?);
        Ok(self.points(points.into_iter().zip(cells).map(search)))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn points_of_a_curve_stay_and_others_go_to_the_nearest() -> Result<()> {
        for curve in [Curve::Rose, Curve::crossing(&mut StdRng::seed_from_u64(1))] {
            let on = curve.points((0..200).map(|i| f64::from(i) * 0.098_765 - 10.0));
            assert!(curve.project(&on)?.allclose(&on, 0.0, 1e-12, false));
        }
        // The rose's radius is 3 on the first axis, and less elsewhere.
        let tip = Curve::Rose.project(&Tensor::from_slice2(&[[5.0, 0.0]]))?;
        assert!(tip.allclose(&Tensor::from_slice2(&[[3.0, 0.0]]), 0.0, 1e-7, false));
        Ok(())
    }
}
