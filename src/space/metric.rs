//! A whole space, products included, as the CPU kernels see it.

use std::ops::Range;

use super::cloud::{Cloud, broadcast};
pub use super::driver::Strided;
use super::driver::{Direction, Kernels, Pairs, Squares, Step, StridedMut};
use super::geometry::scale;
use super::{Factor, Manifold, Space};
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::sum_runs;

/// One factor, with the coordinates that it occupies.
pub struct Part<T> {
    pub factor: Factor,
    pub coordinates: Range<usize>,
    curvature: usize,
    pub(super) kernels: Box<dyn Kernels<T>>,
}

/// The kernels of a space, for use by one thread.
pub struct Metric<T> {
    pub parts: Vec<Part<T>>,
    /// Working coordinates of a point.
    pub width: usize,
    /// Blocks that [`Metric::log`] leaves for each group.
    pub curvature_width: usize,
}

impl<T: Real> Metric<T> {
    /// For a space whose sizes are set.
    pub fn new(space: &Space) -> Self {
        let mut curvature_width = 0;
        let parts = space.parts().map(|(&factor, coordinates)| {
            let (kernels, curvature) = (factor.manifold.kernels::<T>(factor.size), curvature_width);
            curvature_width += kernels.curvature_width();
            Part { factor, coordinates, curvature, kernels }
        });
        Self { parts: parts.collect(), width: space.width(), curvature_width }
    }

    /// One metric for each factor, unscaled. Each ignores the coordinates of the others.
    pub fn split(self) -> Vec<Self> {
        let alone = |part: Part<T>| vec![Part { factor: Factor { scale: None, ..part.factor }, ..part }];
        let (width, curvature_width) = (self.width, self.curvature_width);
        self.parts.into_iter().map(|part| Self { parts: alone(part), width, curvature_width }).collect()
    }

    /// The coordinates that this metric looks at.
    pub fn coordinates(&self) -> Range<usize> {
        self.parts[0].coordinates.start..self.parts[self.parts.len() - 1].coordinates.end
    }

    /// Squared distances between `pairs`, for as many groups as `out` has blocks.
    pub fn squared(&self, pairs: Pairs<T>, out: &mut [Block<T>]) {
        for (i, part) in self.parts.iter().enumerate() {
            part.kernels.squared(part.own(pairs), Squares { out, factor: part.factor.scale().powi(2), add: i > 0 });
        }
    }

    /// Like [`Metric::squared`], and also writes each factor's unscaled logarithm and its curvature.
    pub fn log(&self, pairs: Pairs<T>, u: &mut Cloud<T>, curvature: &mut [Block<T>], out: &mut [Block<T>]) {
        for (i, part) in self.parts.iter().enumerate() {
            let u = StridedMut(&mut u.blocks[part.coordinates.start..], self.width);
            let curvature = StridedMut(&mut curvature[part.curvature..], self.curvature_width);
            let squares = Squares { out, factor: part.factor.scale().powi(2), add: i > 0 };
            part.kernels.log(part.own(pairs), u, curvature, squares);
        }
    }

    /// Adds to each point of `out` the gradient for `y` of `b·d²/2 + a⟨v, logₓ y⟩`.
    pub fn pull(&self, pairs: Pairs<T>, b: &[Block<T>], along: Direction<T>, out: &mut [Block<T>]) {
        for part in &self.parts {
            let start = part.coordinates.start;
            let (along, out) = (along.map(|(a, v)| (a, &v[start..])), StridedMut(&mut out[start..], self.width));
            part.kernels.pull(part.own(pairs), b, part.factor.scale().powi(2), along, out);
        }
    }

    /// Sets `out` to the gradient for `x` of `Σ b·d²/2` over the groups of `y`, lane by lane.
    pub fn pull_point(&self, x: &[Block<T>], y: &Cloud<T>, b: &[Block<T>], out: &mut [Block<T>]) {
        for part in &self.parts {
            let own = part.coordinates.clone();
            if part.factor.manifold.is_flat() {
                y.combine(Some(x), b, own.clone(), out);
                simd!(T, |z| scale(z, z.splat(-part.factor.scale().powi(2)), &mut out[own]));
                continue;
            }
            sum_runs(b.len(), &mut out[own], |run, out| {
                let (pairs, factor) = (part.own([y.from_group(run.start), Strided(x, 0)]), part.factor.scale().powi(2));
                part.kernels.pull(pairs, &b[run], factor, None, StridedMut(out, 0));
            });
        }
    }

    /// Whether the Hessian of half a squared distance is always the identity.
    pub fn is_level(&self) -> bool {
        self.parts.iter().all(|part| part.kernels.curvature_width() == 0)
    }

    /// For one factor of constant curvature, what [`record_curvature`](super::geometry::record_curvature) left.
    pub fn constant_curvature<'a>(&self, curvature: &'a [Block<T>]) -> Option<Strided<'a, T>> {
        let [only] = &self.parts[..] else { return None };
        let is_constant = matches!(only.factor.manifold, Manifold::Sphere | Manifold::Rotation | Manifold::Hyperbolic);
        is_constant.then(|| Strided(curvature, self.curvature_width).skip(only.curvature))
    }

    /// Sets `out = Σ w·H·v`, with each `H` the unscaled Hessian of half a squared distance. `w` comes with its sum.
    pub fn hessian(
        &self,
        (u, curvature): (&Cloud<T>, &[Block<T>]),
        (w, total): (&[Block<T>], f64),
        v: &[f64],
        spare: &mut [Block<T>],
        out: &mut [f64],
    ) {
        for part in &self.parts {
            let (own, curvature) = (part.coordinates.clone(), Strided(curvature, self.curvature_width));
            if part.kernels.curvature_width() == 0 {
                own.for_each(|c| out[c] = total * v[c]);
                continue;
            }
            out[own.clone()].fill(0.0);
            broadcast(v[own.clone()].iter().copied(), spare);
            part.kernels.hessian(u.all().skip(own.start), curvature.skip(part.curvature), w, spare, &mut out[own]);
        }
    }

    /// Sets `out` to the mean straight step from `x` to the points of `y`.
    pub fn chord(&self, x: &[Block<T>], y: &Cloud<T>, mass: &[Block<T>], out: &mut [f64]) {
        for part in &self.parts {
            out[part.coordinates.clone()].fill(0.0);
            part.kernels.chord(part.own([Strided(x, 0), y.all()]), mass, &mut out[part.coordinates.clone()]);
        }
    }

    /// Moves `x` by the result of [`Metric::chord`].
    pub fn follow_chord(&self, chord: &[Block<T>], x: &mut [Block<T>]) {
        self.each(x, |own| Step::FollowChord { chord: &chord[own] });
    }

    /// Moves `x` along the unscaled tangent vector `v`.
    pub fn advance(&self, v: &[Block<T>], x: &mut [Block<T>]) {
        self.each(x, |own| Step::Advance { v: &v[own] });
    }

    /// Turns one group's working coordinates into the user's.
    pub fn write(&self, x: &mut [Block<T>]) {
        self.each(x, |_| Step::Write);
    }

    /// Turns the gradient for the written `x` into an unscaled tangent vector.
    pub fn write_back(&self, x: &[Block<T>], slope: &mut [Block<T>]) {
        self.each(slope, |own| Step::WriteBack { x: &x[own] });
    }

    pub(super) fn each<'a>(&self, out: &mut [Block<T>], step: impl Fn(Range<usize>) -> Step<'a, T>) {
        for part in &self.parts {
            part.kernels.apply(step(part.coordinates.clone()), &mut out[part.coordinates.clone()]);
        }
    }

    /// Turns the user's coordinates into working ones. Returns the first point not in the space.
    pub(super) fn read(&self, cloud: &mut Cloud<T>) -> Option<usize> {
        let groups = cloud.groups();
        let read = |part: &Part<T>| {
            part.kernels.read(StridedMut(cloud.blocks.get_mut(part.coordinates.start..)?, self.width), groups)
        };
        self.parts.iter().filter_map(read).min()
    }
}

impl<T> Part<T> {
    fn own<'a>(&self, pairs: Pairs<'a, T>) -> Pairs<'a, T> {
        [pairs[0].skip(self.coordinates.start), pairs[1].skip(self.coordinates.start)]
    }
}
