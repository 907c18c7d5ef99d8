// The `k` least values of each piece of a row, in order.

struct Selection {
  Rows all;
  Index k;
  Real* values;    // [rows, splits, k]; NaN where a piece has run out
  Index* indices;
};

// Each lane offers its least value that is not yet taken, and only the winner looks again. NaN counts as −∞.
template <class Value>
void select(const Selection& a, const Piece& piece, Value value) {
  const Index out = (piece.row * a.all.splits + piece.split) * a.k;
  Least offer, taken{-infinite(), -1};
  for (Index rank = 0; rank < a.k; rank++) {
    if (rank == 0 || (offer.index == taken.index && taken.index != Least::NONE)) {
      offer = Least();
#pragma unroll 4
      for (int j = piece.begin + lane(); j < piece.end; j += lanes()) {
        const Least next{fmax(value(j), -infinite()), j};
        if (taken.before(next)) offer.merge(next);
      }
    }
    taken = reduce(offer);
    if (lane() == 0) {
      a.values[out + rank] = taken.index == Least::NONE ? undefined() : taken.value;
      a.indices[out + rank] = taken.index;
    }
  }
}
