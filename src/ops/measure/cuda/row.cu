// One row's measure, as an operator's `Fold` sees it.
//
// mod.rs defines the types `Logit` and `Gradient`, the number of `SHARES` that weights cut each logit's mass into,
// and whether the walk is `WEIGHTED`, `BIASED` and has `PARTICLES` and `TARGETS`.

struct Walk {
  Rows all;
  const Logit* logits;
  const Real* bias;
  const Real* shares;
  const Point* particles;
  Index stride;  // particles from one row to the next
  const Point* targets;
  // What the operator gives its fold.
  double numbers[3];
  Real* tensors[2];
  // Where rows are split: [splits, rows] tallies, and whether this launch is the one that fills them.
  void* tallies;
  Index tallying;
  Real* out;
  // The backward pass.
  const Real* upstream;
  Gradient* slopes;
  void* summaries;
  Point* pulls;
  Real* share_slopes;
  Index chunk;
};

// A particle of a row. Its `score` is the logarithm of its `mass`, up to a constant for the row.
struct Atom {
  int index;
  Real mass, score;
  Point y;
  // The parts of `mass` that come from the logit and from the weights.
  Real chance, share;

  bool masked() const { return score == -infinite(); }
};

// A softmax: a logit's chance is `exp(logit − top) · scale`.
struct Softmax {
  Real top, scale;
};

inline Real logit_at(const Walk& a, Index row, unsigned j) {
  const Real logit = row_at(a.logits, row * a.all.count)[j];
  return BIASED ? logit + a.bias[j] : logit;
}

inline Point particle_at(const Walk& a, Index row, unsigned index) {
  return PARTICLES ? row_at(a.particles, row * a.stride)[index] : Point{};
}

inline Atom atom_at(const Walk& a, Index row, int index, Real logit, Softmax softmax) {
  const Real score = logit - softmax.top, chance = quick_exp(score) * softmax.scale;
  const Real share = WEIGHTED ? a.shares[index] : 1;
  return {index, chance * share, WEIGHTED ? score + log(share) : score, particle_at(a, row, index), chance, share};
}

constexpr int BATCH = WIDTH > 8 ? 1 : WIDTH <= 4 && SINGLE && !WEIGHTED ? 8 : 2;

// A few of a lane's logits, all loaded before any is used. Past the end, the last particle repeats, masked.
struct Batch {
  unsigned at[BATCH];
  bool inside[BATCH];
  Real logits[BATCH];

  template <class Visit>
  void each_atom(const Walk& a, Index row, Softmax softmax, Visit visit) const {
    EACH(i, BATCH) {
#pragma unroll 1
      for (int q = 0; q < SHARES; q++) visit(i, atom_at(a, row, at[i] * SHARES + q, logits[i], softmax));
    }
  }
};

template <class Visit>
void each_batch(const Walk& a, const Piece& piece, Visit visit) {
#pragma unroll 1
  for (int first = piece.begin + lane(); first < piece.end; first += BATCH * lanes()) {
    Batch batch;
    EACH(i, BATCH) {
      batch.inside[i] = first + i * lanes() < piece.end;
      batch.at[i] = batch.inside[i] ? first + i * lanes() : piece.end - 1;
      const Real logit = logit_at(a, piece.row, batch.at[i]);
      batch.logits[i] = batch.inside[i] ? logit : -infinite();
    }
    visit(batch);
  }
}

// The gradient of a row's result for an atom's mass and for its logarithm, and for half its squared distance
// from the target.
struct Slope {
  Real mass, score, squared;
};

// The defaults of an operator's `Fold`, which also has:
//
//   Sums                    what it adds up, with `merge(other)`, and with `shift(by, factor)` for when scores
//                           fall `by` so much and masses by that `factor`;
//   add(sums, atom)         which may get any masked atom again;
//   finish(sums, scale)     after which masses are multiplied by `scale`, so that they sum to 1;
//   result(c)               one of its `RESULTS` numbers for the row, or `result(atom)` if `RESULTS` is 0;
//   start_back(a, row)      which returns `Σ mass · slope.mass + slope.score`;
//   slope(atom).
struct Folding {
  static constexpr int RESULTS = 1;
  Point target;

  void start(const Walk& a, Index row) { target = a.targets[row]; }
  bool valid() const { return target[0] == target[0]; }
  void pull(const Atom& atom, const Slope& slope, Point& out) const {
    pull_towards(target, atom.y, slope.squared, out);
  }
};

// `N` sums over the masses.
template <int N>
struct Expectations {
  Real of[N] = {};
  void shift(Real, Real factor) { multiply<N>(factor, of); }
  void merge(const Expectations& other) { EACH(c, N) of[c] += other.of[c]; }
};

// A fold's sums and the total mass, with masses and scores relative to the greatest logit so far.
template <class Sums>
struct Tally {
  Real top = -LARGEST, total = 0;
  Sums sums;

  void raise(Real to) {
    const Real by = fmax(top - to, -LARGEST), factor = quick_exp(by);
    top = to, total *= factor;
    sums.shift(by, factor);
  }

  // For tallies with the same top.
  void merge(const Tally& other) {
    total += other.total;
    sums.merge(other.sums);
  }

  Tally of_team() {
    struct Top {
      Real value;
      void merge(Top other) { value = fmax(value, other.value); }
    };
    raise(reduce(Top{top}).value);
    return reduce(*this);
  }
};

// Walks a piece of a row once. The total is 0 or NaN if the piece has no mass or an invalid value.
template <class F>
Tally<typename F::Sums> tally_piece(const Walk& a, const Piece& piece, const F& fold) {
  Tally<typename F::Sums> tally;
  each_batch(a, piece, [&](const Batch& batch) {
    Real top = tally.top;
    EACH(i, BATCH) top = fmax(top, batch.logits[i]);
    tally.raise(top);
    batch.each_atom(a, piece.row, {top, 1}, [&](int, const Atom& atom) {
      tally.total += fma(atom.y[0], Real(0), atom.mass);
      fold.add(tally.sums, atom);
    });
  });
  return tally.of_team();
}
