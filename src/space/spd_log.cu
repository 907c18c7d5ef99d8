// Positive definite matrices with the log-Euclidean distance: a working point is a matrix logarithm.

template <int K>
struct SpdLog : Euclidean<K * K> {
  using M = Matrix<K>;

  static bool read(Real* x) {
    const bool valid = Spd<K>::read(x);
    Spd<K>::embed(x, x);
    return valid;
  }

  static void read_back(const Real* given, Real* slope) {
    M factor(given);
    Spd<K>::read(factor.at);
    Spd<K>::embed_back(factor.at, slope, slope);
  }

  static void write(Real* x) { Spectrum<K>::of_symmetric(M(x)).compose(true).store(x); }

  static void write_back(const Real* x, Real* slope) {
    Spectrum<K>::of_symmetric(M(x)).filter(M(slope), false).store(slope);
  }
};
