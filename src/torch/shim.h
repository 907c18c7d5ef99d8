// The boundary between the C++ shim and Rust. Each struct mirrors one in `ffi.rs`.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace pattn {

template <typename T>
struct Slice {
  const T* data;
  size_t size;
};

// A size below 0 stands for a symbolic one.
struct Shape {
  Slice<int64_t> sizes;
  int32_t dtype;
};

struct RawCall {
  Slice<char> op;
  Slice<Slice<char>> words;
  Slice<double> numbers;
  int64_t present;
  int64_t flags;
};

enum Flag : int64_t { kReference = 1, kKeep = 2 };
enum Result : size_t { kOutput, kSaved, kNoise };

struct Plan {
  std::vector<c10::SymInt> symbols;
  std::vector<c10::SymInt> sizes[3];
  std::optional<at::ScalarType> dtypes[3];
  int64_t rowwise = 0;  // bit i: the leading dimensions of input i are the rows of the output
};

// Everything about a call but its tensors, as `pattn::_forward` and `pattn::_backward` take it.
struct Call {
  std::string op;
  std::vector<std::string> words;
  std::vector<double> numbers;
  int64_t present;  // bit i: the i-th tensor of the operator's schema was given
  int64_t flags;

  Plan plan(at::TensorList inputs) const;
  std::tuple<at::Tensor, at::Tensor> forward(at::TensorList inputs) const;
  // `tensors` holds the inputs, the output, the saved tensor and the output's gradient.
  std::vector<at::Tensor> backward(at::TensorList tensors, int64_t wanted) const;
};

constexpr size_t kAfterInputs = 3;

#define PATTN_PARAMETERS \
  at::TensorList tensors, std::string op, std::vector<std::string> words, at::ArrayRef<double> numbers, \
      int64_t present, int64_t flags
#define PATTN_CALL (::pattn::Call{std::move(op), std::move(words), numbers.vec(), present, flags})

inline Slice<char> slice(const std::string& text) { return {text.data(), text.size()}; }

// Rust reports failure by filling in a string.
inline void check(const std::string& error) {
  if (!error.empty()) throw std::runtime_error(error);
}

}  // namespace pattn
