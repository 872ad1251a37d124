#include <cstdint>
#include <cstdlib>

#include "test/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("FUZZ_TARGET");
  pt2opt::fuzz(target != nullptr ? target : "program", {reinterpret_cast<const char*>(data), size});
  return 0;
}
