//! Exact centres on a line or a circle, from the particles in order.

use std::f64::consts::{PI, TAU};

use crate::kernel::simd::Real;

/// Positions in increasing order, each with the index of its particle.
pub struct Sorted {
    points: Vec<(f64, usize)>,
    /// For each count of leading points, the sum of their masses and of mass × position.
    sums: Vec<(f64, f64)>,
}

impl Sorted {
    /// With `circular`, the positions are angles.
    pub fn new(positions: impl Iterator<Item = f64>, circular: bool) -> Self {
        let wrap = |x: f64| if circular && x.abs() > PI { x - (x / TAU).round() * TAU } else { x };
        let mut points: Vec<_> = positions.map(wrap).zip(0..).collect();
        points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Self { points, sums: Vec::new() }
    }

    /// Fills `sums`, and returns the last.
    fn accumulate<T: Real>(&mut self, mass: &[T]) -> (f64, f64) {
        let mut sum = (0.0, 0.0);
        self.sums.clear();
        self.sums.push(sum);
        self.sums.extend(self.points.iter().map(|&(x, index)| {
            sum = (sum.0 + mass[index].wide(), sum.1 + mass[index].wide() * x);
            sum
        }));
        sum
    }

    /// The mean angle. It is the plain mean of the circle cut open between two neighbours, at the cut that
    /// leaves the least variance (Hotz and Huckemann 2015).
    pub fn circle_mean<T: Real>(&mut self, mass: &[T]) -> f64 {
        let (total, moment) = self.accumulate(mass);
        let (mean, scale) = (moment / total, 1.0 / total);
        let mut best = (-1e-14, 0.0);
        for &(moved, moment) in &self.sums {
            // What a turn added to the leading points adds to the variance, over 2τ.
            let share = moved * scale;
            let change = moment * scale - share * mean + PI * share * (1.0 - share);
            if change < best.0 {
                best = (change, share);
            }
        }
        mean + TAU * best.1
    }

    /// The particle that is the median on the line: the first with half the mass at or below it.
    pub fn line_median<T: Real>(&mut self, mass: &[T]) -> usize {
        let total = self.accumulate(mass).0;
        self.points[self.sums[1..].partition_point(|sum| sum.0 < total / 2.0)].1
    }

    /// The particle that is the median on the circle. Between particles the cost is concave, so one of them is.
    pub fn circle_median<T: Real>(&mut self, mass: &[T]) -> usize {
        let (total, moment) = self.accumulate(mass);
        // Points before `low` are nearer a turn later, and those from `high` on a turn earlier.
        let (mut low, mut high, mut best) = (0, 0, (f64::INFINITY, 0));
        for (i, &(x, index)) in self.points.iter().enumerate().filter(|(_, point)| mass[point.1] > T::zero()) {
            while self.points[low].0 < x - PI {
                low += 1;
            }
            while high < self.points.len() && self.points[high].0 <= x + PI {
                high += 1;
            }
            let (below, own, above) = (self.sums[low], self.sums[i], self.sums[high]);
            let near = (above.1 + below.1 - 2.0 * own.1) - x * (above.0 + below.0 - 2.0 * own.0);
            let far = below.1 + (TAU - x) * below.0 + (TAU + x) * (total - above.0) - (moment - above.1);
            if near + far < best.0 {
                best = (near + far, index);
            }
        }
        best.1
    }
}
