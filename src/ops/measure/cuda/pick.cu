// The least entries of each row of a matrix, times a sign.

struct Entries {
  Selection selection;
  const Real* matrix;
  double sign;
};

KERNEL(least_entries, Entries) {
  const Piece piece(a.selection.all);
  const Real *row = a.matrix + piece.row * a.selection.all.count, sign = a.sign;
  if (!piece.idle) select(a.selection, piece, [&](int j) { return sign * row[j]; });
}
