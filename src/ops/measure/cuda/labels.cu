// A second softmax beside that of the logits: labels in proportion to `exp(−sharpness · key)`.

// With an infinite sharpness only the least keys have labels.
struct Labels {
  // The least key, and the sums of the labels and of a value under them, where that key has label 1.
  Real least = LARGEST, total = 0, sum = 0;

  static Real fade(Real gap, Real sharpness) { return gap > 0 ? quick_exp(-gap * sharpness) : 1; }

  void merge(const Labels& other, Real sharpness) {
    const bool lower = other.least < least;
    const Labels low = lower ? other : *this, high = lower ? *this : other;
    const Real factor = fade(high.least - low.least, sharpness);
    // A value without a label may be infinite.
    *this = {low.least, fma(high.total, factor, low.total), factor > 0 ? fma(high.sum, factor, low.sum) : low.sum};
  }

  void add(const Atom& atom, Real key, Real value, Real sharpness) {
    merge(atom.masked() ? Labels() : Labels{key, 1, value}, sharpness);
  }

  // Not yet divided by the total.
  Real label(const Atom& atom, Real key, Real sharpness) const {
    return atom.masked() ? 0 : fade(key - least, sharpness);
  }
};
