// Shares that sum to 1.

template <int N>
struct Simplex : Euclidean<N> {
  static Real sum(const Real* x) {
    Real sum = 0;
    EACH(c, N) sum += x[c];
    return sum;
  }

  static bool read(Real* x) {
    bool valid = fabs(sum(x) - 1) <= ROUNDING;
    EACH(c, N) valid = valid && x[c] >= -ROUNDING / 20;
    write(x);
    return valid;
  }

  static void read_back(const Real* given, Real* slope) {
    const Real total = sum(given), mean = inner<N>(given, slope) / total;
    EACH(c, N) slope[c] = (slope[c] - mean) / total;
  }

  static void write(Real* x) {
    EACH(c, N) x[c] = fmax(x[c], Real(0));
    if (fabs(sum(x) - 1) > 2 * EPS) multiply<N>(1 / sum(x), x);
  }
};
