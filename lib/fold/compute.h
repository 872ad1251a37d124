#pragma once

#include <optional>

#include "fold/plan.h"

namespace pt2opt {

/// What earlier rounds of one fold have computed, so that a refusal does not cost that work again.
struct Computed {
  /// By all that a store's datum depends on.
  std::map<std::vector<size_t>, Datum> stores;
  IdMap<Value, std::optional<Tensor>> byLeader;
  /// The results whose types have symbols, without their elements. They give those their values.
  IdMap<Value, std::optional<Datum>> shapes;
  IdMap<Node, bool> hasRun;
};

/// Computes the plan's stores, and runs the checks that it drops. Returns the values of the
/// data-dependent symbols whose defining calls go; or nothing, after adding to `refusals`.
std::optional<SymbolValues> computeStores(Rewriter& rewriter, Evaluator& evaluator,
                                          const Timeline& timeline, FoldPlan& plan,
                                          Refusals& refusals, Computed& computed);

}  // namespace pt2opt
