// The cross-entropy against labels whose sharpness, `1 / 2 bandwidth²`, is `numbers[0]`.

struct Fold : Folding {
  struct Sums : Labels {
    Real sharpness = 0;  // set by `add`, so still 0 in a lane with no particle
    void shift(Real by, Real) { add_to_sum(total, by, sum); }
    void merge(const Sums& other) { Labels::merge(other, sharpness = fmax(sharpness, other.sharpness)); }
  };
  Labels labels;
  Real sharpness, mean_score, offset, factor;

  void start(const Walk& a, Index row) { Folding::start(a, row), sharpness = a.numbers[0]; }
  void add(Sums& sums, const Atom& atom) const {
    sums.add(atom, squared_distance(target, atom.y), atom.score, sums.sharpness = sharpness);
  }
  void finish(const Sums& sums, Real scale) { labels = sums, mean_score = sums.sum / sums.total, offset = -log(scale); }
  Real result(int) const { return offset - mean_score; }

  Real start_back(const Walk& a, Index row) {
    factor = -a.upstream[row] / labels.total;
    return -a.upstream[row];
  }
  // Moving a particle that scores above the mean nearer lowers the loss.
  Slope slope(const Atom& atom) const {
    const Real label = labels.label(atom, squared_distance(target, atom.y), sharpness);
    const bool moves = label > 0 && sharpness < infinite();
    return {0, factor * label, moves ? -2 * factor * label * (atom.score - mean_score) * sharpness : 0};
  }
};
