// Autograd and vmap for the two primitives, and so for every operator.

#include <ATen/functorch/DynamicLayer.h>
#include <ATen/functorch/PlumbingHelper.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "shim.h"

using namespace pattn;
using namespace torch::autograd;
using at::Tensor;

namespace {

// Nodes are held by `std::shared_ptr` in some versions of PyTorch, and by `c10::intrusive_ptr` in others.
template <typename T, typename... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, T>) {
    return c10::make_intrusive<T>(std::forward<Arguments>(arguments)...);
  } else {
    return std::make_shared<T>(std::forward<Arguments>(arguments)...);
  }
}

// A subclass of `Node`, as for built-in operators: `torch::autograd::Function` raises under `torch.func`.
struct Backward : Node {
  Backward(Call call, edge_list edges) : Node(std::move(edges)), call(std::move(call)) {}

  std::string name() const override { return "pattn::" + call.op + "_backward"; }

  variable_list apply(variable_list&& upstream) override {
    std::lock_guard<std::mutex> lock(mutex_);
    variable_list gradients(num_outputs());
    int64_t wanted = 0;
    for (size_t i = 0; i < gradients.size(); i++) wanted |= int64_t{task_should_compute_output(i)} << i;
    if (!wanted || !upstream[0].defined()) return gradients;
    std::vector<Tensor> tensors;
    for (const SavedVariable& variable : saved) tensors.push_back(variable.unpack(getptr()));
    tensors.push_back(upstream[0]);
    auto found = call.backward(tensors, wanted);
    for (size_t i = 0, next = 0; i < gradients.size(); i++) {
      if (wanted >> i & 1) gradients[i] = std::move(found[next++]);
    }
    return gradients;
  }

  void release_variables() override {
    std::lock_guard<std::mutex> lock(mutex_);
    for (SavedVariable& variable : saved) variable.reset_data();
  }

  Call call;
  std::vector<SavedVariable> saved;
};

void refuse_forward_mode(const Call& call, at::TensorList tensors) {
  TORCH_CHECK_NOT_IMPLEMENTED(!isFwGradDefinedTensorList(tensors), call.op,
                              ": forward-mode derivatives are not implemented; use reverse mode");
}

std::tuple<Tensor, Tensor> forward_with_autograd(PATTN_PARAMETERS) {
  Call call = PATTN_CALL;
  refuse_forward_mode(call, tensors);
  auto [out, saved] = [&] {
    at::AutoDispatchBelowADInplaceOrView below;
    return call.forward(tensors);
  }();
  if (compute_requires_grad(tensors)) {
    auto node = make_node<Backward>(std::move(call), collect_next_edges(tensors));
    for (const Tensor& input : tensors) node->saved.emplace_back(input, false);
    set_history(out, node);
    node->saved.emplace_back(out, true);
    node->saved.emplace_back(saved, false);
  }
  return {out, saved};
}

std::vector<Tensor> backward_with_autograd(PATTN_PARAMETERS, int64_t wanted) {
  const Call call = PATTN_CALL;
  refuse_forward_mode(call, tensors);
  auto gradients = [&] {
    at::AutoDispatchBelowADInplaceOrView below;
    return call.backward(tensors, wanted);
  }();
  if (compute_requires_grad(tensors)) {
    // `torch.func.grad` always asks for a graph, so raise only if it is used.
    const std::string message = call.op + ": second derivatives are not implemented";
    set_history(gradients, make_node<Error>(message, collect_next_edges(tensors)));
  }
  return gradients;
}

// Maps `run` over the current vmap level. Where only rows are batched, the batch becomes more rows of
// one call. Otherwise each member of the batch has a call of its own.
template <typename F>
std::vector<Tensor> map_batch(const Call& call, at::TensorList tensors, size_t inputs, int64_t wanted, F run) {
  using namespace at::functorch;
  c10::impl::ExcludeDispatchKeyGuard guard(c10::DispatchKey::FuncTorchBatched);
  const auto layer = maybeCurrentDynamicLayer();
  TORCH_CHECK(layer, call.op, ": a batched tensor escaped from vmap");
  const int64_t level = layer->layerId();
  if (!isBatchedAtLevel(tensors, level)) return run(tensors);

  std::vector<Tensor> values;
  int64_t batched = 0;
  for (size_t i = 0; i < tensors.size(); i++) {
    auto [value, dimension] = unwrapTensorAtLevel(tensors[i], level);
    values.push_back(dimension ? value.movedim(*dimension, 0) : value);
    batched |= int64_t{dimension.has_value()} << i;
  }
  const int64_t rowwise = call.plan(tensors.slice(0, inputs)).rowwise | -(int64_t{1} << inputs);
  std::vector<Tensor> out;
  if (((batched | wanted) & ~rowwise) == 0) {
    for (size_t i = 0; i < values.size(); i++) {
      if (!((rowwise & ~batched) >> i & 1)) continue;
      std::vector<c10::SymInt> sizes = values[i].sym_sizes().vec();
      sizes.insert(sizes.begin(), layer->batchSize());
      values[i] = values[i].expand_symint(sizes);
    }
    out = run(values);
  } else {
    const int64_t size = layer->batchSize().guard_int(__FILE__, __LINE__);
    TORCH_CHECK(size > 0, call.op, ": vmap over an empty batch of particles is not implemented");
    std::vector<std::vector<Tensor>> results;
    for (int64_t member = 0; member < size; member++) {
      std::vector<Tensor> one = values;
      for (size_t i = 0; i < one.size(); i++) {
        if (batched >> i & 1) one[i] = one[i].select(0, member);
      }
      const auto found = run(one);
      results.resize(found.size());
      for (size_t i = 0; i < found.size(); i++) results[i].push_back(found[i]);
    }
    for (const auto& result : results) out.push_back(at::stack(result));
  }
  return makeBatchedVector(out, 0, level);
}

std::tuple<Tensor, Tensor> forward_batched(PATTN_PARAMETERS) {
  const Call call = PATTN_CALL;
  const auto out = map_batch(call, tensors, tensors.size(), 0, [&](at::TensorList inputs) {
    auto [out, saved] = call.forward(inputs);
    return std::vector<Tensor>{out, saved};
  });
  return {out[0], out[1]};
}

std::vector<Tensor> backward_batched(PATTN_PARAMETERS, int64_t wanted) {
  const Call call = PATTN_CALL;
  return map_batch(call, tensors, tensors.size() - kAfterInputs, wanted,
                   [&](at::TensorList all) { return call.backward(all, wanted); });
}

}  // namespace

TORCH_LIBRARY_IMPL(pattn, Autograd, m) {
  m.impl("_forward", forward_with_autograd);
  m.impl("_backward", backward_with_autograd);
}

TORCH_LIBRARY_IMPL(pattn, FuncTorchBatched, m) {
  m.impl("_forward", forward_batched);
  m.impl("_backward", backward_batched);
}
