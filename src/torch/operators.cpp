// Registers every operator that Rust lists. Each is a thin composite over two primitives, `_forward`
// and `_backward`, which carry the kernels, the shapes and (in transforms.cpp) autograd and vmap.

#include <ATen/ops/empty.h>
#include <ATen/ops/rand.h>
#include <c10/core/GradMode.h>

#include "shim.h"

using namespace pattn;
using at::Tensor;

struct Value {
  const Tensor* tensor;
  const char* word;
  const double* number;
};

extern "C" {
// Implemented in Rust.
void pattn_empty_cache();
bool pattn_schema(size_t index, std::string* schema, bool* random);
void pattn_plan(const RawCall*, Slice<Shape>, Plan*, std::string* error);
void pattn_forward(const RawCall*, Slice<const Tensor*>, std::vector<Tensor>* out, std::string* error);
void pattn_backward(const RawCall*, Slice<const Tensor*>, int64_t wanted, std::vector<Tensor>* out, std::string* error);

// Called from Rust.
void pattn_set_string(std::string* out, Slice<char> text) { out->assign(text.data, text.size); }
void pattn_push_tensor(std::vector<Tensor>* out, const Tensor* tensor) { out->push_back(*tensor); }
void pattn_set_rowwise(Plan* plan, int64_t rowwise) { plan->rowwise = rowwise; }

void pattn_set_shape(Plan* plan, size_t result, Shape shape) {
  for (int64_t size : at::IntArrayRef(shape.sizes.data, shape.sizes.size)) {
    plan->sizes[result].push_back(size < 0 ? plan->symbols[~size] : c10::SymInt(size));
  }
  plan->dtypes[result] = static_cast<at::ScalarType>(shape.dtype);
}

// Specialises a symbolic size. Returns it unchanged if it depends on data.
int64_t pattn_concrete(Plan* plan, int64_t size) {
  try {
    return plan->symbols[~size].guard_int(__FILE__, __LINE__);
  } catch (...) {
    return size;
  }
}

const char* pattn_dispatch(const char* name, const Value* values, size_t count, Tensor** out) {
  static thread_local std::string error;
  try {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
    torch::jit::Stack stack;
    for (size_t i = 0; i < count; i++) {
      const Value& value = values[i];
      const auto& type = op.schema().arguments().at(i).type();
      if (value.tensor) stack.emplace_back(*value.tensor);
      else if (value.word) stack.emplace_back(std::string(value.word));
      else if (!value.number) stack.emplace_back();
      else if (type->kind() == c10::TypeKind::BoolType) stack.emplace_back(*value.number != 0);
      else if (c10::IntType::get()->isSubtypeOf(*type)) stack.emplace_back(static_cast<int64_t>(*value.number));
      else stack.emplace_back(*value.number);
    }
    op.callBoxed(stack);
    for (size_t i = 0; i < 2 && out[i]; i++) *out[i] = stack.at(i).toTensor();
    return nullptr;
  } catch (const c10::Error& e) {
    error = e.what_without_backtrace();
  } catch (const std::exception& e) {
    error = e.what();
  }
  return error.c_str();
}
}

namespace {

// Runs `rust(call, error)` and raises its error.
template <typename F>
void call_rust(const Call& call, F rust) {
  c10::SmallVector<Slice<char>, 4> words;
  for (const auto& word : call.words) words.push_back(slice(word));
  const RawCall raw{slice(call.op), {words.data(), words.size()}, {call.numbers.data(), call.numbers.size()},
                    call.present, call.flags};
  std::string error;
  rust(&raw, &error);
  check(error);
}

// Runs a kernel. Geometry is never lowered by autocast, since rounding would move it out of its set.
template <typename F>
std::vector<Tensor> run_kernel(const Call& call, at::TensorList tensors, F kernel) {
  c10::impl::ExcludeDispatchKeyGuard plain(c10::autocast_dispatch_keyset | c10::autograd_dispatch_keyset);
  c10::SmallVector<const Tensor*, 12> pointers;
  for (const Tensor& tensor : tensors) {
    TORCH_CHECK(tensor.layout() == at::kStrided, call.op, ": expected dense tensors, got ", tensor.layout());
    pointers.push_back(&tensor);
  }
  std::vector<Tensor> out;
  call_rust(call, [&](auto raw, auto error) { kernel(raw, {pointers.data(), pointers.size()}, &out, error); });
  return out;
}

std::tuple<Tensor, Tensor> forward(PATTN_PARAMETERS) {
  auto out = run_kernel(PATTN_CALL, tensors, pattn_forward);
  return {std::move(out[0]), std::move(out[1])};
}

std::vector<Tensor> backward(PATTN_PARAMETERS, int64_t wanted) {
  return run_kernel(PATTN_CALL, tensors, [=](auto raw, Slice<const Tensor*> all, auto out, auto error) {
    pattn_backward(raw, all, wanted, out, error);
  });
}

std::tuple<Tensor, Tensor> forward_shapes(PATTN_PARAMETERS) {
  const Plan plan = PATTN_CALL.plan(tensors);
  auto empty = [&](Result r) { return at::empty_symint(plan.sizes[r], tensors[0].options().dtype(plan.dtypes[r])); };
  return {empty(kOutput), empty(kSaved)};
}

std::vector<Tensor> backward_shapes(PATTN_PARAMETERS, int64_t wanted) {
  std::vector<Tensor> out;
  for (size_t i = 0; i < tensors.size(); i++) {
    if (wanted >> i & 1) out.push_back(at::empty_symint(tensors[i].sym_sizes(), tensors[i].options()));
  }
  return out;
}

// A public operator: sorts its arguments by type and calls `_forward`.
struct Composite : c10::OperatorKernel {
  Composite(std::string name, int64_t flags, bool random) : name(std::move(name)), flags(flags), random(random) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    const auto& parameters = op.schema().arguments();
    Call call{name, {}, {}, 0, flags};
    std::vector<Tensor> inputs;
    int slot = 0;
    for (size_t i = 0; i < parameters.size(); i++) {
      const c10::IValue& value = torch::jit::peek(*stack, i, parameters.size());
      if (value.isTensor() && value.toTensor().defined()) {
        inputs.push_back(value.toTensor());
        TORCH_CHECK(inputs.back().device() == inputs[0].device(), name, ": `", parameters[i].name(),
                    "` expected device ", inputs[0].device(), ", got ", inputs.back().device());
        call.present |= int64_t{1} << slot++;
        if (inputs.back().requires_grad() && c10::GradMode::is_enabled()) call.flags |= kKeep;
      } else if (c10::TensorType::get()->isSubtypeOf(*parameters[i].type())) slot++;
      else if (value.isString()) call.words.push_back(value.toStringRef());
      else if (value.isBool()) call.numbers.push_back(value.toBool());
      else if (value.isInt()) call.numbers.push_back(value.toInt());
      else if (value.isNone()) call.numbers.push_back(std::numeric_limits<double>::lowest());
      else call.numbers.push_back(value.toDouble());
    }
    if (random) {
      // Drawing outside the primitive lets seeding, checkpointing and compilers see the randomness.
      const Plan plan = call.plan(inputs);
      if (plan.dtypes[kNoise]) {
        inputs.push_back(at::rand_symint(plan.sizes[kNoise], inputs[0].options().dtype(plan.dtypes[kNoise])));
        call.present |= int64_t{1} << slot;
      }
    }
    auto [out, saved] = call.forward(inputs);
    torch::jit::drop(*stack, parameters.size());
    stack->emplace_back(std::move(out));
    if (op.schema().returns().size() == 2) stack->emplace_back(std::move(saved));
  }

  std::string name;
  int64_t flags;
  bool random;
};

void define_operators(torch::Library& m, int64_t flags) {
  std::string schema;
  bool random;
  for (size_t i = 0; pattn_schema(i, &schema, &random); i++) {
    const std::string name = schema.substr(0, schema.find('('));
    std::vector<at::Tag> tags{at::Tag::pt2_compliant_tag};
    if (random) tags.push_back(at::Tag::nondeterministic_seeded);
    m.def(schema.c_str(), std::as_const(tags));
    for (auto key : {c10::DispatchKey::CompositeImplicitAutograd, c10::DispatchKey::FuncTorchBatchedDecomposition}) {
      auto kernel = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Composite>(name, flags, random));
      m.impl(name.c_str(), torch::dispatch(key, std::move(kernel)));
    }
  }
}

}  // namespace

Plan Call::plan(at::TensorList inputs) const {
  Plan plan;
  std::vector<std::vector<int64_t>> sizes(inputs.size());
  std::vector<Shape> shapes;
  for (size_t i = 0; i < inputs.size(); i++) {
    for (const c10::SymInt& size : inputs[i].sym_sizes()) {
      const auto known = size.maybe_as_int();
      sizes[i].push_back(known ? *known : ~static_cast<int64_t>(plan.symbols.size()));
      if (!known) plan.symbols.push_back(size);
    }
    shapes.push_back({{sizes[i].data(), sizes[i].size()}, static_cast<int32_t>(inputs[i].scalar_type())});
  }
  call_rust(*this, [&](auto raw, auto error) { pattn_plan(raw, {shapes.data(), shapes.size()}, &plan, error); });
  return plan;
}

std::tuple<Tensor, Tensor> Call::forward(at::TensorList inputs) const {
  static auto handle = c10::Dispatcher::singleton().findSchemaOrThrow("pattn::_forward", "").typed<decltype(::forward)>();
  return handle.call(inputs, op, words, numbers, present, flags);
}

std::vector<Tensor> Call::backward(at::TensorList tensors, int64_t wanted) const {
  static auto handle = c10::Dispatcher::singleton().findSchemaOrThrow("pattn::_backward", "").typed<decltype(::backward)>();
  return handle.call(tensors, op, words, numbers, present, flags, wanted);
}

TORCH_LIBRARY(pattn, m) {
  const std::string parameters = "(Tensor[] tensors, str op, str[] words, float[] numbers, int present, int flags";
  m.def(("_forward" + parameters + ") -> (Tensor, Tensor)").c_str(), {at::Tag::pt2_compliant_tag});
  m.def(("_backward" + parameters + ", int wanted) -> Tensor[]").c_str(), {at::Tag::pt2_compliant_tag});
  m.def("_empty_cache", [] { pattn_empty_cache(); });
  define_operators(m, 0);
}

// The formulas that serve devices without a kernel, callable on any device so that tests can compare.
TORCH_LIBRARY(pattn_reference, m) { define_operators(m, kReference); }

TORCH_LIBRARY_IMPL(pattn, CompositeExplicitAutograd, m) {
  m.impl("_forward", forward);
  m.impl("_backward", backward);
}

TORCH_LIBRARY_IMPL(pattn, Meta, m) {
  m.impl("_forward", forward_shapes);
  m.impl("_backward", backward_shapes);
}
