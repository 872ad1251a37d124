#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/reason.h"
#include "ir/graph.h"

/// The folding engine. It works in four steps, each a file of its own, and starts over with what
/// it has learned whenever a later step refuses something:
///
///     fold_timeline   which calls could be computed now
///     fold_plan       which of them stay, and which values are stored for them
///     fold_budget     whether that fits, judged before computing and again after
///     fold_compute    the stored values themselves
namespace pt2opt {

class Rewriter;

/// What tells the folding passes apart.
struct FoldPolicy {
  /// Nothing for a call that is none of the pass's business; else why it stays, or Reason::None.
  std::function<std::optional<Reason>(const Node&)> judge;
  /// The stem of the FQN for a stored result of this call.
  std::function<std::string(const Node&)> nameFor;
  /// The kind of every new tensor. Without it, that of the first stored tensor that it came from.
  std::optional<InputKind> kind;
  /// It works on the meta device, from recorded types alone.
  bool isMeta = false;
  /// It stores the result of a constructor even if nothing was folded into it.
  bool storesConstructors = true;
  /// It lays results out contiguously where their users cannot tell.
  bool prefersContiguous = false;
};

void fold(Rewriter& rewriter, const FoldPolicy& policy);

}  // namespace pt2opt
