// Positive definite matrices, as in spd.rs: a working point is a Cholesky factor.

template <int K>
struct Spd : Euclidean<K * K> {
  using M = Matrix<K>;

  // The spectrum of `logₓ y`, which is exactly 0 for equal points.
  static Spectrum<K> between(const Real* x, const Real* y) {
    bool same = true;
    EACH(c, K * K) same = same && x[c] == y[c];
    const M ratio = M(x).solve(M(y));
    return Spectrum<K>::of_logarithm(M::of([&](int i, int j) { return same ? Real(i == j) : ratio(i, j); }));
  }

  static bool read(Real* x) {
    const M given(x);
    bool valid = true;
    EACH(i, K) EACH(j, K) {
      valid = valid && fabs(given(i, j) - given(j, i)) <= sqrt(given(i, i)) * sqrt(given(j, j)) * ROUNDING;
    }
    M factor = given.symmetric();
    valid = factor.factorise() && valid;
    factor.store(x);
    return valid;
  }

  static void write(Real* x) { (M(x) * M(x).transposed()).store(x); }
  static void write_back(const Real* x, Real* slope) { (M(x).transposed() * M(slope).symmetric() * M(x)).store(slope); }
  static void embed(const Real* x, Real* out) { Spectrum<K>::of_logarithm(M(x)).compose(false).store(out); }

  static void embed_back(const Real* x, const Real* slope, Real* out) {
    Spectrum<K>::of_logarithm(M(x)).filter(M(slope), true).store(out);
  }

  static Bend log(const Real* x, const Real* y, Real* u) {
    const Spectrum<K> way = between(x, y);
    way.compose(false).store(u);
    return {inner<K>(way.values, way.values), 1};
  }

  template <class Visit>
  static void each_bend(const Real* x, const Real* y, Visit visit) {
    const Spectrum<K> way = between(x, y);
    const M& v = way.vectors;
    EACH(i, K) EACH(j, K) if (j < i) {
      const Real half = fabs(way.values[i] - way.values[j]) / 2;
      const M direction = M::of([&](int r, int c) { return v(i, r) * v(j, c) + v(j, r) * v(i, c); });
      visit(half > 0 ? (half / tanh(half) - 1) / 2 : 0, direction.at);
    }
  }

  static void pull(const Real* x, const Real* y, Real b, Real a, const Real* v, Real* out) {
    const Spectrum<K> way = between(x, y);
    M slope = way.compose(false);
    multiply<K * K>(b, slope.at);
    if (v) add_scaled<K * K>(a, v, slope.at);
    const M inverse = M(x).solve(M::of([](int i, int j) { return Real(i == j); }));
    add_scaled<K * K>(Real(1), (inverse.transposed() * way.filter(slope, true) * inverse).at, out);
  }

  // A product of Cholesky factors is one.
  static void advance(const Real* v, Real* x) {
    M step = Spectrum<K>::of_symmetric(M(v)).compose(true);
    step.factorise();
    (M(x) * step).store(x);
  }

  static Real magnitude(const Real*) { return 1; }
};
