#include "eval/operator_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/child_process.h"
#include "support/text.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

/// Loads the library, and returns why that failed; empty if it did not. Symbols are resolved at
/// once, so that a missing one is an error here rather than a crash in some call.
std::string open(const fs::path& library) {
  if (dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return "";
  return replaceAll(dlerror(), library.string() + ": ", "");  // NOLINT(concurrency-mt-unsafe)
}

/// Libraries of operators count on `import torch` to have loaded libtorch_python.so and
/// libtorch.so, which pt2opt itself does not need.
void loadWhatImportTorchWould() {
  dlopen("libpt2opt_no_python.so", RTLD_NOW | RTLD_GLOBAL);
  void* cpu = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  std::string folder(PATH_MAX, '\0');
  if (cpu != nullptr && dlinfo(cpu, RTLD_DI_ORIGIN, folder.data()) == 0)
    dlopen((fs::path(folder.c_str()) / "libtorch.so").c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::vector<fs::path> librariesIn(const fs::path& package) {
  std::vector<fs::path> libraries;
  for (const fs::path& folder : {package, package / "lib"}) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() == ".so") libraries.push_back(entry.path());
    }
  }
  std::ranges::sort(libraries);
  return libraries;
}

Error loadError(const fs::path& library, const std::string& cause) {
  const bool needsPython = contains(cause, "symbol: Py") || contains(cause, "symbol: _Py") ||
                           contains(cause, "pybind11") || contains(cause, "THP") ||
                           contains(cause, "libpython");
  return inputError(fmt::format("{}: cannot be loaded beside LibTorch {}: {}", library.string(),
                                libTorchVersion(), cause),
                    needsPython
                        ? "it needs Python; build its operators without bindings, or use --stub-op"
                        : "it has to be a shared library that was built for that PyTorch");
}

}  // namespace

size_t loadOperators(Backend& backend, const std::string& path) {
  std::error_code ignored;
  // dlopen would search the system's folders for a bare name.
  const fs::path given = fs::absolute(path, ignored);
  if (!fs::exists(given, ignored)) {
    throw Error(ErrorKind::Io, path + ": there is no such library of operators",
                "the name of a package will do only if pip installed pt2opt beside it");
  }
  const std::vector<fs::path> libraries =
      fs::is_directory(given, ignored) ? librariesIn(given) : std::vector{given};
  if (libraries.empty()) {
    throw inputError(path + ": holds no shared library",
                     "an operator that is written in Python cannot be loaded; use --stub-op");
  }
  loadWhatImportTorchWould();
  std::vector<std::string> failures;
  const size_t added = backend.admitOperators([&] {
    for (const fs::path& library : libraries) {
      // A library registers its operators as it loads, and a misfit may end the process right
      // there. So a child process tries it first.
      const std::string failure =
          inChildProcess([&] {
            return open(library);
          }).value_or("it crashes as it loads, or defines an operator that is there already");
      failures.push_back(failure.empty() ? open(library) : failure);
    }
  });
  const auto failed = std::ranges::find_if_not(failures, &std::string::empty);
  if (added == 0 && failed != failures.end())
    throw loadError(libraries[failed - failures.begin()], *failed);
  return added;
}

}  // namespace pt2opt
