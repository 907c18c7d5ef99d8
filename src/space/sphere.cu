// Unit vectors. With `PROJECTIVE`, opposite points are one and distances are doubled.

template <int N, bool PROJECTIVE = false>
struct Sphere : Euclidean<N> {
  static constexpr bool CURVED = true;
  static constexpr Real RADIUS = PROJECTIVE ? 2 : 1;

  // The great circle from `x` to `y`, as in sphere.rs.
  struct Arc {
    Real side, copy, chord, sin, cos, angle, stretch;

    Arc(const Real* x, const Real* y) {
      Real minus[N], plus[N];
      EACH(c, N) minus[c] = y[c] - x[c], plus[c] = y[c] + x[c];
      const Real near = inner<N>(minus, minus), far = inner<N>(plus, plus);
      sin = sqrt(near * far) * Real(0.5), cos = (far - near) * Real(0.25);
      side = copysign(Real(1), cos), copy = PROJECTIVE ? side : 1, cos *= copy;
      chord = fmin(near, far), angle = atan2(sin, cos);
      stretch = sin > 0 ? angle / sin : cos > 0;
    }
  };

  static Real normalise(Real* x) {
    const Real squared = inner<N>(x, x);
    if (fabs(squared - 1) > 4 * EPS) multiply<N>(1 / sqrt(squared), x);
    return squared;
  }

  static bool read(Real* x) { return fabs(sqrt(normalise(x)) - 1) <= ROUNDING; }

  static void read_back(const Real* given, Real* slope) {
    const Real squared = inner<N>(given, given);
    add_scaled<N>(-inner<N>(given, slope) / squared, given, slope);
    multiply<N>(1 / sqrt(squared), slope);
  }

  static Real written_sign(const Real* x) { return PROJECTIVE ? copysign(Real(1), x[0]) : 1; }
  static void write(Real* x) { multiply<N>(written_sign(x), x); }

  static void write_back(const Real* x, Real* slope) {
    add_scaled<N>(-inner<N>(x, slope), x, slope);
    multiply<N>(written_sign(x) / RADIUS, slope);
  }

  static Bend log(const Real* x, const Real* y, Real* u) {
    const Arc arc(x, y);
    const Real factor = arc.stretch * arc.copy * RADIUS, lift = arc.side * arc.chord * Real(0.5);
    EACH(c, N) u[c] = fma(lift, x[c], fma(-arc.side, x[c], y[c])) * factor;
    return {arc.angle * arc.angle * (RADIUS * RADIUS), arc.stretch * arc.cos};
  }

  // Terms along `y` are left out, since `read_back` removes them.
  static void pull(const Real* x, const Real* y, Real b, Real a, const Real* v, Real* out) {
    const Arc arc(x, y);
    Real step[N], radial = b * arc.stretch * RADIUS;
    EACH(c, N) step[c] = fma(-arc.side, x[c], y[c]);
    if (v) {
      const Real bend = (1 - arc.stretch * arc.cos) * inverse_or_zero(arc.sin * arc.sin);
      radial = fma(a * arc.copy * bend, inner<N>(step, v), radial);
      add_scaled<N>(a * arc.copy * arc.stretch * RADIUS, v, out);
    }
    add_scaled<N>(radial * arc.side * arc.copy * RADIUS, step, out);
  }

  static void advance(const Real* v, Real* x) {
    const Real quarter = inner<N>(v, v) / (4 * RADIUS * RADIUS);
    multiply<N>((1 - quarter) / (1 + quarter), x);
    add_scaled<N>(1 / (RADIUS * (1 + quarter)), v, x);
    normalise(x);
  }

  static void chord(const Real* x, const Real* y, Real mass, Real* out) {
    add_scaled<N>(PROJECTIVE ? copysign(mass, inner<N>(x, y)) : mass, y, out);
  }

  static void follow_chord(const Real* chord, Real* x) {
    if (inner<N>(chord, chord) >= EPS) EACH(c, N) x[c] = chord[c];
    normalise(x);
  }

  static void spread(const Real* place, Real* x) { follow_chord(place, x); }
  static Real magnitude(const Real*) { return 1; }
};
