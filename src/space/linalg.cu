// Small square matrices in registers, by rows.

template <int K>
struct Matrix {
  Real at[K * K];

  Matrix() : at{} {}
  explicit Matrix(const Real* from) { EACH(c, K * K) at[c] = from[c]; }
  void store(Real* to) const { EACH(c, K * K) to[c] = at[c]; }
  Real& operator()(int i, int j) { return at[i * K + j]; }
  Real operator()(int i, int j) const { return at[i * K + j]; }

  template <class Entry>
  static Matrix of(Entry entry) {
    Matrix m;
    EACH(i, K) EACH(j, K) m(i, j) = entry(i, j);
    return m;
  }

  Matrix transposed() const {
    return of([&](int i, int j) { return (*this)(j, i); });
  }

  Matrix symmetric() const {
    return of([&](int i, int j) { return ((*this)(i, j) + (*this)(j, i)) * Real(0.5); });
  }

  Matrix operator*(const Matrix& other) const {
    const Matrix columns = other.transposed();
    return of([&](int i, int j) { return inner<K>(at + i * K, columns.at + j * K); });
  }

  // Becomes its lower Cholesky factor. Returns whether each pivot is larger than its own rounding error.
  bool factorise() {
    Matrix& m = *this;
    bool definite = true;
    EACH(i, K) EACH(j, K) {
      Real rest = m(i, j);
      EACH(c, K) if (c < j && j <= i) rest = fma(-m(i, c), m(j, c), rest);
      if (j == i) definite = definite && rest > 2 * K * EPS * fabs(m(i, i));
      m(i, j) = j > i ? 0 : j == i ? sqrt(rest) : rest / m(j, j);
    }
    return definite;
  }

  // The inverse of a lower triangle, times `m`.
  Matrix solve(Matrix m) const {
    EACH(i, K) EACH(j, K) {
      EACH(c, K) if (c < i) m(i, j) = fma(-(*this)(i, c), m(c, j), m(i, j));
      m(i, j) /= (*this)(i, i);
    }
    return m;
  }
};

// The symmetric matrix `Σ value · vector · vectorᵀ`, with the vectors as rows.
template <int K>
struct Spectrum {
  Matrix<K> vectors;
  Real values[K];

  // That of `m · mᵀ`. One-sided Jacobi rotations keep the digits of small eigenvalues.
  static Spectrum of_square(const Matrix<K>& m) {
    Spectrum s{m.transposed(), {}};
    bool turned = true;
#pragma unroll 1
    for (int sweep = 0; turned && sweep < 30; sweep++) {
      turned = false;
      EACH(i, K) EACH(j, K) if (j < i) {
        Real *p = s.vectors.at + i * K, *q = s.vectors.at + j * K;
        const Real pp = inner<K>(p, p), qq = inner<K>(q, q), pq = inner<K>(p, q);
        if (!(fabs(pq) > K * EPS * sqrt(pp) * sqrt(qq))) continue;
        const Real ratio = (qq - pp) / (2 * pq);
        const Real tangent = copysign(1 / (fabs(ratio) + sqrt(fma(ratio, ratio, Real(1)))), ratio);
        const Real cosine = 1 / sqrt(fma(tangent, tangent, Real(1))), sine = cosine * tangent;
        EACH(c, K) {
          const Real first = fma(cosine, p[c], -sine * q[c]);
          q[c] = fma(sine, p[c], cosine * q[c]), p[c] = first;
        }
        turned = true;
      }
    }
    EACH(i, K) {
      Real* vector = s.vectors.at + i * K;
      s.values[i] = inner<K>(vector, vector);
      multiply<K>(1 / sqrt(s.values[i]), vector);
    }
    return s;
  }

  // That of the logarithm of `m · mᵀ`.
  static Spectrum of_logarithm(const Matrix<K>& m) {
    Spectrum s = of_square(m);
    EACH(i, K) s.values[i] = log(s.values[i]);
    return s;
  }

  // A shift makes `m` positive definite, and so its singular values are its eigenvalues.
  static Spectrum of_symmetric(Matrix<K> m) {
    const Real shift = Real(1.25) * sqrt(inner<K * K>(m.at, m.at)) + EPS;
    EACH(i, K) m(i, i) += shift;
    Spectrum s = of_square(m.symmetric());
    EACH(i, K) s.values[i] = sqrt(s.values[i]) - shift;
    return s;
  }

  // The matrix, or its exponential.
  Matrix<K> compose(bool exponential) const {
    Matrix<K> scaled = vectors;
    EACH(i, K) multiply<K>(exponential ? exp(values[i]) : values[i], scaled.at + i * K);
    return (vectors.transposed() * scaled).symmetric();
  }

  // Applies to `change` the derivative of the exponential at this matrix, or its `inverse`.
  Matrix<K> filter(const Matrix<K>& change, bool inverse) const {
    const Matrix<K> turned = vectors * change.symmetric() * vectors.transposed();
    return vectors.transposed() * Matrix<K>::of([&](int i, int j) {
      const Real half = fabs(values[i] - values[j]) / 2;
      const Real slope = exp((values[i] + values[j]) / 2) * (i != j && half > 0 ? sinh(half) / half : 1);
      return inverse ? turned(i, j) / slope : turned(i, j) * slope;
    }) * vectors;
  }
};
