// Numbers. Every program starts with this file, after a line that defines `Real`.
//
// The compiler fuses no products by itself, so an expression gives the same bits wherever it is inlined.

using Index = long long;

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

#ifdef __CUDACC_RTC__
#define KERNEL(name, Arguments) extern "C" __global__ void __launch_bounds__(256) name(const Arguments a)

inline float half_to_float(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

inline unsigned short float_to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

constexpr bool SINGLE = sizeof(Real) == 4;
constexpr Real EPS = SINGLE ? 0x1p-23 : 0x1p-52;
constexpr Real TINY = SINGLE ? 0x1p-126 : 0x1p-1022;
constexpr Real LARGEST = SINGLE ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
constexpr double PI = 3.14159265358979323846;

inline Real infinite() { return __uint_as_float(0x7f800000u); }
inline Real undefined() { return __uint_as_float(0x7fc00000u); }

// `base + elements`. Hiding the sum keeps the compiler from redoing it, in 64 bits, for each element of a row.
template <class T>
T* row_at(T* base, Index elements) {
  T* row = base + elements;
#ifdef __CUDACC_RTC__
  asm("" : "+l"(row));
  __builtin_assume(__isGlobal(row));
#endif
  return row;
}

inline float quick_exp(float x) { return __expf(x); }
inline double quick_exp(double x) { return exp(x); }

inline Real inverse_or_zero(Real x) { return x > TINY ? 1 / x : 0; }

struct Half {
  unsigned short bits;
  explicit Half(float x) : bits(float_to_half(x)) {}
  operator float() const { return half_to_float(bits); }
};

struct BFloat16 {
  unsigned short bits;
  explicit BFloat16(float x) {
    const unsigned wide = __float_as_uint(x);
    bits = x == x ? (wide + 0x7fffu + (wide >> 16 & 1)) >> 16 : 0x7fc0u;  // to nearest, ties to even
  }
  operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// `N` numbers, padded so that they load 16 bytes at a time.
template <int N>
struct alignas(N > 2 ? 16 : N * sizeof(Real)) Vector {
  Real numbers[N > 2 ? (N + 3) / 4 * 4 : N];
  operator Real*() { return numbers; }
  operator const Real*() const { return numbers; }
  void merge(const Vector& other) { EACH(c, N) numbers[c] += other.numbers[c]; }
};

template <int N, class T>
T inner(const T* a, const T* b) {
  T sum = a[0] * b[0];
  EACH(c, N - 1) sum = fma(a[c + 1], b[c + 1], sum);
  return sum;
}

template <int N, class T>
void add_scaled(T factor, const T* v, T* out) {
  EACH(c, N) out[c] = fma(factor, v[c], out[c]);
}

template <int N, class T>
void multiply(T factor, T* v) {
  EACH(c, N) v[c] *= factor;
}
