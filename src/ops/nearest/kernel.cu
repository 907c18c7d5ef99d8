// The least squared distances from each point, which are never all stored.

struct Search {
  Selection selection;
  const Point *points, *particles;
  Index stride;  // particles from one row to the next
};

KERNEL(nearest, Search) {
  const Piece piece(a.selection.all);
  if (piece.idle) return;
  const Point x = a.points[piece.row], *particles = a.particles + piece.row * a.stride;
  select(a.selection, piece, [&](int j) { return squared_distance(x, Point(particles[j])); });
}
