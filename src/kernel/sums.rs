//! Sums and extremes of long rows.

use std::ops::Range;

use super::simd::{Block, Lanes, Real, flat, flat_mut, simd};

/// Blocks that plain addition can sum with little loss.
const RUN: usize = 64;

/// Splits `0..count` into runs.
#[inline(always)]
pub fn runs(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count.div_ceil(RUN)).map(move |run| run * RUN..count.min((run + 1) * RUN))
}

/// `N` sums in each lane, which keep what rounding takes from each addition (Kahan 1965).
pub struct Totals<V, const N: usize> {
    pub sums: [V; N],
    lost: [V; N],
}

impl<V: Lanes, const N: usize> Totals<V, N> {
    #[inline(always)]
    pub fn new(z: V) -> Self {
        Self { sums: [z; N], lost: [z; N] }
    }

    #[inline(always)]
    pub fn add(&mut self, terms: [V; N]) {
        for (k, term) in terms.into_iter().enumerate() {
            let (before, term) =
                (self.sums[k], term + self.lost[k].only(self.lost[k].abs().lt(term.splat(f64::INFINITY))));
            (self.sums[k], self.lost[k]) = (before + term, term - (before + term - before));
        }
    }

    /// Plain addition, which is enough within a run.
    #[inline(always)]
    pub fn add_plainly(&mut self, terms: [V; N]) {
        for (sum, term) in self.sums.iter_mut().zip(terms) {
            *sum = *sum + term;
        }
    }
}

/// `sums!(z, i in count => terms)` sums each of the array of vectors `terms` over `i` in `0..count`, lane by lane.
macro_rules! sums {
    ($z:ident, $i:ident in $count:expr => $terms:expr) => {{
        let mut totals = $crate::kernel::sums::Totals::new($z);
        for run in $crate::kernel::sums::runs($count) {
            let mut partial = $crate::kernel::sums::Totals::new($z);
            for $i in run {
                partial.add_plainly($terms);
            }
            totals.add(partial.sums);
        }
        totals.sums
    }};
}
pub(crate) use sums;

/// `total!(z, i in count => term)` is the `f64` sum of all lanes of the vectors `term` over `i` in `0..count`.
macro_rules! total {
    ($z:ident, $i:ident in $count:expr => $term:expr) => {
        $crate::kernel::sums::sums!($z, $i in $count => [$term])[0].sum()
    };
}
pub(crate) use total;

/// `Σ a`.
pub fn sum<T: Real>(a: &[Block<T>]) -> f64 {
    simd!(T, |z| total!(z, i in a.len() => z.load(&a[i])))
}

/// `Σ a·b`.
pub fn dot<T: Real>(a: &[Block<T>], b: &[Block<T>]) -> f64 {
    simd!(T, |z| total!(z, i in a.len() => z.load(&a[i]) * z.load(&b[i])))
}

/// `|a − b|²` for two plain rows.
#[inline(always)]
pub fn squared_distance<V: Lanes>(z: V, a: &[V::T], b: &[V::T]) -> V::T {
    let (a, b, mut sum) = (a.chunks_exact(V::T::LANES), b.chunks_exact(V::T::LANES), z);
    let rest: f64 = a.remainder().iter().zip(b.remainder()).map(|(&a, &b)| (a - b).wide().powi(2)).sum();
    for (a, b) in a.zip(b) {
        let step = z.read(a) - z.read(b);
        sum = step.fma(step, sum);
    }
    V::T::of(sum.sum() + rest)
}

/// The greatest number; unspecified with NaN.
pub fn greatest<T: Real>(a: &[Block<T>]) -> T {
    simd!(T, |z| {
        // Two maxima at a time hide the latency of each.
        let (mut even, mut odd) = (z.splat(f64::NEG_INFINITY), z.splat(f64::NEG_INFINITY));
        for pair in a.chunks(2) {
            (even, odd) = (even.max(z.load(&pair[0])), odd.max(z.load(&pair[pair.len() - 1])));
        }
        even.max(odd).largest()
    })
}

/// The first position of the greatest number.
pub fn argmax<T: Real>(a: &[Block<T>]) -> usize {
    position(a, greatest(a))
}

/// The first position of `top`, which no number exceeds.
pub fn position<T: Real>(a: &[Block<T>], top: T) -> usize {
    simd!(T, |z| {
        let top = z.fill(top);
        for (i, block) in a.iter().enumerate() {
            if let Some(lane) = first(z, top.le(z.load(block))) {
                return i * T::LANES + lane;
            }
        }
        flat(a).iter().position(|x| x.is_nan()).unwrap_or(0)
    })
}

/// The first lane in which `mask` holds.
#[inline(always)]
pub fn first<V: Lanes>(z: V, mask: V::Mask) -> Option<usize> {
    lanes(z, mask).next()
}

/// The lanes in which `mask` holds, in order.
#[inline(always)]
pub fn lanes<V: Lanes>(_: V, mask: V::Mask) -> impl Iterator<Item = usize> {
    let mut bits = V::bits(mask);
    std::iter::from_fn(move || {
        let lane = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// Sets `out` to the sum of what `add` adds to zeroed blocks for each run of `0..count`.
pub fn sum_runs<T: Real>(count: usize, out: &mut [Block<T>], add: impl Fn(Range<usize>, &mut [Block<T>])) {
    out.fill(Block::ZERO);
    if count <= 2 * RUN {
        return add(0..count, out);
    }
    let mut sum = Accumulator::new(out.len());
    for run in runs(count) {
        add(run, out);
        simd!(T, |z| for (own, sum) in out.iter_mut().zip(sum.next()) {
            z.load(own).add_to(sum);
            z.store(own);
        });
    }
    sum.add_to(flat_mut(out));
}

/// A sum of many arrays, which moves its recent terms to `f64` before rounding can lose them.
pub struct Accumulator<T> {
    recent: Vec<Block<T>>,
    terms: usize,
    settled: Vec<f64>,
}

impl<T: Real> Accumulator<T> {
    /// A zero sum of arrays of `blocks` blocks.
    pub fn new(blocks: usize) -> Self {
        Self { recent: vec![Block::ZERO; blocks], terms: 0, settled: Vec::new() }
    }

    /// The array that the next term is to be added to.
    pub fn next(&mut self) -> &mut [Block<T>] {
        self.terms += 1;
        if self.terms.is_multiple_of(4 * RUN) {
            self.settled.resize(self.recent.len() * T::LANES, 0.0);
            self.settled.iter_mut().zip(flat(&self.recent)).for_each(|(sum, x)| *sum += x.wide());
            self.recent.fill(Block::ZERO);
        }
        &mut self.recent
    }

    /// Adds the sum to `out`.
    pub fn add_to(&self, out: &mut [T]) {
        out.iter_mut().zip(flat(&self.recent)).for_each(|(out, &x)| *out += x);
        out.iter_mut().zip(&self.settled).for_each(|(out, &x)| *out += T::of(x));
    }
}
