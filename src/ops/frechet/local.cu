// The cost near one point: its value, slope and curvature, as in local.rs.
//
// cuda.rs says whether the centre is the `MEDIAN`, or a mean in a `FLAT` space. Tangent vectors are scaled so that
// their 2-norm is their length.

// The way from `x` to a particle.
struct Way {
  Point x, y;
  Real u[WIDTH], squared = 0;
  Bend bends[WIDTH];  // at each factor's first coordinate

  Way(const Point& x, const Point& y) : x(x), y(y) {
    each_factor([&](auto f) {
      bends[f.AT] = f.log(x + f.AT, y + f.AT, u + f.AT);
      multiply<f.SIZE>(f.scale, u + f.AT);
      squared = fma(bends[f.AT].squared, f.scale * f.scale, squared);
    });
  }
};

// The shortest step that can change `x`.
inline Real resolution_at(const Point& x) {
  Real most = 0;
  each_factor([&](auto f) { most = fmax(most, f.scale * f.magnitude(x + f.AT)); });
  return EPS * most;
}

// Up to this squared distance a particle counts as being at `x`.
inline Real touching(const Point& x) { return fmax(4 * resolution_at(x) * resolution_at(x), TINY); }

inline int triangle(int i, int j) { return i < j ? j * (j + 1) / 2 + i : i * (i + 1) / 2 + j; }

// Minus the gradient of the cost, and the lower triangle of its Hessian.
struct Derivatives {
  Expectations<WIDTH> descent;
  Expectations<FLAT ? 1 : WIDTH * (WIDTH + 1) / 2> hessian;

  void shift(Real by, Real factor) { descent.shift(by, factor), hessian.shift(by, factor); }
  void merge(const Derivatives& other) { descent.merge(other.descent), hessian.merge(other.hessian); }

  template <int N>
  void add_outer(Real weight, Real inverse_squared, const Real* u, int at) {
    EACH(i, N) {
      const Real row = u[i] * inverse_squared * weight;
      EACH(j, N) if (j <= i) {
        Real& entry = hessian.of[triangle(at + i, at + j)];
        entry = fma(row, u[j], entry);
      }
    }
  }

  // `pull` is the mass, over the distance for a median.
  void add(const Way& way, Real pull) {
    add_scaled<WIDTH>(pull, way.u, descent.of);
    if (FLAT) return;
    each_factor([&](auto f) {
      const Bend bend = way.bends[f.AT];
      EACH(c, f.SIZE) hessian.of[triangle(f.AT + c, f.AT + c)] += pull * bend.across;
      const Real inverse = inverse_or_zero(bend.squared * (f.scale * f.scale));
      if (f.CURVED) add_outer<f.SIZE>(pull * (1 - bend.across), inverse, way.u + f.AT, f.AT);
      f.each_bend(way.x + f.AT, way.y + f.AT, [&](Real weight, const Real* direction) {
        add_outer<decltype(f)::SIZE>(pull * weight, 1, direction, f.AT);
      });
    });
    // A distance, unlike half its square, is straight along the way to its particle.
    if (MEDIAN) add_outer<WIDTH>(-pull, inverse_or_zero(way.squared), way.u, 0);
  }
};

// Conjugate gradients on `Hessian · step = right`, as `Newton::solve` in descent.rs.
struct Newton {
  double step[WIDTH] = {}, fall = 0;
  bool inside = true;

  void solve(const Derivatives& at, const Real* right, double held, double tolerance, double radius) {
    double residual[WIDTH], direction[WIDTH], product[WIDTH];
    EACH(c, WIDTH) direction[c] = residual[c] = right[c];
    double size = inner<WIDTH>(residual, residual);
    const double cone = held * sqrt(size);
#pragma unroll 1
    for (int left = held > 0 ? 1 : 2 * WIDTH + 8; left > 0 && size > tolerance * tolerance; left--) {
      EACH(i, WIDTH) {
        product[i] = 0;
        EACH(j, WIDTH) product[i] += FLAT ? (i == j) * direction[j] : at.hessian.of[triangle(i, j)] * direction[j];
      }
      const double bend = inner<WIDTH>(direction, product), slope = size - cone;
      const double length = inner<WIDTH>(direction, direction), along = inner<WIDTH>(step, direction);
      const double room = radius * radius - inner<WIDTH>(step, step);
      const double to_edge = (sqrt(along * along + length * room) - along) / length;
      const bool stays = bend > 0 && slope / bend < to_edge;
      const double distance = stays ? slope / bend : to_edge;
      if (!(fabs(distance) < infinite())) return;  // the cost is level this way
      add_scaled<WIDTH>(distance, direction, step);
      fall += distance * (slope - distance * bend / 2);
      inside = stays;
      if (!inside) return;
      add_scaled<WIDTH>(-distance, product, residual);
      const double next = inner<WIDTH>(residual, residual);
      EACH(c, WIDTH) direction[c] = residual[c] + next / size * direction[c];
      size = next;
    }
  }
};
