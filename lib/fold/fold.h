#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/reason.h"
#include "fold/evaluator.h"
#include "ir/graph.h"
#include "ir/names.h"

/// The folding engine: it computes now what would be the same on every call, and stores it.
///
///     t = aten.t(p_w)                 parameter p = "m_fused_const"
///     m = aten.mul(t, 2)        =>    y = aten.mm(x, p)
///     y = aten.mm(x, m)
///
/// It has four phases, each in a file of its own. docs/architecture.md follows a program with
/// writes through them.
///
/// 1. The *timeline* goes forwards and finds the calls that are known ahead of time: `t` and `m`.
/// 2. The *plan* goes backwards from the calls that stay, `y`, and finds the values that have to be
///    stored for them: `m`.
/// 3. The *budget* weighs those against the tensors that they free, `p_w`. It does so from their
///    recorded types first, so that nothing too large is computed, and again afterwards.
/// 4. *Computing* runs the known calls that those values need, on the policy's evaluator.
///
/// Three things always hold:
///
/// - The program is not touched until a plan has passed all four phases.
/// - When a phase refuses a call or a value, the plan is made again without it. Refusals only
///   accumulate, so this ends. Values that were computed are kept, and so is the timeline unless a
///   call was refused.
/// - Nothing that stays can write to a stored tensor or hand it to the caller. It gets a clone.
namespace pt2opt {

/// What tells the folding passes apart.
struct FoldPolicy {
  /// Reason::None if the pass wants the call folded, or else why it stays. Nothing for a call that
  /// the pass has no interest in, which then gets no remark.
  std::function<std::optional<Reason>(const Node&)> judge;
  /// The stem of the FQN for a stored result of this call.
  std::function<std::string(const Node&)> nameFor = [](const Node& call) {
    return call.name() + kFoldedSuffix;
  };
  /// The kind of every new tensor. Without it, that of the first stored tensor that it came from.
  std::optional<InputKind> kind;
  std::unique_ptr<Evaluator> (*makeEvaluator)(Rewriter&) = kernelEvaluator;
  /// Whether the result of a constructor is stored even if nothing was folded into it.
  bool storesConstructors = true;
  /// Whether results are stored contiguously where their users cannot tell.
  bool prefersContiguous = false;
};

void fold(Rewriter& rewriter, const FoldPolicy& policy);

}  // namespace pt2opt
