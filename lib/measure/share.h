#pragma once

#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// How much of a program some of its calls are, from 0 to 1.
struct Share {
  static Share of(const Program& program, const std::vector<const Node*>& calls);

  /// Of the stored bytes, for the weights of the layers among the calls.
  double bytes = 0;
  double flops = 0;
};

}  // namespace pt2opt
