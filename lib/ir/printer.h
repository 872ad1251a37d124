#pragma once

#include <functional>
#include <string>

#include "ir/program.h"

namespace pt2opt {

struct PrintOptions {
  /// If set, only these calls are shown, with the inputs that they read.
  std::function<bool(const Node&)> shows;
  bool sourceLines = false;
};

/// The program as text for people, safe to show on a terminal:
///
///     parameter p_w: float32[3, 4] = "w"
///     input x: float32[2, 4]
///     t: float32[4, 3] strides [1, 4] = aten.t(p_w)
///     return t
std::string print(const Program& program, const PrintOptions& options = {});

/// "[x, 2]". A subgraph shows as its name.
std::string toString(const Argument& argument);

/// "aten.add.Tensor(x, y, alpha=2)".
std::string callToString(const Node& node);

}  // namespace pt2opt
