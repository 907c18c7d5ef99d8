// `(E dᵖ)^(1/p)`, where `p` is `numbers[0]`. `POWER` is `p` if that is 1 or 2, and otherwise 0.

#if POWER
struct Fold : Folding {
  using Sums = Expectations<1>;
  Real mean, factor;

  static Real power(Real squared) { return POWER == 1 ? sqrt(squared) : squared; }

  void add(Sums& sums, const Atom& atom) const {
    sums.of[0] = fma(atom.mass, power(squared_distance(target, atom.y)), sums.of[0]);
  }
  void finish(const Sums& sums, Real scale) { mean = sums.of[0] * scale; }
  Real result(int) const { return POWER == 1 ? mean : sqrt(mean); }

  Real start_back(const Walk& a, Index row) {
    factor = a.upstream[row] * (POWER == 1 ? 1 : inverse_or_zero(2 * sqrt(mean)));
    return factor * mean;
  }
  Slope slope(const Atom& atom) const {
    const Real cost = power(squared_distance(target, atom.y));
    return {factor * cost, 0, factor * atom.mass * (POWER == 1 ? inverse_or_zero(cost) : 2)};
  }
};
#else
// Sums `mass · dᵖ` as labels with the keys `−ln(mass · dᵖ)`, which cannot overflow.
struct Fold : Folding {
  struct Sums : Labels {
    void shift(Real by, Real) { least = fmin(least - by, LARGEST); }
    void merge(const Sums& other) { Labels::merge(other, 1); }
  };
  Labels terms;
  Real p, value, factor;

  Real key(const Atom& atom, Real squared) const { return -fma(log(squared), p / 2, atom.score); }

  void start(const Walk& a, Index row) { Folding::start(a, row), p = a.numbers[0]; }
  void add(Sums& sums, const Atom& atom) const { sums.add(atom, key(atom, squared_distance(target, atom.y)), 0, 1); }
  void finish(const Sums& sums, Real scale) { terms = sums, value = exp((log(sums.total * scale) - sums.least) / p); }
  Real result(int) const { return value; }

  Real start_back(const Walk& a, Index row) {
    factor = a.upstream[row] * value / p * inverse_or_zero(terms.total);
    return factor * terms.total;
  }
  Slope slope(const Atom& atom) const {
    const Real squared = squared_distance(target, atom.y), part = factor * terms.label(atom, key(atom, squared), 1);
    return {0, part, part * p * inverse_or_zero(squared)};
  }
};
#endif
