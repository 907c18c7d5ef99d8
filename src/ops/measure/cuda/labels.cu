// A second softmax beside that of the logits: labels in proportion to `exp(−sharpness · key)`.

// With an infinite sharpness only the least keys have labels.
struct Labels {
  // The least key, and the sums of the labels and of a value under them, where that key has label 1.
  Real least = LARGEST, total = 0, sum = 0;

  // `fmin` also turns the NaN of 0 · ∞ into 0.
  static Real fade(Real gap, Real sharpness) { return quick_exp(fmin(-gap * sharpness, Real(0))); }

  // The sum is kept finite, so that a factor of 0 can wipe it out.
  void add_to_sum(Real factor, Real value, Real rest) { sum = fmax(fma(factor, value, rest), -LARGEST); }

  void merge(const Labels& other, Real sharpness) {
    const Real factor = fade(fabs(other.least - least), sharpness);
    const Real ours = other.least < least ? factor : 1, theirs = other.least < least ? 1 : factor;
    least = fmin(least, other.least), total = fma(ours, total, theirs * other.total);
    add_to_sum(ours, sum, theirs * other.sum);
  }

  void add(const Atom& atom, Real key, Real value, Real sharpness) {
    merge({atom.masked() ? LARGEST : key, Real(!atom.masked()), atom.masked() ? 0 : value}, sharpness);
  }

  // Not yet divided by the total.
  Real label(const Atom& atom, Real key, Real sharpness) const {
    return fade(key - least, sharpness) * Real(!atom.masked());
  }
};
