// A team is the threads that share one piece of work: part of a warp, a warp, or a whole block.
//
// Sums are taken in a fixed order and without atomics, so every kernel is deterministic.

inline int lane() { return threadIdx.x; }
inline int lanes() { return blockDim.x; }
inline Index team() { return Index(blockIdx.x) * blockDim.y + threadIdx.y; }

// Rows of `count` items, each cut into `splits` pieces with a team for each.
struct Rows {
  Index rows, count, splits;
};

// This team's piece. Neighbouring teams take the same piece of different rows, and so share cached particles.
struct Piece {
  Index row;
  int split, begin, end;
  bool idle;

  explicit Piece(const Rows& all) : row(team()), split(0), begin(0), end(all.count) {
    idle = row >= all.rows * all.splits;
    if (all.splits > 1) {
      split = row / all.rows;
      row -= split * all.rows;
      const int length = (all.count + all.splits * lanes() - 1) / (all.splits * lanes()) * lanes();
      begin = Index(split) * length < all.count ? split * length : end;
      end = end - begin > length ? begin + length : end;
    }
  }
};

// `value` after `move` has carried each of its words between lanes.
template <class T, class Move>
T moved(T value, Move move) {
  static_assert(sizeof(T) % 4 == 0, "shuffles move whole words");
  unsigned words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  EACH(i, int(sizeof(T) / 4)) words[i] = move(words[i]);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Merges the values of the whole team by `T::merge`. Every lane must call it, and all get the same bits.
template <class T>
T reduce(T value) {
  const int width = lanes() < 32 ? lanes() : 32;
  const unsigned mask = ~0u >> (32 - width) << (threadIdx.y * width % 32);
  auto merge_among = [&](int count) {
    for (int step = 1; step < count; step *= 2) {
      value.merge(moved(value, [=](unsigned word) { return __shfl_xor_sync(mask, word, step); }));
    }
  };
  merge_among(width);
  if (lanes() > 32) {
    __shared__ unsigned warps[8][sizeof(T) / 4];
    __syncthreads();
    if (lane() % 32 == 0) memcpy(warps[lane() / 32], &value, sizeof(T));
    __syncthreads();
    memcpy(&value, warps[lane() & (lanes() / 32 - 1)], sizeof(T));
    merge_among(lanes() / 32);
  }
  return moved(value, [=](unsigned word) { return __shfl_sync(mask, word, 0, width); });
}

// The least value, and the first index that has it.
struct Least {
  static constexpr int NONE = 0x7fffffff;
  Real value = infinite();
  int index = NONE;

  bool before(const Least& other) const {
    return value < other.value || (value == other.value && index < other.index);
  }
  void merge(const Least& other) {
    if (other.before(*this)) *this = other;
  }
};
