// The masses, or their logarithms if `numbers[0]` is set. Only the masses have a backward pass.

struct Fold : Folding {
  static constexpr int RESULTS = 0;
  using Sums = Expectations<1>;
  const Real* upstream;
  Real mean, offset;
  bool logarithm;

  void start(const Walk& a, Index row) {
    target = {}, logarithm = a.numbers[0] != 0;
    upstream = a.upstream ? a.upstream + row * a.all.count * SHARES : nullptr;
  }
  void add(Sums& sums, const Atom& atom) const {
    if (upstream) sums.of[0] = fma(atom.mass, slope(atom).mass, sums.of[0]);
  }
  void finish(const Sums& sums, Real scale) { mean = sums.of[0] * scale, offset = log(scale); }
  Real result(const Atom& atom) const { return logarithm ? atom.score + offset : atom.mass; }

  Real start_back(const Walk&, Index) { return mean; }
  Slope slope(const Atom& atom) const { return {upstream[atom.index], 0, 0}; }
};
