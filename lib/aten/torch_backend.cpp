// The Backend interface on LibTorch's boxed dispatcher. There is no code here for any one operator.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <array>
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
    if (size > mostBytes_) {
      throw TooLarge("it needs " + formatSize(static_cast<int64_t>(std::min<size_t>(size, kHuge))) +
                     " at once, and the limit is " +
                     formatSize(static_cast<int64_t>(mostBytes_.load())));
    }
    c10::DataPtr block = inner_->allocate(size);
    preferHugePages(block.get(), size);
    if (zeroes_ && size > 0) std::memset(block.get(), 0, size);
    return block;
  }
  c10::DeleterFnPtr raw_deleter() const override { return inner_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }

  /// Sets the bounds for the next call. A kernel's threads start after this, so they need no fence.
  void bound(size_t mostBytes, bool zeroes) {
    mostBytes_.store(mostBytes, std::memory_order_relaxed);
    zeroes_.store(zeroes, std::memory_order_relaxed);
  }

 private:
  std::atomic<size_t> mostBytes_ = SIZE_MAX;
  std::atomic<bool> zeroes_ = false;
  c10::Allocator* inner_ = c10::GetCPUAllocator();
};

/// Puts CallOptions into force while it lives.
class CallScope {
 public:
  CallScope(BoundedAllocator& allocator, const CallOptions& options)
      : allocator_(allocator), options_(options) {
    allocator.bound(options.mostBytes, options.zeroesMemory);
    if (options.defaultDType != DType::Float32)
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
    if (options_.autocast) at::autocast::set_autocast_enabled(at::kCPU, false);
    if (options_.defaultDType != DType::Float32)
      c10::set_default_dtype(c10::scalarTypeToTypeMeta(at::kFloat));
    allocator_.bound(SIZE_MAX, false);
  }

 private:
  BoundedAllocator& allocator_;
  CallOptions options_;
  c10::NoGradGuard noGrad_;
};

/// A kernel's warnings are for whoever wrote the model, who saw them at export.
class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

/// Our own kernels stand in, under this prefix, for operators that exist only in Python.
constexpr std::string_view kOwnPrefix = "pt2opt_";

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

OperatorSchema::Kind::Item itemOf(const c10::Type& type) {
  using enum OperatorSchema::Kind::Item;
  using c10::TypeKind;
  switch (type.kind()) {
    case TypeKind::TensorType: return Tensor;
    case TypeKind::IntType:
    case TypeKind::SymIntType: return Int;
    case TypeKind::FloatType:
    case TypeKind::SymFloatType: return Float;
    case TypeKind::BoolType:
    case TypeKind::SymBoolType: return Bool;
    case TypeKind::NumberType: return Scalar;
    case TypeKind::StringType: return String;
    case TypeKind::ScalarTypeType: return DType;
    case TypeKind::LayoutType: return Layout;
    case TypeKind::MemoryFormatType: return MemoryFormat;
    case TypeKind::DeviceObjType: return Device;
    default: return Other;
  }
}

OperatorSchema::Kind kindOf(const c10::Argument& argument) {
  const c10::Type* type = argument.real_type().get();
  const auto unwrap = [&](c10::TypeKind wrapper) {
    const bool isWrapped = type->kind() == wrapper;
    if (isWrapped) type = type->containedTypes().front().get();
    return isWrapped;
  };
  OperatorSchema::Kind kind{.repeatsItem = argument.N().has_value()};
  kind.isOptional = unwrap(c10::TypeKind::OptionalType);
  kind.isList = unwrap(c10::TypeKind::ListType);
  kind.hasOptionalItems = unwrap(c10::TypeKind::OptionalType);
  kind.item = itemOf(*type);
  return kind;
}

/// The parameter's default as a datum. A schema holds a dtype, a layout or a memory format as
/// LibTorch's number for it.
std::optional<Datum> defaultOf(const c10::Argument& parameter) {
  using Item = OperatorSchema::Kind::Item;
  const std::optional<c10::IValue>& value = parameter.default_value();
  if (!value || value->isDevice()) return std::nullopt;
  if (value->isString()) return Datum{value->toStringRef()};
  const Item item = value->isInt() ? kindOf(parameter).item : Item::Other;
  if (item == Item::DType) return Datum{toDType(value->toScalarType())};
  if (item == Item::Layout) return Datum{Layout::Strided};
  if (item == Item::MemoryFormat) return Datum{MemoryFormat::Contiguous};
  const bool isPlain = value->isScalar() || value->isNone() || value->isIntList() ||
                       value->isDoubleList() || value->isBoolList();
  return isPlain ? std::optional(Boxer(c10::kCPU).unbox(*value)) : std::nullopt;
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
         isSimple ? std::optional(Boxer(c10::kCPU).unbox(*fallback).asLiteral()) : std::nullopt,
         kindOf(parameter), fallback.has_value(), parameter.kwarg_only(), defaultOf(parameter)});
  }
  for (const c10::Argument& result : handle.schema().returns()) {
    op->returns.push_back(kindOf(result));
    std::vector<size_t>& aliases = op->returnAliases.emplace_back();
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (mayShare(result.alias_info(), parameters[i].alias_info())) aliases.push_back(i);
    }
  }
  op->signature = replaceAll(c10::toString(handle.schema()), kOwnPrefix, "");
  op->sizesDependOnData = handle.hasTag(at::Tag::dynamic_output_shape);
  op->isSeeded = handle.hasTag(at::Tag::nondeterministic_seeded);
  op->isPointwise = handle.hasTag(at::Tag::pointwise);
  using enum c10::DispatchKey;
  op->hasCpuKernel = std::ranges::any_of(
      std::array{CPU, SparseCPU, SparseCsrCPU, QuantizedCPU, MkldnnCPU, NestedTensorCPU},
      [&](c10::DispatchKey key) { return handle.hasComputedKernelForDispatchKey(key); });
  op->isInplaceView = handle.hasTag(at::Tag::inplace_view);
  return op;
}

using OperatorNames = std::unordered_set<c10::OperatorName>;

OperatorNames registeredOperators() {
  const std::vector<c10::OperatorName> names = c10::Dispatcher::singleton().getAllOpNames();
  return {names.begin(), names.end()};
}

/// ATen, and the two operators that `use-onednn` writes. LibTorch's other namespaces hold
/// collectives and the like, which no file gets to run.
bool isBuiltIn(const c10::OperatorName& name) {
  return name.name.starts_with("aten::") ||
         (isOneOf(name.name, {"mkldnn::_linear_pointwise", "mkldnn::_convolution_pointwise"}) &&
          name.overload_name.empty());
}

/// Looks `op` up among our own kernels, the `loaded` operators and the built-in ones; null if it is
/// in none.
std::unique_ptr<Operator> find(const std::string& op, const OperatorNames& loaded) {
  const std::vector<std::string_view> parts = split(op, '.');
  if (parts.size() != 3) return nullptr;
  const c10::OperatorName name(std::string(parts[0]) + "::" + std::string(parts[1]),
                               std::string(parts[2] == "default" ? "" : parts[2]));
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  if (const auto own =
          dispatcher.findSchema({std::string(kOwnPrefix) + name.name, name.overload_name}))
    return describe(*own);
  const bool isLoaded = loaded.contains(name);
  const auto handle = isLoaded || isBuiltIn(name) ? dispatcher.findSchema(name) : std::nullopt;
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
    stack.reserve(op.parameters.size());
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
    // Autograd's layers cost as much as a small kernel. Without gradients, all that they do is to
    // pass `requires_grad` on to views.
    std::optional<at::AutoDispatchBelowADInplaceOrView> withoutAutograd;
    if (!op.isLoaded && !boxer.sawRequiresGrad()) withoutAutograd.emplace();
    op.handle.callBoxed(stack);
    std::vector<Datum> results;
    for (const c10::IValue& value : stack) results.push_back(boxer.unbox(value));
    return results;
  } catch (const Error&) {
    throw;
  } catch (const c10::NotImplementedError& error) {
    throw NoKernel(std::string(split(error.msg(), '\n').front()));
  } catch (const c10::Error& error) {
    throw inputError(std::string(split(error.msg(), '\n').front()));
  } catch (const std::exception& error) {
    throw inputError(std::string(split(error.what(), '\n').front()));
  }
}

/// Sets each device argument to "meta". A constructor that is given no device would really make its
/// tensor, on the CPU.
Backend::Arguments onMetaDevice(const OperatorSchema& schema, Backend::Arguments arguments) {
  arguments.resize(schema.parameters.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (schema.parameters[i].kind.item == OperatorSchema::Kind::Item::Device)
      arguments[i] = Datum{Device{"meta"}};
  }
  return arguments;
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
    Boxer boxer(c10::kMeta);
    std::optional<std::vector<Datum>> views = tryOnMeta(schema, arguments, boxer);
    return boxer.sawNewStorage() ? std::nullopt : views;
  }

  std::optional<std::vector<Datum>> callMeta(const OperatorSchema& schema,
                                             const Arguments& arguments) override {
    Boxer boxer(c10::kMeta);
    return tryOnMeta(schema, onMetaDevice(schema, arguments), boxer);
  }

  std::vector<std::string> operatorNames() override {
    std::vector<std::string> names;
    for (const c10::OperatorName& name : registeredOperators()) {
      const bool isOwn = name.name.starts_with(kOwnPrefix);
      if (!isOwn && !isBuiltIn(name) && !loaded_.contains(name)) continue;
      names.push_back(replaceAll(name.name.substr(isOwn ? kOwnPrefix.size() : 0), "::", ".") + "." +
                      (name.overload_name.empty() ? "default" : name.overload_name));
    }
    std::ranges::sort(names);
    return names;
  }

  void seed(uint64_t seed) override {
    at::Generator(at::globalContext().defaultGenerator(at::kCPU)).set_current_seed(seed);
  }
  void setThreads(int count) override { at::set_num_threads(count); }
  int threads() const override { return at::get_num_threads(); }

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
  std::optional<std::vector<Datum>> tryOnMeta(const OperatorSchema& schema,
                                              const Arguments& arguments, Boxer& boxer) {
    const CallScope scope(allocator_, {});
    const c10::WarningUtils::WarningHandlerGuard quiet(&silence_);
    try {
      return dispatch(static_cast<const Operator&>(schema), arguments, boxer);
    } catch (const Error&) {
      return std::nullopt;  // It needs the values, or the real call will say what is wrong.
    }
  }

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
