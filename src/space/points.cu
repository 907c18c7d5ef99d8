// Between the user's coordinates and the padded ones that kernels work in: embedded ones if `EMBED`.

using Working = Vector<EMBED ? EMBEDDED_WIDTH : WIDTH>;

struct Points {
  Index count;
  const Real* given;
  Working* working;  // for `read_back`, their gradient
  Real* gradient;
};

// Returns whether the point lies in the space.
inline bool read(const Real* given, Point& x) {
  bool valid = true;
  EACH(c, WIDTH) x[c] = given[c], valid = valid && fabs(x[c]) <= LARGEST;
  each_factor([&](auto f) { valid = f.read(x + f.AT) && valid; });
  return valid;
}

// A point outside the space becomes NaN, which spoils the rows that use it.
KERNEL(read_points, Points) {
  if (team() >= a.count) return;
  Point x{};
  Working out{};
  const bool valid = read(a.given + team() * WIDTH, x);
  if (EMBED) each_factor([&](auto f) { f.embed(x + f.AT, out + f.EMBEDDED_AT); });
  else EACH(c, WIDTH) out[c] = x[c];
  if (!valid) EACH(c, EMBED ? EMBEDDED_WIDTH : WIDTH) out[c] = undefined();
  a.working[team()] = out;
}

KERNEL(read_back, Points) {
  if (team() >= a.count) return;
  const Real* given = a.given + team() * WIDTH;
  const Working outer = a.working[team()];
  Point x{}, slope{};
  const bool valid = read(given, x);
  if (EMBED) each_factor([&](auto f) { f.embed_back(x + f.AT, outer + f.EMBEDDED_AT, slope + f.AT); });
  else EACH(c, WIDTH) slope[c] = outer[c];
  each_factor([&](auto f) { f.read_back(given + f.AT, slope + f.AT); });
  EACH(c, WIDTH) a.gradient[team() * WIDTH + c] = valid ? slope[c] : 0;
}
