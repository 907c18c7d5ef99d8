// Vectors. The other geometries start from this one. Each function is the one of that name in geometry.rs.

// What `log` finds besides the tangent: the squared distance, and the Hessian of half of it across the way.
struct Bend {
  Real squared, across;
};

template <int N>
struct Euclidean {
  // The number of coordinates, and how many of them move together: the space is a product of such parts.
  static constexpr int SIZE = N, PART = N;
  // Whether `Bend::across` may differ from 1.
  static constexpr bool CURVED = false;

  static bool read(Real*) { return true; }
  static void read_back(const Real*, Real*) {}
  static void write(Real*) {}
  static void write_back(const Real*, Real*) {}
  static void embed(const Real* x, Real* out) { EACH(c, N) out[c] = x[c]; }
  static void embed_back(const Real*, const Real* slope, Real* out) { EACH(c, N) out[c] = slope[c]; }

  static Bend log(const Real* x, const Real* y, Real* u) {
    EACH(c, N) u[c] = y[c] - x[c];
    return {inner<N>(u, u), 1};
  }

  // Visits any further terms `weight · direction · directionᵀ` of the Hessian.
  template <class Visit>
  static void each_bend(const Real*, const Real*, Visit) {}

  // `v` is null where there is no such term.
  static void pull(const Real* x, const Real* y, Real b, Real a, const Real* v, Real* out) {
    EACH(c, N) out[c] = fma(b, y[c] - x[c], out[c]);
    if (v) add_scaled<N>(a, v, out);
  }

  static void advance(const Real* v, Real* x) { EACH(c, N) x[c] += v[c]; }
  static void chord(const Real* x, const Real* y, Real mass, Real* out) { pull(x, y, mass, 0, nullptr, out); }
  static void follow_chord(const Real* chord, Real* x) { advance(chord, x); }

  // In a compact space, replaces `x` by the point that stands for a place in the cube [−1, 1]ᴺ.
  static void spread(const Real*, Real*) {}

  // The length that rounding errors at `x` are in proportion to.
  static Real magnitude(const Real* x) {
    Real most = 0;
    EACH(c, N) most = fmax(most, fabs(x[c]));
    return most;
  }
};
