// PyTorch's functorch headers include this library, which its wheels leave out. They use it only in
// inline functions that the shim never calls, so declarations are enough.
#pragma once
#include <string>
namespace nlohmann {
struct json {
  json();
  template <class T> json(const T&);
  std::string dump() const;
  static json parse(const std::string&);
  template <class T> T get() const;
};
}  // namespace nlohmann
