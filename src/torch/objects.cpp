// `torch.classes.pattn.Object`: a handle to a Rust value, such as a model or a set. Its one method
// passes JSON and tensors each way.

#include <torch/custom_class.h>

#include "shim.h"

using namespace pattn;
using at::Tensor;

extern "C" {
void* pattn_object_new();
void pattn_object_drop(void* object);
void pattn_object_call(const void* object, Slice<char> request, Slice<const Tensor*> tensors, std::string* reply,
                       std::vector<Tensor>* out, std::string* error);
}

namespace {

struct Object : torch::CustomClassHolder {
  ~Object() override { pattn_object_drop(object); }

  std::tuple<std::string, std::vector<Tensor>> call(std::string request, std::vector<Tensor> tensors) const {
    c10::impl::ExcludeDispatchKeyGuard full_precision(c10::autocast_dispatch_keyset);
    std::vector<const Tensor*> pointers;
    for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
    std::string reply, error;
    std::vector<Tensor> out;
    pattn_object_call(object, slice(request), {pointers.data(), pointers.size()}, &reply, &out, &error);
    check(error);
    return {reply, out};
  }

  void* object = pattn_object_new();
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(pattn, m) { m.class_<Object>("Object").def(torch::init<>()).def("call", &Object::call); }
