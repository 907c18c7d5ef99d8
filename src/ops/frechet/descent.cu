// Newton's method with a trust region, as in descent.rs. A team works on a whole row, and all its lanes take the
// same steps, since `reduce` gives them the same sums.

struct Problem {
  const Walk& a;
  Piece piece;
  Softmax softmax;

  // The team's merged `T`, after `add(t, atom)` for every atom.
  template <class T, class Add>
  T sum(Add add) const {
    T sums{};
    each_batch(a, piece, [&](const Batch& batch) {
      batch.each_atom(a, piece.row, softmax, [&](int, const Atom& atom) { add(sums, atom); });
    });
    return reduce(sums);
  }

  Point particle(int index) const { return particle_at(a, piece.row, index); }
};

inline Real cost_of(Real squared) { return MEDIAN ? sqrt(squared) : squared / 2; }

// A particle's part in the test of `in_doubt` in restart.rs: a stationary point may not be the global minimum
// if the expectation of this is above 0.
inline Real doubt_of(const Way& way) {
  Real doubt = MEDIAN ? Real(-1e-3) : -1;
  each_factor([&](auto f) {
    if (f.radius == 0) return;
    const Real squared = way.bends[f.AT].squared, radius = f.radius * f.scale;
    // For the mean, a bound on −d cot d that needs no trigonometry.
    const Real cotangent = squared / (3 * fmax(1 - squared * Real(1 / (PI * PI)), Real(1e-6))) - 1;
    doubt = fmax(doubt, MEDIAN ? Real(way.squared > radius * radius) - Real(1e-3) : cotangent + Real(1e-3));
  });
  return doubt;
}

struct Surroundings : Derivatives {
  Real cost = 0, doubt = 0;
  // For the median: the mass at the point, the sum of the pulls, and the particle that pulls hardest.
  Real held = 0, stiffness = 0;
  Least strongest;

  void merge(const Surroundings& other) {
    Derivatives::merge(other), cost += other.cost, doubt += other.doubt;
    if (MEDIAN) held += other.held, stiffness += other.stiffness, strongest.merge(other.strongest);
  }

  double slope() const {
    double squared = 0;
    EACH(c, WIDTH) squared += double(descent.of[c]) * descent.of[c];
    return sqrt(squared) - held;
  }

  double along(const double* step) const {
    double sum = 0;
    EACH(c, WIDTH) sum += descent.of[c] * step[c];
    return sum;
  }

  // The typical distance of the particles that decide the solution.
  double reach() const { return MEDIAN ? fmin(cost, 1 / stiffness) : sqrt(2 * cost); }
};

inline Surroundings look_around(const Problem& problem, const Point& x) {
  const Real zero = touching(x);
  return problem.sum<Surroundings>([&](Surroundings& sums, const Atom& atom) {
    const Way way(x, atom.y);
    const Real cost = cost_of(way.squared), pull = !MEDIAN ? atom.mass : way.squared > zero ? atom.mass / cost : 0;
    sums.add(way, pull);
    sums.cost = fma(atom.mass, cost, sums.cost), sums.doubt = fma(atom.mass, doubt_of(way), sums.doubt);
    if (MEDIAN) {
      sums.held += way.squared > zero ? 0 : atom.mass, sums.stiffness += pull;
      sums.strongest.merge({-pull, atom.index});
    }
  });
}

inline Point advanced(Point x, const double* step) {
  each_factor([&](auto f) {
    Real v[f.SIZE];
    EACH(c, f.SIZE) v[c] = step[f.AT + c] / f.scale;
    f.advance(v, x + f.AT);
  });
  return x;
}

// Moves `x` to the nearest minimum, until rounding hides any further gain. The cost is not finite on overflow.
inline Surroundings descend(const Problem& problem, Point& x) {
  enum { START, JUMP, STEP } move = START;
  Point next = x;
  Surroundings here;
  Newton newton;
  double radius = 0, length = 0, least_slope = infinite(), last_length = infinite();
  int stalls = 0, tried[2] = {-1, -1};
#pragma unroll 1
  for (int steps = 0; steps < 500; steps++) {
    const Surroundings trial = look_around(problem, next);
    bool accept = true;
    if (move == START) {
      bool compact = true;
      each_factor([&](auto f) { compact = compact && f.radius > 0; });
      radius = (MEDIAN ? trial.cost : trial.reach()) * (compact ? 0.5 : 2);
    } else if (move == JUMP) {
      accept = trial.cost <= here.cost * (1 + (trial.slope() <= 0 ? 16 * EPS : 0));
      if (accept) least_slope = infinite(), stalls = 0;
    } else {
      // Near the end, rounding swamps the difference of two costs long before it swamps their slopes.
      double gain = here.cost - trial.cost;
      const double unclear = sqrt(EPS) * here.cost;
      if (newton.fall <= unclear && fabs(gain) <= unclear) {
        gain = (here.along(newton.step) + trial.along(newton.step) + (trial.held - here.held) * length) / 2;
      }
      const double quality = gain / newton.fall;
      radius = quality > 0.75 ? fmax(radius, 2 * length) : quality > 0.25 ? radius : length / 4;
      accept = quality > 0.1;
      if (accept) least_slope = fmin(least_slope, here.slope()), last_length = length;
    }
    if (accept) here = trial, x = next;

    const double slope = here.slope(), noise = EPS * (MEDIAN ? 1 : here.reach()), resolution = resolution_at(x);
    if (!(here.cost <= LARGEST && slope > noise)) break;
    newton = Newton();
    newton.solve(here, here.descent.of, here.held, fmax(noise, slope * fmin(slope, 0.1)), radius);
    length = sqrt(inner<WIDTH>(newton.step, newton.step));
    // Steps never land on a corner of the cost, so a median tries any particle within two steps.
    const int corner = here.strongest.index;
    if (MEDIAN && corner != Least::NONE && corner != tried[0] && corner != tried[1]) {
      next = problem.particle(corner);
      if (sqrt(squared_distance(x, next)) <= 2 * fmax(length, 8 * resolution)) {
        tried[1] = tried[0], tried[0] = corner, move = JUMP;
        continue;
      }
    }
    const double floor = resolution + EPS * here.reach(), square = length * length;
    const bool level = newton.inside && newton.fall <= EPS * here.cost;
    stalls += level && slope > 0.7 * least_slope && length < 1.5 * last_length;
    next = advanced(x, newton.step), move = STEP;
    // The error after a Newton step is about the square of the step, so the last needs no check.
    if (!MEDIAN && newton.inside && square <= floor * fmin(2 * newton.fall / square, 1.0) / 4) {
      x = next, here.cost -= newton.fall;
      break;
    }
    if (length <= floor || stalls == 3) break;
  }
  return here;
}
