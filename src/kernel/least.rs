//! The few least of many numbers.

use super::simd::{Block, Lanes, Real, simd};
use super::sums::{first, lanes};

/// The `k` least finite numbers offered so far, with their indices. The earliest offer wins a tie.
pub struct Least<T> {
    k: usize,
    found: Vec<(T, usize)>,
    /// Only a number below this can still be among them.
    pub bound: T,
}

impl<T: Real> Least<T> {
    /// For `k` of at least 1.
    pub fn new(k: usize) -> Self {
        Self { k, found: Vec::with_capacity(2 * k), bound: T::infinity() }
    }

    /// Offers one number.
    #[inline(always)]
    pub fn offer(&mut self, value: T, index: usize) {
        if value < self.bound {
            if self.k == 1 {
                self.found.clear();
                self.bound = value;
            }
            self.found.push((value, index));
            if self.k > 1 && self.found.len().is_multiple_of(self.k) {
                self.shorten();
            }
        }
    }

    fn shorten(&mut self) {
        self.bound = self.found.select_nth_unstable_by(self.k - 1, order).1.0;
        self.found.truncate(self.k);
    }

    /// Offers the lanes of `values`, whose indices count from `start`.
    #[inline(always)]
    pub fn offer_lanes<V: Lanes<T = T>>(&mut self, z: V, values: V, start: usize) {
        let below = values.lt(z.fill(self.bound));
        if V::bits(below) == 0 {
            return;
        }
        if self.k == 1 {
            let least = values.or_else(below, z.fill(self.bound)).smallest();
            return self.offer(least, start + first(z, values.le(z.fill(least))).unwrap_or(0));
        }
        let mut block = Block::ZERO;
        values.store(&mut block);
        lanes(z, below).for_each(|lane| self.offer(block[lane], start + lane));
    }

    /// Offers every number of `values` times `sign`.
    pub fn offer_all(&mut self, values: &[Block<T>], sign: f64) {
        simd!(T, |z| {
            if self.k <= T::LANES {
                self.bound = self.bound.min(bound(z, values, sign, self.k));
            }
            for (i, block) in values.iter().enumerate() {
                self.offer_lanes(z, z.load(block) * sign, i * T::LANES);
            }
        });
    }

    /// Writes the indices in order, and starts afresh. The least unused indices fill any places left.
    pub fn finish(&mut self, out: &mut [i64]) {
        self.found.sort_unstable_by(order);
        let mut unused = (0..).filter(|index| self.found.iter().all(|found| found.1 != *index));
        for (place, out) in out.iter_mut().enumerate() {
            *out = self.found.get(place).map(|found| found.1).or_else(|| unused.next()).unwrap_or(0) as i64;
        }
        self.found.clear();
        self.bound = T::infinity();
    }
}

/// A number above the `k` least of `values` times `sign`: the lanes' least are some `k` numbers, and nearly those.
#[inline(always)]
fn bound<V: Lanes>(z: V, values: &[Block<V::T>], sign: f64, k: usize) -> V::T {
    let (mut least, mut each, mut smaller) = (z.splat(f64::INFINITY), Block::ZERO, z);
    for block in values {
        least = least.min(z.load(block) * sign);
    }
    least.store(&mut each);
    for &other in each.iter() {
        smaller = smaller + z.splat(1.0).only(z.fill(other).lt(least));
    }
    let kth = z.fill(least.or_else(smaller.lt(z.splat(k as f64)), z.splat(f64::NEG_INFINITY)).largest());
    (kth.abs().fma(z.splat(2.0 * V::T::EPS), kth) + V::T::TINY).largest()
}

fn order<T: Real>(a: &(T, usize), b: &(T, usize)) -> std::cmp::Ordering {
    a.0.wide().total_cmp(&b.0.wide()).then(a.1.cmp(&b.1))
}
