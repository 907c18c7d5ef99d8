//! Elementary functions on vectors, to a few units in the last place.
//!
//! Each reduces its argument to a short interval and sums as much of a series there as the
//! type can hold, so one definition serves both precisions.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI, SQRT_2};

use super::simd::{Lanes, Real};

const TERMS: usize = 64;

/// `1 / k!`
const EXPONENTIAL: [f64; TERMS] = {
    let mut terms = [1.0; TERMS];
    let mut k = 1;
    while k < TERMS {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

/// `1 / (2k + 1)`, the series of `atanh(x) / x` in `x²`.
const ODD: [f64; TERMS] = {
    let mut terms = [1.0; TERMS];
    let mut k = 1;
    while k < TERMS {
        terms[k] = 1.0 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// `4ᵏ k!² / (2k + 1)!`, the series of `a / sin a` in `sin²(a / 2)`.
const STRETCH: [f64; TERMS] = {
    let mut terms = [1.0; TERMS];
    let mut k = 1;
    while k < TERMS {
        terms[k] = terms[k - 1] * (2 * k) as f64 / (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

/// The first `N` of `terms`, changed to stand in for all of them from `low` to `high`. The first stays exact.
/// Each later term is traded for the lower ones of a Chebyshev polynomial (Lanczos's economisation).
const fn economised<const N: usize>(mut terms: [f64; TERMS], low: f64, high: f64) -> [f64; N] {
    let (slope, offset, mut chebyshev) = (2.0 / (high - low), -(high + low) / (high - low), [[0.0; TERMS]; TERMS]);
    (chebyshev[0][0], chebyshev[1][0], chebyshev[1][1]) = (1.0, offset, slope);
    let mut cell = 2 * TERMS;
    while cell < TERMS * TERMS {
        let (n, k) = (cell / TERMS, cell % TERMS);
        let raised = if k == 0 { 0.0 } else { chebyshev[n - 1][k - 1] };
        chebyshev[n][k] = 2.0 * (slope * raised + offset * chebyshev[n - 1][k]) - chebyshev[n - 2][k];
        cell += 1;
    }
    let mut n = TERMS - 1;
    while n >= N {
        let (factor, mut k) = (terms[n] / chebyshev[n - 1][n - 1], 1);
        while k < n {
            terms[k] -= factor * chebyshev[n - 1][k - 1];
            k += 1;
        }
        n -= 1;
    }
    *terms.first_chunk().expect("fewer terms are kept")
}

/// The polynomial with the `single` or the `double` terms, by precision.
#[inline(always)]
fn polynomial<V: Lanes>(x: V, single: &[f64], double: &[f64]) -> V {
    series(x, if V::T::LANES == 16 { single } else { double }, 1, [single.len(), double.len()])
}

/// `Σ terms[step · k] xᵏ` over the first `single` or `double` terms, by precision.
#[inline(always)]
fn series<V: Lanes>(x: V, terms: &[f64], step: usize, [single, double]: [usize; 2]) -> V {
    let count = if V::T::LANES == 16 { single } else { double };
    let mut sum = x.splat(terms[step * (count - 1)]);
    for k in (0..count - 1).rev() {
        sum = sum.fma(x, x.splat(terms[step * k]));
    }
    sum
}

/// `x − n·c`, where `c + tail` is a constant to twice the precision of an `f64`.
#[inline(always)]
fn subtract_multiple<V: Lanes>(x: V, n: V, c: f64, tail: f64) -> V {
    // The head is short, so that its product with `n` is exact even without a fused multiply-add.
    let head = (c * 1024.0).trunc() / 1024.0;
    n.fma(x.splat(head - c - tail), n.fma(x.splat(-head), x))
}

/// `2^MANTISSA`: adding it leaves a small integer in the low bits of the significand.
#[inline(always)]
fn shifter<T: Real>() -> f64 {
    1.0 / T::EPS
}

#[inline(always)]
fn exponent_bias<T: Real>() -> f64 {
    if T::LANES == 16 { 127.0 } else { 1023.0 }
}

/// `eˣ` where it does not overflow. Results below the least normal number are 0, and NaN stays NaN.
#[inline(always)]
pub fn exp<V: Lanes>(x: V) -> V {
    let bias = exponent_bias::<V::T>();
    let shift = x.splat(1.5 * shifter::<V::T>() + bias);
    let biased = x.fma(x.splat(LOG2_E), shift);
    let rest = subtract_multiple(x, biased - shift, LN_2, 2.319_046_813_846_299_6e-17);
    const SINGLE: [f64; 7] = economised(EXPONENTIAL, -LN_2 / 2.0, LN_2 / 2.0);
    const DOUBLE: [f64; 12] = economised(EXPONENTIAL, -LN_2 / 2.0, LN_2 / 2.0);
    let power = polynomial(rest, &SINGLE, &DOUBLE) * biased.bits_to_exponent();
    power.only(!x.lt(x.splat((1.5 - bias) * LN_2)))
}

/// `ln x` for a positive normal number; about `ln` of the least of those for 0.
#[inline(always)]
pub fn ln<V: Lanes>(x: V) -> V {
    let (exponent, fraction) = x.split_exponent(x.splat(shifter::<V::T>()));
    let exponent = exponent - (shifter::<V::T>() + exponent_bias::<V::T>());
    let high = x.splat(SQRT_2).lt(fraction);
    let fraction = (fraction * 0.5).or_else(high, fraction);
    let s = (fraction - 1.0) / (fraction + 1.0);
    (exponent + 1.0).or_else(high, exponent).fma(x.splat(LN_2), (s + s) * series(s * s, &ODD, 1, [5, 11]))
}

/// `ln(1 + x)`, accurate for small `x`.
#[inline(always)]
pub fn ln_1p<V: Lanes>(x: V) -> V {
    let rounded = x + 1.0;
    // What the rounding lost counts in proportion to `1 / rounded`, which only has to be right near 1.
    (x - (rounded - 1.0)).fma((-x + 1.0).max(x.splat(0.0)), ln(rounded))
}

/// `sinh(x) / x`.
#[inline(always)]
pub fn sinhc<V: Lanes>(x: V) -> V {
    let power = exp(x.abs());
    let far = (power - x.splat(1.0) / power) / (x.abs() * 2.0);
    series(x * x, &EXPONENTIAL[1..], 2, [6, 10]).or_else(x.abs().lt(x.splat(1.0)), far)
}

/// `a / sin a` for an angle up to a right one, given its haversine `sin²(a / 2)`.
#[inline(always)]
pub fn stretch<V: Lanes>(haversine: V) -> V {
    const SINGLE: [f64; 10] = economised(STRETCH, 0.0, 0.5);
    const DOUBLE: [f64; 22] = economised(STRETCH, 0.0, 0.5);
    polynomial(haversine, &SINGLE, &DOUBLE)
}

const PI_TAIL: f64 = 1.224_646_799_147_353_2e-16;

/// The angle in [−π, π] that equals `x` up to whole turns.
#[inline(always)]
pub fn wrap<V: Lanes>(x: V) -> V {
    subtract_multiple(x, (x * (0.5 * FRAC_1_PI)).round(), 2.0 * PI, 2.0 * PI_TAIL)
}

/// `(sin x, cos x)`.
#[inline(always)]
pub fn sin_cos<V: Lanes>(x: V) -> (V, V) {
    let half_turns = (x * FRAC_1_PI).round();
    let rest = subtract_multiple(x, half_turns, PI, PI_TAIL);
    let odd = (half_turns - (half_turns * 0.5).round() * 2.0).abs();
    let (sign, square) = (-odd * 2.0 + 1.0, -(rest * rest));
    (sign * rest * series(square, &EXPONENTIAL[1..], 2, [7, 11]), sign * series(square, &EXPONENTIAL, 2, [7, 12]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::simd::{Block, simd};

    /// The largest error over `inputs`, in units of `EPS · max(|expected|, floor)`.
    macro_rules! worst {
        ($type:ty, $inputs:expr, $floor:expr, $ours:expr, $expected:expr) => {
            $inputs.fold(0.0, |worst: f64, x: f64| {
                let (x, mut out) = (<$type>::of(x), Block::<$type>::ZERO);
                simd!($type, |z| $ours(z.fill(x)).store(&mut out));
                let expected: f64 = $expected(x.wide());
                let error = (out[0].wide() - expected).abs() / expected.abs().max($floor) / <$type>::EPS;
                if error.is_nan() { f64::INFINITY } else { worst.max(error) }
            })
        };
    }

    fn grid(low: f64, high: f64) -> impl Iterator<Item = f64> {
        (0..=2000).map(move |i| low + (high - low) * f64::from(i) / 2000.0)
    }

    fn matches_the_standard_library<T: Real>() {
        assert!(worst!(T, grid(-86.0, 80.0), 0.0, exp, f64::exp) < 3.0);
        assert!(worst!(T, grid(-60.0, 60.0).map(f64::exp), 1e-30, ln, f64::ln) < 3.0);
        assert!(worst!(T, grid(-40.0, 9.0).map(f64::exp), 0.0, ln_1p, f64::ln_1p) < 3.0);
        let expected = |x: f64| (2.0 * x.sqrt().asin()) / (2.0 * x.sqrt().asin()).sin();
        assert!(worst!(T, grid(1e-12, 0.5), 0.0, stretch, expected) < 3.0);
        assert!(worst!(T, grid(-50.0, 50.0), 1.0, |x| sin_cos(x).0, f64::sin) < 3.0);
        assert!(worst!(T, grid(-50.0, 50.0), 1.0, |x| sin_cos(x).1, f64::cos) < 3.0);
        assert!(worst!(T, grid(-9.001, 9.0), 0.0, sinhc, |x: f64| x.sinh() / x) < 3.0);
        assert_eq!(worst!(T, [f64::NEG_INFINITY, -1e4].into_iter(), 1.0, exp, |_| 0.0), 0.0);
    }

    #[test]
    fn both_precisions_match_the_standard_library() {
        matches_the_standard_library::<f32>();
        matches_the_standard_library::<f64>();
    }
}
