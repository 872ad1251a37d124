// The Backend interface on LibTorch's boxed dispatcher. There is no code here for any one operator.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <unordered_set>

#include "aten/boxing.h"
#include "eval/backend.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::aten {
namespace {

/// LibTorch's own allocator, within the bounds of the call in progress.
class BoundedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t size) override {
    if (size > mostBytes) {
      throw TooLarge("it needs " + formatSize(static_cast<int64_t>(std::min<size_t>(size, kHuge))) +
                     " at once, and the limit is " +
                     formatSize(static_cast<int64_t>(mostBytes.load())));
    }
    c10::DataPtr block = inner_->allocate(size);
    preferHugePages(block.get(), size);
    if (zeroes && size > 0) std::memset(block.get(), 0, size);
    return block;
  }
  c10::DeleterFnPtr raw_deleter() const override { return inner_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

  std::atomic<size_t> mostBytes = SIZE_MAX;
  std::atomic<bool> zeroes = false;

 private:
  c10::Allocator* inner_ = c10::GetCPUAllocator();
};

/// Puts CallOptions into force while it lives.
class CallScope {
 public:
  CallScope(BoundedAllocator& allocator, const CallOptions& options) : allocator_(allocator) {
    allocator.mostBytes = options.mostBytes;
    allocator.zeroes = options.zeroesMemory;
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(toScalarType(options.defaultDType)));
    if (!options.autocast) return;
    at::autocast::set_autocast_dtype(
        at::kCPU, options.autocast == DType::Float16 ? at::kHalf : at::kBFloat16);
    at::autocast::set_autocast_cache_enabled(false);
    at::autocast::set_autocast_enabled(at::kCPU, true);
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() {
    at::autocast::set_autocast_enabled(at::kCPU, false);
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(at::kFloat));
    allocator_.mostBytes = SIZE_MAX;
    allocator_.zeroes = false;
  }

 private:
  BoundedAllocator& allocator_;
  c10::NoGradGuard noGrad_;
};

/// A kernel's warnings are for whoever wrote the model, who saw them at export.
class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

struct Operator : OperatorSchema {
  explicit Operator(c10::OperatorHandle found) : handle(std::move(found)) {}
  c10::OperatorHandle handle;
};

bool isExternal(std::string_view name) {
  return isOneOf(name, {"from_file", "_print", "_backward", "record_stream", "set_data",
                        "requires_grad_", "retain_grad"}) ||
         name.starts_with("_cufft_") || name.starts_with("_test_");
}

bool mayShare(const c10::AliasInfo* result, const c10::AliasInfo* parameter) {
  if (result == nullptr || parameter == nullptr) return false;
  // `split(Tensor(a -> *) self) -> Tensor(a)[]` names the set on the items alone.
  if (result->beforeSets().empty() || parameter->isWildcardAfter()) return true;
  return std::ranges::any_of(
      result->beforeSets(), [&](c10::Symbol set) { return parameter->beforeSets().contains(set); });
}

std::unique_ptr<Operator> describe(const c10::OperatorHandle& handle) {
  auto op = std::make_unique<Operator>(handle);
  const std::vector<c10::Argument>& parameters = handle.schema().arguments();
  for (const c10::Argument& parameter : parameters) {
    const std::optional<c10::IValue>& fallback = parameter.default_value();
    const bool isSimple = fallback && (fallback->isScalar() || fallback->isNone());
    op->parameters.push_back(
        {parameter.name(), parameter.type()->kind() == c10::TypeKind::TensorType,
         parameter.alias_info() != nullptr && parameter.alias_info()->isWrite(),
         isSimple ? std::optional(Boxer(c10::kCPU).unbox(*fallback).asLiteral()) : std::nullopt});
  }
  for (const c10::Argument& result : handle.schema().returns()) {
    std::vector<size_t>& aliases = op->returnAliases.emplace_back();
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (mayShare(result.alias_info(), parameters[i].alias_info())) aliases.push_back(i);
    }
  }
  op->isSeeded = handle.hasTag(at::Tag::nondeterministic_seeded);
  op->isPointwise = handle.hasTag(at::Tag::pointwise);
  op->isInplaceView = handle.hasTag(at::Tag::inplace_view);
  return op;
}

using OperatorNames = std::unordered_set<c10::OperatorName>;

OperatorNames registeredOperators() {
  const std::vector<c10::OperatorName> names = c10::Dispatcher::singleton().getAllOpNames();
  return {names.begin(), names.end()};
}

/// LibTorch's other namespaces hold collectives and the like, which no file gets to run.
std::unique_ptr<Operator> find(const std::string& op, const OperatorNames& loaded) {
  const std::vector<std::string_view> parts = split(op, '.');
  if (parts.size() != 3) return nullptr;
  const c10::OperatorName name(std::string(parts[0]) + "::" + std::string(parts[1]),
                               std::string(parts[2] == "default" ? "" : parts[2]));
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  // Our own kernels stand in for operators that exist only in Python.
  if (const auto own = dispatcher.findSchema({"pt2opt_" + name.name, name.overload_name}))
    return describe(*own);
  const bool isLoaded = loaded.contains(name);
  const auto handle = isLoaded || parts[0] == "aten" ? dispatcher.findSchema(name) : std::nullopt;
  // A library may declare an operator, and leave its kernel to Python or to a GPU.
  if (!handle || (isLoaded && !handle->hasComputedKernelForDispatchKey(c10::DispatchKey::CPU)))
    return nullptr;
  std::unique_ptr<Operator> found = describe(*handle);
  found->isLoaded = isLoaded;
  found->isPointwise &= !isLoaded;
  found->isExternal = !isLoaded && isExternal(parts[1]);
  return found;
}

std::vector<Datum> dispatch(const Operator& op, const Backend::Arguments& arguments, Boxer& boxer) {
  if (op.isExternal) throw inputError("it reaches outside its tensors, so it is never run");
  try {
    torch::jit::Stack stack;
    for (const c10::Argument& parameter : op.handle.schema().arguments()) {
      const std::optional<Datum>* given =
          stack.size() < arguments.size() ? &arguments[stack.size()] : nullptr;
      if (given != nullptr && given->has_value()) {
        stack.push_back(boxer.box(**given, parameter.type(), parameter.N()));
      } else if (const std::optional<c10::IValue>& fallback = parameter.default_value()) {
        stack.push_back(*fallback);
      } else {
        throw inputError("the argument '" + parameter.name() + "' is missing");
      }
    }
    op.handle.callBoxed(stack);
    std::vector<Datum> results;
    for (const c10::IValue& value : stack) results.push_back(boxer.unbox(value));
    return results;
  } catch (const Error&) {
    throw;
  } catch (const c10::Error& error) {
    throw inputError(std::string(split(error.msg(), '\n').front()));
  } catch (const std::exception& error) {
    throw inputError(std::string(split(error.what(), '\n').front()));
  }
}

class TorchBackend final : public Backend {
 public:
  TorchBackend() {
    c10::SetCPUAllocator(&allocator_, 1);
    at::init_num_threads();
    // Sparse kernels take their indices unchecked, and ours may come from generated inputs.
    at::globalContext().setCheckSparseTensorInvariants(true);
  }

  const OperatorSchema* schema(const std::string& op) override {
    const auto [entry, isNew] = operators_.try_emplace(op);
    if (isNew) entry->second = find(op, loaded_);
    return entry->second.get();
  }

  std::vector<Datum> call(const OperatorSchema& schema, const Arguments& arguments,
                          const CallOptions& options) override {
    const CallScope scope(allocator_, options);
    const c10::WarningUtils::WarningHandlerGuard quiet(&silence_);
    Boxer boxer(c10::kCPU);
    return dispatch(static_cast<const Operator&>(schema), arguments, boxer);
  }

  std::optional<std::vector<Datum>> callView(const OperatorSchema& schema,
                                             const Arguments& arguments) override {
    const CallScope scope(allocator_, {});
    const c10::WarningUtils::WarningHandlerGuard quiet(&silence_);
    Boxer boxer(c10::kMeta);
    try {
      std::vector<Datum> views = dispatch(static_cast<const Operator&>(schema), arguments, boxer);
      return boxer.sawNewStorage() ? std::nullopt : std::optional(std::move(views));
    } catch (const Error&) {
      return std::nullopt;  // It needs the values, or the real call will say what is wrong.
    }
  }

  void seed(uint64_t seed) override {
    at::Generator(at::globalContext().defaultGenerator(at::kCPU)).set_current_seed(seed);
  }
  void setThreads(int count) override { at::set_num_threads(count); }

  size_t admitOperators(FunctionRef<void()> load) override {
    const OperatorNames before = registeredOperators();
    load();
    OperatorNames added = registeredOperators();
    std::erase_if(added, [&](const c10::OperatorName& name) { return before.contains(name); });
    loaded_.insert(added.begin(), added.end());
    std::erase_if(operators_, [](const auto& entry) { return entry.second == nullptr; });
    return added.size();
  }

 private:
  OperatorNames loaded_;
  BoundedAllocator allocator_;
  Silence silence_;
  std::unordered_map<std::string, std::unique_ptr<Operator>> operators_;
};

}  // namespace
}  // namespace pt2opt::aten

extern "C" __attribute__((visibility("default"))) pt2opt::Backend* pt2opt_make_backend() {
  return new pt2opt::aten::TorchBackend();
}
