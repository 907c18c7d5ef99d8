// `Σ mass · (d − potential / 2)`, given each particle's expected distance from the measure in `tensors[0]`.

struct Fold : Folding {
  using Sums = Expectations<2>;
  const Real* potentials;
  Real from_target, between, upstream;

  void start(const Walk& a, Index row) {
    Folding::start(a, row);
    potentials = a.tensors[0] + row * a.all.count * SHARES;
  }
  void add(Sums& sums, const Atom& atom) const {
    sums.of[0] = fma(atom.mass, sqrt(squared_distance(target, atom.y)), sums.of[0]);
    sums.of[1] = fma(atom.mass, potentials[atom.index], sums.of[1]);
  }
  void finish(const Sums& sums, Real scale) { from_target = sums.of[0] * scale, between = sums.of[1] * scale; }
  Real result(int) const { return from_target - between / 2; }

  Real start_back(const Walk& a, Index row) {
    upstream = a.upstream[row];
    return upstream * (from_target - between);
  }
  Slope slope(const Atom& atom) const {
    const Real distance = sqrt(squared_distance(target, atom.y));
    return {upstream * (distance - potentials[atom.index]), 0, upstream * atom.mass * inverse_or_zero(distance)};
  }
};
