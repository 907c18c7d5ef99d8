//! What the CPU kernels need of a geometry.

use crate::kernel::simd::{BlockOf, Lanes};

/// A point in each lane: one block for each coordinate.
pub type Points<V> = [BlockOf<V>];

/// A term `a·v` added to the cotangent in [`Geometry::pull`].
pub type Along<'a, V> = Option<(V, &'a Points<V>)>;

/// A geometry, lane by lane. The provided methods are those of Euclidean space.
///
/// A point is *given* in the user's coordinates, and `read` turns it into as many *working* ones.
/// A tangent vector also has as many, in which its length is the plain 2-norm. The gradient for a
/// point is in whatever form `read_back` expects. `spare` is scratch memory.
pub trait Geometry: Send + 'static {
    /// The number of coordinates.
    fn width(&self) -> usize;

    /// Blocks that `log` leaves for `hessian`. With none, the Hessian is the identity.
    #[inline(always)]
    fn curvature_width(&self) -> usize {
        0
    }

    /// Blocks of scratch memory.
    fn spare_width(&self) -> usize {
        0
    }

    /// Turns finite given coordinates into working ones. Returns the lanes that lie in the space.
    #[inline(always)]
    fn read<V: Lanes>(&self, z: V, _point: &mut Points<V>, _spare: &mut Points<V>) -> V::Mask {
        z.le(z)
    }

    /// Turns a gradient from `pull` or `embed_back` into the gradient for the given coordinates.
    #[inline(always)]
    fn read_back<V: Lanes>(&self, _z: V, _given: &Points<V>, _slope: &mut Points<V>, _spare: &mut Points<V>) {}

    /// Turns working coordinates into given ones.
    #[inline(always)]
    fn write<V: Lanes>(&self, _z: V, _point: &mut Points<V>, _spare: &mut Points<V>) {}

    /// Turns the gradient for `write(x)` into a tangent vector at `x`.
    #[inline(always)]
    fn write_back<V: Lanes>(&self, _z: V, _x: &Points<V>, _slope: &mut Points<V>, _spare: &mut Points<V>) {}

    /// The embedding of `x`.
    #[inline(always)]
    fn embed<V: Lanes>(&self, _z: V, x: &Points<V>, out: &mut Points<V>, _spare: &mut Points<V>) {
        out.copy_from_slice(x);
    }

    /// Turns the gradient for the embedding of `x` into one for `x`.
    #[inline(always)]
    fn embed_back<V: Lanes>(&self, _: V, _x: &Points<V>, slope: &Points<V>, out: &mut Points<V>, _: &mut Points<V>) {
        out.copy_from_slice(slope);
    }

    /// `y − x` in one coordinate.
    #[inline(always)]
    fn difference<V: Lanes>(&self, x: V, y: V) -> V {
        y - x
    }

    /// The squared distance.
    #[inline(always)]
    fn squared<V: Lanes>(&self, z: V, x: &Points<V>, y: &Points<V>, _spare: &mut Points<V>) -> V {
        let mut sum = z;
        for (x, y) in x.iter().zip(y) {
            let step = self.difference(z.load(x), z.load(y));
            sum = step.fma(step, sum);
        }
        sum
    }

    /// The same, given the `straight` one. It is asked only if [`follows_chord`](super::Manifold::follows_chord).
    #[inline(always)]
    fn bend<V: Lanes>(&self, _z: V, straight: V, _x: &Points<V>, _y: &Points<V>) -> V {
        straight
    }

    /// Writes `u = logₓ y` and the `curvature` along it, and returns `|u|²`.
    #[inline(always)]
    fn log<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], [u, _curvature, _spare]: [&mut Points<V>; 3]) -> V {
        for ((x, y), u) in x.iter().zip(y).zip(u.iter_mut()) {
            self.difference(z.load(x), z.load(y)).store(u);
        }
        inner(z, u, u)
    }

    /// Adds to `out` the gradient for `y` of `⟨b·u + a·v, logₓ y⟩`, with `u = logₓ y` held fixed.
    /// Without `along`, that is `b` times the gradient of half the squared distance.
    #[inline(always)]
    fn pull<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], b: V, along: Along<V>, [out, _]: [&mut Points<V>; 2]) {
        for ((x, y), out) in x.iter().zip(y).zip(out.iter_mut()) {
            (b * self.difference(z.load(x), z.load(y))).add_to(out);
        }
        if let Some((a, v)) = along {
            add_scaled(z, a, v, out);
        }
    }

    /// Adds `w·H·v` to `out`, where `H` is the Hessian at `x` of half the squared distance to `y`.
    #[inline(always)]
    fn hessian<V: Lanes>(&self, z: V, w: V, [_u, _curvature, v]: [&Points<V>; 3], [out, _]: [&mut Points<V>; 2]) {
        add_scaled(z, w, v, out);
    }

    /// Moves `x` along `v`, following the geodesic to second order at least.
    #[inline(always)]
    fn advance<V: Lanes>(&self, z: V, v: &Points<V>, x: &mut Points<V>, _spare: &mut Points<V>) {
        add_scaled(z, z.splat(1.0), v, x);
    }

    /// Adds `mass` times the straight step from `x` to `y` to `out`. Their sum leads near the mean.
    #[inline(always)]
    fn chord<V: Lanes>(&self, z: V, [x, y]: [&Points<V>; 2], mass: V, out: &mut Points<V>) {
        for ((x, y), out) in x.iter().zip(y).zip(out) {
            (mass * self.difference(z.load(x), z.load(y))).add_to(out);
        }
    }

    /// Moves `x` by a sum of chords and back into the space.
    #[inline(always)]
    fn follow_chord<V: Lanes>(&self, z: V, chord: &Points<V>, x: &mut Points<V>, _spare: &mut Points<V>) {
        add_scaled(z, z.splat(1.0), chord, x);
    }
}

/// `⟨a, b⟩`.
#[inline(always)]
pub fn inner<V: Lanes>(z: V, a: &Points<V>, b: &Points<V>) -> V {
    let mut sum = z;
    for (a, b) in a.iter().zip(b) {
        sum = z.load(a).fma(z.load(b), sum);
    }
    sum
}

/// `out += factor · v`.
#[inline(always)]
pub fn add_scaled<V: Lanes>(z: V, factor: V, v: &Points<V>, out: &mut Points<V>) {
    for (v, out) in v.iter().zip(out) {
        factor.fma(z.load(v), z.load(out)).store(out);
    }
}

/// `v *= factor`.
#[inline(always)]
pub fn scale<V: Lanes>(z: V, factor: V, v: &mut Points<V>) {
    for v in v {
        (factor * z.load(v)).store(v);
    }
}

/// With constant curvature the Hessian is 1 along `u` and `across` elsewhere. Records that for
/// [`constant_curvature_hessian`].
#[inline(always)]
pub fn record_curvature<V: Lanes>(across: V, squared: V, curvature: &mut Points<V>) {
    across.store(&mut curvature[0]);
    ((-across + 1.0) * squared.inverse_or_zero()).store(&mut curvature[1]);
}

/// [`Geometry::hessian`] for a space of constant curvature.
#[inline(always)]
pub fn constant_curvature_hessian<V: Lanes>(z: V, w: V, [u, curvature, v]: [&Points<V>; 3], out: &mut Points<V>) {
    let (across, along) = (w * z.load(&curvature[0]), w * z.load(&curvature[1]) * inner(z, u, v));
    for ((u, v), out) in u.iter().zip(v).zip(out) {
        across.fma(z.load(v), along * z.load(u)).add_to(out);
    }
}
