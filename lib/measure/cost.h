#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "measure/example.h"
#include "measure/site.h"

namespace pt2opt {

/// What one call of a program takes at the sizes of its example. It is worked out from the recorded
/// types, so it needs neither LibTorch nor the weights.
struct Cost {
  /// The share of one operator or one module.
  struct Part {
    void include(const Part& other);

    int64_t calls = 0;
    int64_t flops = 0;
    /// All that its calls allocate, whether or not at the same time.
    int64_t resultBytes = 0;
    /// A stored tensor is charged to the first call that reads it.
    int64_t stateBytes = 0;
  };
  using Parts = std::map<std::string, Part, std::less<>>;

  static Cost of(const Program& program) { return of(program, Example(program)); }
  static Cost of(const Program& program, const Example& example);
  /// Adds the cost of a program that runs after this one: totals add up, and peaks do not.
  void include(const Cost& other);
  void addPeakInIntegers(const Program& program);

  int64_t flops = 0;
  int64_t stateBytes = 0;
  int64_t inputBytes = 0;
  /// Without the inputs and the state.
  int64_t peakActivationBytes = 0;
  std::optional<Site> peakAt;
  /// As ActivationMemory::inIntegers() has it, if addPeakInIntegers() was called.
  std::optional<int64_t> peakIntegerBytes;
  std::optional<Site> integerPeakAt;
  SymbolValues symbols;
  Parts operators;
  /// By the innermost module, so that they add up to the whole. The root is "".
  Parts modules;
  /// What the figures leave out, a sentence each.
  std::vector<std::string> uncounted;
};

}  // namespace pt2opt
