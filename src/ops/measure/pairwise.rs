//! The distances between all pairs of shared particles, a panel of them at a time.

use std::ops::Range;

use ndarray::{Array1, ArrayView2, ArrayViewMut2, Axis};

use super::walk::Walk;
use crate::kernel::gemm::{multiply, padded, padded_mut};
use crate::kernel::memory::Scratch;
use crate::kernel::runtime::{chunks, parallel_rows};
use crate::kernel::simd::{Lanes, Real, simd};
use crate::space::cloud::{Cloud, sum_lanes};
use crate::space::fan::Fan;

/// Numbers in a panel, unless 32 rows need more.
const PANEL: usize = 1 << 20;

/// With fewer rows than this, working row by row is as fast.
pub const ENOUGH_ROWS: usize = 4;

pub struct Pairwise<'a, T> {
    walk: &'a Walk<'a, T>,
    panel: Scratch<T>,
    /// The particles whose distances from all others the panel holds.
    held: Range<usize>,
}

impl<'a, T: Real> Pairwise<'a, T> {
    pub fn new(walk: &'a Walk<'a, T>) -> Self {
        Self { walk, panel: Scratch::new(0, 0), held: 0..0 }
    }

    fn panels(&self) -> impl Iterator<Item = Range<usize>> + use<T> {
        chunks(self.walk.particles.count, (PANEL / self.walk.particles.count).max(32))
    }

    fn fill(&mut self, own: Range<usize>) {
        let (walk, cloud) = (self.walk, &self.walk.particles);
        if self.held != own {
            if self.held.len() != own.len() {
                self.panel = Scratch::new(own.len(), cloud.groups());
            }
            parallel_rows(&mut self.panel, cloud.groups(), cloud.count * cloud.width, |share, panel| {
                let reader = walk.reader();
                let mut fan = Fan::new(reader.metric(), cloud.groups(), true);
                for (i, out) in share.zip(panel.chunks_mut(cloud.groups())) {
                    fan.measure(reader.metric(), cloud, own.start + i, cloud);
                    simd!(T, |z| for (squared, out) in fan.squared().iter().zip(out) {
                        z.load(squared).sqrt().store(out);
                    });
                }
            });
            self.held = own;
        }
    }

    /// Writes each particle's expected distance from the measure of each row of `mass`.
    pub fn potentials(&mut self, mass: ArrayView2<T>, mut out: ArrayViewMut2<T>) {
        for own in self.panels() {
            self.fill(own.clone());
            let distances = padded(&self.panel, mass.ncols());
            multiply(mass.slice_axis(Axis(1), own.clone().into()), distances, out.view_mut(), own.start > 0);
        }
    }

    /// Adds to `out` the gradient for the particles of `Σ factor · E d(Y, Y′) / 2` over the rows of `mass`.
    pub fn pull(&mut self, mass: ArrayView2<T>, factors: Array1<T>, out: &mut Cloud<T>) {
        let (walk, cloud) = (self.walk, &self.walk.particles);
        for own in self.panels() {
            self.fill(own.clone());
            let mut joint = Scratch::new(own.len(), cloud.groups());
            let scaled = &mass.slice_axis(Axis(1), own.clone().into()) * &factors.view().insert_axis(Axis(1));
            multiply(scaled.t(), mass, padded_mut(&mut joint, cloud.count), false);
            let pulls = parallel_rows(&mut joint, cloud.groups(), cloud.count * cloud.width, |share, joint| {
                let (reader, mut x, mut partial) = (walk.reader(), walk.point(), walk.point());
                let mut pulls = vec![0.0; share.len() * cloud.width];
                for ((i, joint), pull) in share.zip(joint.chunks_mut(cloud.groups())).zip(pulls.chunks_mut(cloud.width))
                {
                    simd!(T, |z| for (joint, distance) in joint.iter_mut().zip(&self.panel[i * cloud.groups()..]) {
                        (z.load(joint) * z.load(distance).inverse_or_zero()).store(joint);
                    });
                    cloud.broadcast(own.start + i, 0..cloud.width, &mut x);
                    reader.metric().pull_point(&x, cloud, joint, &mut partial);
                    sum_lanes(&partial, pull);
                }
                pulls
            });
            for (i, pull) in pulls.into_iter().flatten().enumerate() {
                *out.get_mut(own.start + i / cloud.width, i % cloud.width) += T::of(pull);
            }
        }
    }
}
