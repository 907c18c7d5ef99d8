// Angles in radians.

template <int N>
struct Angles : Euclidean<N> {
  static constexpr int PART = 1;

  static Real wrap(Real x) {
    constexpr Real TURN = 2 * PI, REST = 2 * PI - TURN;
    const Real turns = rint(x * Real(0.5 / PI));
    return fma(-turns, REST, fma(-turns, TURN, x));
  }

  static void write(Real* x) { EACH(c, N) x[c] = wrap(x[c]); }

  static void embed(const Real* x, Real* out) {
    EACH(c, N) out[2 * c] = cos(x[c]), out[2 * c + 1] = sin(x[c]);
  }

  static void embed_back(const Real* x, const Real* slope, Real* out) {
    EACH(c, N) out[c] = cos(x[c]) * slope[2 * c + 1] - sin(x[c]) * slope[2 * c];
  }

  static Bend log(const Real* x, const Real* y, Real* u) {
    EACH(c, N) u[c] = wrap(y[c] - x[c]);
    return {inner<N>(u, u), 1};
  }

  static void pull(const Real* x, const Real* y, Real b, Real a, const Real* v, Real* out) {
    EACH(c, N) out[c] = fma(b, wrap(y[c] - x[c]), out[c]);
    if (v) add_scaled<N>(a, v, out);
  }

  static void chord(const Real* x, const Real* y, Real mass, Real* out) { pull(x, y, mass, 0, nullptr, out); }
  static void spread(const Real* place, Real* x) { EACH(c, N) x[c] = place[c] * Real(PI); }
};
