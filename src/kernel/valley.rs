//! The minimum of a function of one number.

/// The minimiser in [0, 1] of a function with one valley, by golden sections.
pub fn bottom(f: impl Fn(f64) -> f64) -> f64 {
    const SHORT: f64 = 0.381_966_011_250_105_1;
    let (mut near, mut far, mut best, mut value) = (0.0, 1.0, SHORT, f(SHORT));
    for _ in 0..64 {
        let probe = best + SHORT * (far - best);
        match f(probe) {
            lower if lower < value => (near, best, value) = (best, probe, lower),
            _ => (near, far) = (probe, near),
        }
    }
    best
}
