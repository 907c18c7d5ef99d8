// The Poincaré ball, as in hyperbolic.rs.

template <int N>
struct Hyperbolic : Euclidean<N> {
  static constexpr bool CURVED = true;

  static Real margin(const Real* x) {
    Real margin = 1;
    EACH(c, N) margin = fma(-x[c], x[c], margin);
    return margin;
  }

  struct Geodesic {
    Real step[N], tangent[N], beta, chord, distance, shrink, cosh;

    Geodesic(const Real* x, const Real* y) {
      EACH(c, N) step[c] = y[c] - x[c];
      const Real alpha = margin(x);
      beta = margin(y), chord = inner<N>(step, step);
      const Real squared = chord / (alpha * beta), half_sinh = sqrt(squared), half_cosh = sqrt(squared + 1);
      const Real half = log1p(half_sinh + squared / (half_cosh + 1));
      distance = 2 * half, shrink = squared > 0 ? half / (half_sinh * half_cosh) : 1, cosh = 2 * squared + 1;
      const Real unit = inverse_or_zero(sqrt(chord * fma(alpha, beta, chord)));
      EACH(c, N) tangent[c] = (alpha * step[c] - chord * x[c]) * unit;
    }
  };

  static bool read(Real* x) { return margin(x) > 0; }
  static void write_back(const Real* x, Real* slope) { multiply<N>(margin(x) / 2, slope); }

  static Bend log(const Real* x, const Real* y, Real* u) {
    const Geodesic path(x, y);
    EACH(c, N) u[c] = path.tangent[c] * path.distance;
    return {path.distance * path.distance, path.shrink * path.cosh};
  }

  // Parallel transport from `x` to `y` is two reflections: along the tangent, then along the step.
  static void pull(const Real* x, const Real* y, Real b, Real a, const Real* v, Real* out) {
    const Geodesic path(x, y);
    Real turned[N], radial = b * path.distance;
    if (v) radial += a * inner<N>(path.tangent, v) * (path.shrink + 1);
    EACH(c, N) turned[c] = -radial * path.tangent[c];
    if (v) add_scaled<N>(a * path.shrink, v, turned);
    add_scaled<N>(-2 * inner<N>(path.step, turned) * inverse_or_zero(path.chord), path.step, turned);
    add_scaled<N>(2 / path.beta, turned, out);
  }

  static void advance(const Real* v, Real* x) {
    const Real length = inner<N>(v, v), shrink = 1 / sqrt(length + 4), squared = length / (length + 4);
    const Real alpha = margin(x), factor = alpha / (2 * inner<N>(x, v) * shrink + (1 - alpha) * squared + 1);
    EACH(c, N) x[c] += fma(squared, x[c], v[c] * shrink) * factor;
  }

  static Real magnitude(const Real*) { return 1; }
};
