#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/symbolic/term.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// A dimension of an input from which `sym_size` can read a dynamic size.
struct SizeSource {
  /// The first dimension among `inputs` that has exactly this size; nothing if none has.
  static std::optional<SizeSource> find(const SymExpr& size, const std::vector<Value*>& inputs);

  Value* input;
  int64_t dim;
};

/// Adds a `sym_size` before `next`.
Argument readSize(const SizeSource& source, const Node& next, Rewriter& rewriter);

/// Whether computeSize() can spell the term with the sizes of these inputs.
bool canComputeSize(const SymTerm& term, const std::vector<Value*>& inputs);
/// Adds the calls that compute `term` before `next`.
Argument computeSize(const SymTerm& term, const std::vector<Value*>& inputs, const Node& next,
                     Rewriter& rewriter);

}  // namespace pt2opt
