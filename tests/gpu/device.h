// What CUDA gives a kernel, for the host's compiler. It includes nothing, so that programs compile quickly.

struct Dimensions {
  unsigned x, y;
};

// Implemented in scheduler.cpp.
extern "C" {
extern Dimensions threadIdx, blockIdx, blockDim;
void __syncthreads();
unsigned shuffle(unsigned mask, unsigned word, int source);
}

inline unsigned lane_in_warp() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32; }

inline unsigned __shfl_xor_sync(unsigned mask, unsigned word, int step) {
  return shuffle(mask, word, lane_in_warp() ^ step);
}

inline unsigned __shfl_sync(unsigned mask, unsigned word, int source, int width) {
  return shuffle(mask, word, lane_in_warp() / width * width + source % width);
}

// Blocks run one after another.
#define __shared__ static

#define KERNEL(name, Arguments)                                                                              \
  static void name##_body(const Arguments a);                                                                \
  extern "C" [[gnu::visibility("default")]] const unsigned long name##_size = sizeof(Arguments);             \
  extern "C" [[gnu::visibility("default")]] void name##_kernel(const Arguments* a) { name##_body(*a); }      \
  static void name##_body(const Arguments a)

#define memcpy __builtin_memcpy

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float half_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short float_to_half(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

// As on a GPU, this is a power of two of a rounded product.
inline float __expf(float x) { return __builtin_exp2f(x * 1.44269504f); }

#define UNARY(name)                                            \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                       \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

UNARY(cos) UNARY(exp) UNARY(fabs) UNARY(log) UNARY(log1p) UNARY(rint) UNARY(sin) UNARY(sinh)
UNARY(sqrt) UNARY(tanh)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin)

inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
