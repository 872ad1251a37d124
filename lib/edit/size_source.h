#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// A dimension of an input from which `sym_size` can read a dynamic size.
struct SizeSource {
  /// The first dimension among `inputs` that has exactly this size; nothing if none has.
  static std::optional<SizeSource> find(const SymExpr& size, const std::vector<Value*>& inputs);

  Value* input;
  int64_t dim;
};

}  // namespace pt2opt
