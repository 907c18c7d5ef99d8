// The backward pass, by the implicit function theorem, as in cpu.rs. The target is the solution in `tensors[0]`.

struct Fold : Folding {
  struct Sums : Derivatives {
    // For a median on a particle: the heaviest of those there.
    Least corner;
    void shift(Real by, Real factor) { Derivatives::shift(by, factor), corner.value -= by; }
    void merge(const Sums& other) { Derivatives::merge(other), corner.merge(other.corner); }
  };
  Sums sums;
  // `Hessian · step` is the upstream gradient, and `v` is `step` for unscaled logarithms.
  Real step[WIDTH], v[WIDTH], zero;
  bool cornered;

  void start(const Walk& a, Index row) {
    const Real* saved = a.tensors[0] + row * (WIDTH + 1);
    target = {};
    EACH(c, WIDTH) target[c] = saved[c];
    cornered = MEDIAN && saved[WIDTH] > 0, zero = touching(target);
  }

  Real inverse(const Way& way) const { return !MEDIAN ? 1 : way.squared > zero ? 1 / sqrt(way.squared) : 0; }

  void add(Sums& sums, const Atom& atom) const {
    const Way way(target, atom.y);
    sums.add(way, atom.mass * inverse(way));
    if (MEDIAN && way.squared <= zero && !atom.masked()) sums.corner.merge({-atom.score, atom.index});
  }
  void finish(const Sums& found, Real scale) { sums = found, sums.shift(0, scale); }
  Real result(int c) const { return target[c]; }

  Real start_back(const Walk& a, Index row) {
    EACH(c, WIDTH) step[c] = v[c] = a.upstream[row * WIDTH + c];
    each_factor([&](auto f) { f.write_back(target + f.AT, v + f.AT); });
    if (cornered) return 0;
    each_factor([&](auto f) { EACH(c, f.SIZE) step[f.AT + c] = v[f.AT + c] / f.scale; });
    if (!FLAT) {
      double size = 0;
      EACH(c, WIDTH) size += double(step[c]) * step[c];
      Newton newton;
      newton.solve(sums, step, 0, 4 * EPS * sqrt(size), infinite());
      // A gradient that is not finite must stay so, for a loss scaler to see it.
      EACH(c, WIDTH) step[c] = newton.step[c] + 0 * size;
    }
    each_factor([&](auto f) { EACH(c, f.SIZE) v[f.AT + c] = step[f.AT + c] * f.scale; });
    return inner<WIDTH>(step, sums.descent.of);
  }

  Slope slope(const Atom& atom) const {
    if (cornered) return {};
    const Way way(target, atom.y);
    const Real over = inverse(way), along = inner<WIDTH>(step, way.u) * over;
    return {along, 0, MEDIAN ? -along * over * over * atom.mass : 0};
  }

  void pull(const Atom& atom, const Slope& slope, Point& out) const {
    const Real weight = cornered ? atom.index == sums.corner.index : atom.mass * inverse(Way(target, atom.y));
    pull_towards(target, atom.y, slope.squared, out, weight, v);
  }
};
