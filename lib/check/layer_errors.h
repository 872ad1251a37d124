#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "run/inputs.h"

namespace pt2opt {

/// How far two programs are apart after each module. This is `verify --layers`.
struct LayerErrors {
  struct Layer {
    double snrDecibels() const;

    std::string module;
    /// The operator that gives the module's result in the first program.
    std::string op;
    /// The power of the error over that of the result.
    double noise = 0;
    /// How much more that is than in the noisiest of the modules that lead to it. A module that
    /// ends with another has none of its own.
    double growth = 0;
  };

  /// Modules are paired by their paths, and the result of one is the last float tensor that it
  /// computes. An int8 result counts as what it stands for. A module is left out if its result is
  /// gone from either program, as that of a convolution is once a batch norm is folded into it.
  static LayerErrors of(const Program& a, const Program& b, const std::vector<Batch>& batches,
                        Backend& backend);

  /// The layers whose error grows most, the worst first.
  std::vector<const Layer*> worst(size_t count) const;

  /// In the order in which the first program finishes them.
  std::vector<Layer> layers;
};

}  // namespace pt2opt
