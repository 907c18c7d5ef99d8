// The expectation of embedded particles.

struct Fold : Folding {
  static constexpr int RESULTS = WIDTH;
  using Sums = Expectations<WIDTH>;
  Real mean[WIDTH], upstream[WIDTH];

  void start(const Walk&, Index) { target = {}; }
  void add(Sums& sums, const Atom& atom) const { add_scaled<WIDTH, Real>(atom.mass, atom.y, sums.of); }
  void finish(const Sums& sums, Real scale) { EACH(c, WIDTH) mean[c] = sums.of[c] * scale; }
  Real result(int c) const { return mean[c]; }

  Real start_back(const Walk& a, Index row) {
    EACH(c, WIDTH) upstream[c] = a.upstream[row * WIDTH + c];
    return inner<WIDTH>(upstream, mean);
  }
  Slope slope(const Atom& atom) const { return {inner<WIDTH, Real>(upstream, atom.y), 0, 0}; }
  void pull(const Atom& atom, const Slope&, Point& out) const { add_scaled<WIDTH, Real>(atom.mass, upstream, out); }
};
