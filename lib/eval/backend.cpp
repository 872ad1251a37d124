#include "eval/backend.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <future>

#include "ir/graph.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/threads.h"

namespace pt2opt {
namespace {

using Factory = Backend* (*)();

/// The value of an environment variable, or else `otherwise`. The launcher that pip installs sets
/// these to say which PyTorch is there.
std::string fromLauncher(const char* variable, const std::string& otherwise) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : otherwise;
}

std::string adviceOn(const std::string& failureToLoad) {
  rlimit limit{};
  const bool lacksRoom = contains(failureToLoad, "map") || contains(failureToLoad, "allocate");
  if (!lacksRoom || getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return "this pt2opt needs LibTorch " + std::string(libTorchVersion()) + "; install it again";
  return "it does not fit into " + formatSize(static_cast<int64_t>(limit.rlim_cur)) +
         " of address space; raise `ulimit -v`";
}

Factory openModule() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&openModule), &self);
  const std::string path =
      fromLauncher("PT2OPT_BACKEND",
                   std::filesystem::path(self.dli_fname).replace_filename("libpt2opt_aten.so"));
  void* module = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* factory = module != nullptr ? dlsym(module, "pt2opt_make_backend") : nullptr;
  if (factory == nullptr) {
    const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe)
    throw Error(ErrorKind::Io, "cannot load LibTorch: " + cause, adviceOn(cause));
  }
  return reinterpret_cast<Factory>(factory);
}

std::shared_future<Factory> loadModule(std::launch policy) {
  static const std::shared_future<Factory> loading = std::async(policy, openModule);
  return loading;
}

}  // namespace

std::optional<std::vector<const Argument*>> OperatorSchema::bind(const Node& node) const {
  std::vector<const Argument*> bound(parameters.size());
  for (const NamedArgument& named : node.arguments()) {
    const auto parameter = std::ranges::find(parameters, named.name, &Parameter::name);
    if (parameter == parameters.end()) return std::nullopt;
    bound[parameter - parameters.begin()] = &named.argument;
  }
  return bound;
}

ArgumentView OperatorSchema::passed(const Node& node, std::string_view name) const {
  const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
  const bool hasFallback = parameter != parameters.end() && parameter->fallback;
  return ArgumentView(node.argument(name), hasFallback ? &*parameter->fallback : nullptr);
}

Datum Backend::apply(const std::string& op, std::initializer_list<Given> arguments) {
  const OperatorSchema* known = schema(std::ranges::count(op, '.') == 1 ? op + ".default" : op);
  if (known == nullptr) throw internalError("LibTorch lacks " + op);
  Arguments data;
  for (const Given& argument : arguments) data.emplace_back(argument.datum);
  return call(*known, data, {}).at(0);
}

Tensor Backend::resolved(const Tensor& tensor) {
  if (tensor.layout == Layout::Strided && !tensor.isConjugate && !tensor.isNegated) return tensor;
  const Datum dense = apply("aten.to_dense", {tensor});
  Tensor plain = apply("aten.resolve_neg", {apply("aten.resolve_conj", {dense})}).asTensor();
  plain.device = tensor.device;
  return plain;
}

Datum Backend::cast(const Datum& tensor, DType dtype) {
  return apply("aten.to.dtype", {tensor, dtype});
}

Backend& libTorch() {
  // Never destroyed: tensors that it made may outlive any order of destruction.
  static Backend* const backend = [] {
    Backend* made = loadModule(std::launch::deferred).get()();
    if (threadLimit() > 0) made->setThreads(threadLimit());
    return made;
  }();
  return *backend;
}

bool preloadLibTorch() {
  return loadModule(std::launch::async | std::launch::deferred).wait_for(std::chrono::seconds(0)) ==
         std::future_status::timeout;
}

std::string_view version() { return PT2OPT_VERSION; }

std::string_view libTorchVersion() {
  static const std::string version = fromLauncher("PT2OPT_LIBTORCH_VERSION", PT2OPT_TORCH_VERSION);
  return version;
}

}  // namespace pt2opt
