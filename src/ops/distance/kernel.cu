// Distances between broadcast arrays of points.

// Dimensions, innermost first, with the strides of two arrays along them.
struct Axes {
  Index rank, sizes[6], strides[6][2];

  void locate(Index i, Index* at) const {
    EACH(axis, 6) if (axis < rank) {
      const Index rest = axis + 1 < rank ? i / sizes[axis] : 0, own = i - rest * sizes[axis];
      at[0] += own * strides[axis][0], at[1] += own * strides[axis][1], i = rest;
    }
  }
};

struct Pairs {
  Index count;
  Axes axes;
  const Point *x, *y;
  Real* out;
};

KERNEL(distances, Pairs) {
  if (team() >= a.count) return;
  Index at[2] = {};
  a.axes.locate(team(), at);
  const Point x = a.x[at[0]], y = a.y[at[1]];
  // The sum is NaN if either point is invalid, whatever the geometry makes of that.
  a.out[team()] = sqrt(squared_distance(x, y)) + (x[0] * 0 + y[0] * 0);
}

// A row is a point of `y`, and its items are the pairs that it is in. The strides are those of `x` and `upstream`.
struct Pulls {
  Rows all;
  Axes rows, items;
  const Point *x, *y;
  const Real* upstream;
  Point* out;  // [splits, rows]
};

KERNEL(pulls, Pulls) {
  const Piece piece(a.all);
  if (piece.idle) return;
  Index first[2] = {};
  a.rows.locate(piece.row, first);
  const Point y = a.y[piece.row];
  Point pulled{};
  for (int j = piece.begin + lane(); j < piece.end; j += lanes()) {
    Index at[2] = {first[0], first[1]};
    a.items.locate(j, at);
    const Point x = a.x[at[0]];
    const Real distance = sqrt(squared_distance(x, y));
    if (distance > 0) pull_towards(x, y, a.upstream[at[1]] / distance, pulled);
  }
  pulled = reduce(pulled);
  if (lane() == 0) a.out[team()] = pulled;
}
