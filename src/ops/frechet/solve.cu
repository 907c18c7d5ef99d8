// The forward pass: a descent from the straight average, and from other starts where it may not be the best.
//
// `numbers` are how many starts of each kind to price, how many to descend from, and the gap within which one
// start stands for another. `tensors` are the saved solution and room for the starts.

// Finds the softmax and the heaviest particle.
struct Heaviest {
  struct Sums : Least {
    void shift(Real by, Real) { value -= by; }
  };
  void add(Sums& sums, const Atom& atom) const { sums.merge({-atom.score, atom.index}); }
};

// Each is read and written by one lane only.
struct Start {
  Point x;
  Real cost;

  void merge(const Start& other) {
    if (other.cost < cost) *this = other;
  }
};

static_assert(sizeof(Start) <= sizeof(Point) + 4 * sizeof(Real), "cuda.rs allots too little");

// A number in (0, 1) that looks random.
inline Real scramble(unsigned i) {
  EACH(round, 3) i = (i ^ i >> 16) * 0x45d9f3bu + 1;
  return Real((i >> 9) + Real(0.5)) * Real(0x1p-23);
}

// A draw by mass from the particles whose index is `first` modulo `step`: the winner of a race of exponentials.
inline int draw_among(const Problem& problem, int first, int step) {
  Least winner;
  for (Index index = first + lane() * step; index < problem.a.all.count * SHARES; index += lanes() * step) {
    const Real logit = logit_at(problem.a, problem.piece.row, index / SHARES);
    const Real mass = atom_at(problem.a, problem.piece.row, index, logit, problem.softmax).mass;
    if (mass > 0) winner.merge({-log(scramble(index)) / mass, int(index)});
  }
  return reduce(winner).index;
}

// Prices `count` particles, and as many points spread over the compact factors by a Kronecker sequence.
// Returns the highest cost.
inline Real price_starts(const Problem& problem, const Point& found, int count, Start* starts) {
  Real highest = 0;
#pragma unroll 1
  for (int s = 0; s < 2 * count; s++) {
    Start start{found, infinite()};
    const int index = s < count ? draw_among(problem, s, count) : 0;
    if (s >= count) {
      Real place[WIDTH];
      EACH(c, WIDTH) {
        const Real turns = (s - count + 1) * exp(Real(0.4812118250596) / (c + 1));  // roots of the golden ratio
        place[c] = 2 * (turns - rint(turns));
      }
      each_factor([&](auto f) { f.spread(place + f.AT, start.x + f.AT); });
    } else if (index != Least::NONE) {
      start.x = problem.particle(index);
    }
    if (index != Least::NONE) {
      start.cost = problem.sum<Vector<1>>([&](Vector<1>& sum, const Atom& atom) {
        sum[0] = fma(atom.mass, cost_of(squared_distance(start.x, atom.y)), sum[0]);
      })[0];
      highest = fmax(highest, start.cost);
    }
    if (s % lanes() == lane()) starts[s] = start;
  }
  return highest;
}

// Drops the starts at `from`, and those near it or near `to` that cost at least `best`. Returns the cheapest left.
inline Start next_start(Start* starts, int count, const Point& from, const Point& to, Real best, Real gap) {
  Start cheapest{from, infinite()};
  for (int s = lane(); s < count; s += lanes()) {
    const Real apart = squared_distance(starts[s].x, from);
    const bool near = fmin(apart, squared_distance(starts[s].x, to)) < gap * gap;
    if (apart == 0 || (near && starts[s].cost >= best)) starts[s].cost = infinite();
    cheapest.merge(starts[s]);
  }
  return reduce(cheapest);
}

// The mean of a product is the product of its parts' means, so each part keeps its best of two minima.
inline void combine(const Problem& problem, Point& x, const Point& other) {
  const Point gains = problem.sum<Point>([&](Point& sum, const Atom& atom) {
    const Way ours(x, atom.y), theirs(other, atom.y);
    EACH(c, WIDTH) sum[c] = fma(atom.mass, fma(ours.u[c], ours.u[c], -theirs.u[c] * theirs.u[c]), sum[c]);
  });
  each_factor([&](auto f) {
    EACH(part, f.SIZE / f.PART) {
      Real gain = 0;
      EACH(c, f.PART) gain += gains[f.AT + part * f.PART + c];
      if (f.radius > 0 && gain > 0) EACH(c, f.PART) x[f.AT + part * f.PART + c] = other[f.AT + part * f.PART + c];
    }
  });
}

// Moves `x` to the best minimum found, and sets the mass `held` there. Returns whether its cost is finite.
inline bool search(const Problem& problem, Point& x, Real& held) {
  const Walk& a = problem.a;
  const int count = a.numbers[0], descents = a.numbers[1];
  Start* starts = reinterpret_cast<Start*>(a.tensors[1]) + problem.piece.row * 2 * count;
  Start start{x, 0};
  Real best = infinite(), hopeless = infinite();
  int parts = 0;
  each_factor([&](auto f) { parts += f.SIZE / f.PART; });
#pragma unroll 1
  for (int round = 0; start.cost < hopeless; round++) {
    Point end = start.x;
    const Surroundings found = descend(problem, end);
    if (!MEDIAN && parts > 1 && round > 0) combine(problem, x, end);
    else if (found.cost < best * (1 - 4 * EPS)) x = end, best = found.cost, held = found.held;
    // A particle with half the mass is the median, by the triangle inequality.
    if (round == descents || (round == 0 && !(found.doubt > 0 && found.held < Real(0.5)))) break;
    // With many particles the cost is nearly smooth, and a start high up its slopes leads nowhere new.
    if (round == 0) hopeless = best + fmax(price_starts(problem, x, count, starts) - best, Real(0)) * descents / 8;
    start = next_start(starts, 2 * count, start.x, end, best, a.numbers[2]);
  }
  return best < infinite();
}

KERNEL(solve, Walk) {
  const Piece piece(a.all);
  if (piece.idle) return;
  const auto tally = tally_piece(a, piece, Heaviest());
  const Problem problem{a, piece, {tally.top, 1 / tally.total}};
  bool valid = tally.total > 0;
  Point x = problem.particle(valid ? tally.sums.index : 0);
  Real held = MEDIAN && exp(-tally.sums.value) > Real(0.5) * tally.total;
  if (valid && !held) {
    const Point chord = problem.sum<Point>([&](Point& sum, const Atom& atom) {
      each_factor([&](auto f) { f.chord(x + f.AT, atom.y + f.AT, atom.mass, sum + f.AT); });
    });
    each_factor([&](auto f) { f.follow_chord(chord + f.AT, x + f.AT); });
    if (!FLAT) valid = search(problem, x, held);
  }
  if (lane() != 0) return;
  Real* saved = a.tensors[0] + piece.row * (WIDTH + 1);
  EACH(c, WIDTH) saved[c] = valid ? x[c] : undefined();
  saved[WIDTH] = held;
  each_factor([&](auto f) { f.write(x + f.AT); });
  EACH(c, WIDTH) a.out[piece.row * WIDTH + c] = valid ? x[c] : undefined();
}
