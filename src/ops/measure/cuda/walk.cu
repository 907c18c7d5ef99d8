// The kernels of an operator's `Fold`. The backward pass tallies the row again, so nothing is saved for it.

using Part = Tally<Fold::Sums>;

// All that is known of a row once it has been walked.
struct Summary {
  Fold fold;
  Softmax softmax;
  bool valid;
};

static_assert(sizeof(Part) <= ROOM * sizeof(Real) && sizeof(Summary) <= ROOM * sizeof(Real), "too little room");

inline Part merge_parts(const Walk& a, Index row) {
  Part tally;
  for (int split = lane(); split < a.all.splits; split += lanes()) {
    Part part = static_cast<const Part*>(a.tallies)[split * a.all.rows + row];
    const Real top = fmax(tally.top, part.top);
    tally.raise(top), part.raise(top);
    tally.merge(part);
  }
  return tally.of_team();
}

// Returns whether there is more to do in this launch.
inline bool summarise(const Walk& a, const Piece& piece, Summary& row) {
  if (piece.idle) return false;
  row.fold.start(a, piece.row);
  const Part tally = a.tallies && !a.tallying ? merge_parts(a, piece.row) : tally_piece(a, piece, row.fold);
  if (a.tallying) {
    if (lane() == 0) static_cast<Part*>(a.tallies)[team()] = tally;
    return false;
  }
  row.softmax = {tally.top, 1 / tally.total};
  row.valid = tally.total > 0 && row.fold.valid();
  row.fold.finish(tally.sums, row.softmax.scale);
  return true;
}

template <class F>
void write_results(const Walk& a, const Piece& piece, const Summary& row, const F& fold) {
  if constexpr (F::RESULTS == 0) {
    Real* out = a.out + piece.row * a.all.count * SHARES;
    each_batch(a, piece, [&](const Batch& batch) {
      batch.each_atom(a, piece.row, row.softmax, [&](int i, const Atom& atom) {
        if (batch.inside[i]) out[atom.index] = row.valid ? fold.result(atom) : undefined();
      });
    });
  } else if (piece.split == 0 && lane() == 0) {
    EACH(c, F::RESULTS) a.out[piece.row * F::RESULTS + c] = row.valid ? fold.result(c) : undefined();
  }
}

KERNEL(forward, Walk) {
  const Piece piece(a.all);
  Summary row;
  if (summarise(a, piece, row)) write_results(a, piece, row, row.fold);
}

// Writes the gradient for the logits, if it is wanted. With `PULLS`, returns this lane's part of the target's.
template <bool PULLS>
Point sweep(const Walk& a, const Piece& piece, const Summary& row, Real mean) {
  Point pulled{};
  each_batch(a, piece, [&](const Batch& batch) {
    Real slopes[BATCH] = {};
    batch.each_atom(a, piece.row, row.softmax, [&](int i, const Atom& atom) {
      const Slope slope = row.fold.slope(atom);
      slopes[i] += fma(atom.mass, slope.mass - mean, slope.score);
      if (PULLS) pull_towards(atom.y, row.fold.target, slope.squared, pulled);
    });
    if (PULLS && !a.slopes) return;
    Gradient* out = row_at(a.slopes, piece.row * a.all.count);
    EACH(i, BATCH) if (batch.inside[i]) out[batch.at[i]] = Gradient(row.valid ? slopes[i] : 0);
  });
  return pulled;
}

// Finds the gradients for the logits and the targets, and leaves the summaries for `columns`.
KERNEL(backward, Walk) {
  const Piece piece(a.all);
  Summary row;
  if (!summarise(a, piece, row)) return;
  const Real mean = row.fold.start_back(a, piece.row);
  if (a.summaries && piece.split == 0 && lane() == 0) static_cast<Summary*>(a.summaries)[piece.row] = row;
  if (TARGETS && a.pulls) {
    const Point pulled = reduce(sweep<true>(a, piece, row, mean));
    if (lane() == 0) a.pulls[team()] = row.valid ? pulled : Point{};
  } else if (a.slopes) {
    sweep<false>(a, piece, row, mean);
  }
}

// Finds the gradients for the particles and the weights: one thread for each particle and `chunk` of rows.
KERNEL(columns, Walk) {
  const Index count = a.all.count * SHARES, first = team() / count * a.chunk;
  if (first >= a.all.rows) return;
  const Index end = first + a.chunk < a.all.rows ? first + a.chunk : a.all.rows;
  const int index = team() % count;
  Point pulled{};
  Real share_slope = 0;
  for (Index r = first; r < end;) {
    // Summing in two levels keeps the digits of long columns.
    Point some{};
    Real some_share = 0;
    for (const Index stop = r + 32 < end ? r + 32 : end; r < stop; r++) {
      const Summary& row = static_cast<const Summary*>(a.summaries)[r];
      if (!row.valid) continue;
      const Atom atom = atom_at(a, r, index, logit_at(a, r, index / SHARES), row.softmax);
      const Slope slope = row.fold.slope(atom);
      row.fold.pull(atom, slope, some);
      some_share += fma(atom.chance, slope.mass, slope.score * inverse_or_zero(atom.share));
    }
    pulled.merge(some), share_slope += some_share;
  }
  if (a.pulls) a.pulls[team()] = pulled;
  if (WEIGHTED && a.share_slopes) a.share_slopes[team()] = share_slope;
}
