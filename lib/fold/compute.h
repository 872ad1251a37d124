#pragma once

#include <optional>

#include "fold/plan.h"

namespace pt2opt {

/// What earlier rounds of one fold have computed, so that a refusal does not cost that work again.
struct Computed {
  /// The data of stores, keyed by all that each depends on.
  std::map<std::vector<size_t>, Datum> stores;
  /// The tensor that the values with this representative share.
  IdMap<Value, std::optional<Tensor>> byRepresentative;
  /// The results whose types have symbols, without their elements. The values of the symbols are
  /// read off them.
  IdMap<Value, std::optional<Datum>> shapes;
  IdMap<Node, bool> hasRun;
};

/// Computes the plan's stores, and runs the checks that the plan drops. Returns the values of the
/// data-dependent symbols whose defining calls are folded away. Returns nothing if a call or a
/// store had to be refused, which is then in `refusals`.
std::optional<SymbolValues> computeStores(Rewriter& rewriter, Evaluator& evaluator,
                                          const Timeline& timeline, FoldPlan& plan,
                                          Refusals& refusals, Computed& computed);

}  // namespace pt2opt
