// The distance score of a fused head, on a tile of `rows` queries and `count` keys.

struct Scores {
  Rows all;
  Index width;
  const Real *query, *keys, *query_lengths, *key_lengths;
  Real *tile, *slopes;
};

// Turns products into minus the distances. Where they cancel, it works from differences.
KERNEL(distances, Scores) {
  const Piece piece(a.all);
  if (piece.idle) return;
  Real* tile = a.tile + piece.row * a.all.count;
  const Real *query = a.query + piece.row * a.width, own = a.query_lengths[piece.row];
  for (int j = piece.begin + lane(); j < piece.end; j += lanes()) {
    const Real size = own + a.key_lengths[j], *key = a.keys + j * a.width;
    Real squared = fma(tile[j], Real(-2), size);
    if (!(squared >= size / 64)) {
      squared = 0;
      for (int c = 0; c < a.width; c++) squared = fma(query[c] - key[c], query[c] - key[c], squared);
    }
    tile[j] = -sqrt(squared);
  }
}

// Divides the logits' slopes by the distances.
KERNEL(factors, Scores) {
  const Index i = team();
  if (i < a.all.rows) a.slopes[i] *= inverse_or_zero(-a.tile[i]);
}
