// The parts of libtorch's runtime that tch does not wrap.

#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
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
