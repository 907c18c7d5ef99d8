// The parts of libtorch's runtime that tch does not wrap.

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/core/AutogradState.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

extern "C" void pattn_parallel_for(int64_t count, void* context, void (*task)(void*, int64_t)) {
  at::parallel_for(0, count, 1, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) task(context, i);
  });
}

extern "C" int pattn_free_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

// Runs `task` in the state of a new thread, whatever modes and transforms the caller is under.
extern "C" void pattn_with_autograd(void* context, void (*task)(void*, int64_t)) {
  c10::impl::ForceDispatchKeyGuard keys(c10::default_included_set, c10::default_excluded_set);
  const c10::AutogradState before = c10::AutogradState::get_tls_state();
  c10::AutogradState::set_tls_state(c10::AutogradState(true, false, true, false));
  task(context, 0);
  c10::AutogradState::set_tls_state(before);
}

extern "C" void* pattn_allocate(size_t bytes);
extern "C" void pattn_release(void* data);

// Makes `tensor` a new CPU tensor, without the dispatcher. Returns its data, or null if there is no memory.
extern "C" void* pattn_empty(at::Tensor* tensor, int32_t type, const int64_t* sizes, size_t rank, bool recycled) {
  struct Recycler : c10::Allocator {
    c10::DataPtr allocate(size_t bytes) override {
      void* data = pattn_allocate(bytes);
      TORCH_CHECK_WITH(OutOfMemoryError, data, "not enough memory for ", bytes, " bytes");
      return {data, data, pattn_release, c10::kCPU};
    }
    void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
  };
  static auto* recycler = new Recycler;  // never destroyed, as tensors may outlive static objects
  try {
    const c10::DispatchKeySet cpu(c10::DispatchKey::CPU);
    c10::Allocator* allocator = recycled ? recycler : c10::GetCPUAllocator();
    *tensor = at::detail::empty_generic({sizes, rank}, allocator, cpu, static_cast<at::ScalarType>(type), std::nullopt);
    return tensor->data_ptr();
  } catch (...) {
    return nullptr;
  }
}

// Returns whether `tensor` is now contiguous with these sizes. Only a plain CPU tensor with one handle is changed.
extern "C" bool pattn_resize(at::Tensor* tensor, const int64_t* sizes, size_t rank) {
  const at::IntArrayRef wanted(sizes, rank);
  c10::TensorImpl* own = tensor->unsafeGetTensorImpl();
  if (own->is_python_dispatch() || !own->is_contiguous()) return false;
  if (own->sizes() == wanted) return true;
  const bool is_free = tensor->use_count() == 1 && own->is_cpu() && !own->autograd_meta() && own->allow_tensor_metadata_change();
  if (!is_free || c10::multiply_integers(wanted) != own->numel()) return false;
  own->set_sizes_contiguous(wanted);
  return true;
}
