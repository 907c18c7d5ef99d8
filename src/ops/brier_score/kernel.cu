// `Σ (mass − label)²`, where the nearest particles share the label.

struct Fold : Folding {
  struct Sums : Labels {
    Real squares = 0;
    void shift(Real, Real factor) { sum *= factor, squares *= factor * factor; }
    void merge(const Sums& other) { Labels::merge(other, infinite()), squares += other.squares; }
  };
  Labels labels;
  // `Σ mass²`, `Σ mass · label`, and the label of each of the nearest.
  Real squares, overlap, each, upstream;

  void add(Sums& sums, const Atom& atom) const {
    sums.add(atom, squared_distance(target, atom.y), atom.mass, infinite());
    sums.squares = fma(atom.mass, atom.mass, sums.squares);
  }
  void finish(const Sums& sums, Real scale) {
    labels = sums, each = 1 / sums.total, squares = sums.squares * scale * scale, overlap = sums.sum * scale * each;
  }
  Real result(int) const { return fmax((squares - overlap) + (each - overlap), Real(0)); }

  Real start_back(const Walk& a, Index row) {
    upstream = a.upstream[row];
    return 2 * upstream * (squares - overlap);
  }
  Slope slope(const Atom& atom) const {
    const Real label = each * labels.label(atom, squared_distance(target, atom.y), infinite());
    return {2 * upstream * (atom.mass - label), 0, 0};
  }
};
