// The space of a program: the product of the `FACTORS` that cuda.rs lists, with `WIDTH` coordinates.

using Point = Vector<WIDTH>;

// A geometry whose coordinates start at `AT`, and at `EMBEDDED_AT` in the embedding.
template <class Geometry, int START, int EMBEDDED_START>
struct Factor : Geometry {
  static constexpr int AT = START, EMBEDDED_AT = EMBEDDED_START;
  // The radius is `Manifold::convexity_radius`, or 0 if the geometry is not compact.
  Real scale, radius;
  Factor(Real scale, Real radius) : scale(scale), radius(radius) {}
};

template <class Visit>
void each_factor(Visit visit) {
  FACTORS
}

inline Real squared_distance(const Point& x, const Point& y) {
  Real sum = -Real(0);  // adding to −0 costs nothing
  each_factor([&](auto f) {
    Point unused;
    sum += f.log(x + f.AT, y + f.AT, unused).squared * (f.scale * f.scale);
  });
  return sum;
}

// Adds to `out` the gradient for `y` of `b` times half the squared distance, and of `a·⟨v, logₓ y⟩`.
inline void pull_towards(const Point& x, const Point& y, Real b, Point& out, Real a = 0, const Real* v = nullptr) {
  each_factor([&](auto f) {
    f.pull(x + f.AT, y + f.AT, b * (f.scale * f.scale), a, v ? v + f.AT : nullptr, out + f.AT);
  });
}
