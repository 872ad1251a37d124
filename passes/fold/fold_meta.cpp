// Before and after:
//
//   parameter w, on meta  =>  inline _frozen_param0, on meta
//   t = aten.t(w)             y = aten.mm(x, _frozen_param0)
//   y = aten.mm(x, t)

#include <algorithm>

#include "fold/fold.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

bool isStaticMeta(const Value& value) {
  const TensorType* type = value.tensorType();
  return type != nullptr && type->device.isMeta() && type->blank();
}

void runFoldMeta(Rewriter& rewriter, const Options& /*options*/) {
  const auto judge = [&](const Node& node) -> std::optional<Reason> {
    if (node.results().empty()) {
      const bool checksMeta =
          has(node, Trait::ChecksType) && node.self() != nullptr && isStaticMeta(*node.self());
      return checksMeta ? std::optional(Reason::None) : std::nullopt;
    }
    if (!std::ranges::all_of(node.results(),
                             [](const auto& result) { return isStaticMeta(*result); })) {
      return std::nullopt;
    }
    return rewriter.analysis().effects(node).writes.empty() ? Reason::None : Reason::Written;
  };
  int count = 0;
  const auto nameFor = [&](const Node&) { return "_frozen_param" + std::to_string(count++); };
  fold(rewriter, {.judge = judge,
                  .nameFor = nameFor,
                  .kind = InputKind::Inline,
                  .makeEvaluator = metaEvaluator});
}

}  // namespace

Pass foldMeta() {
  return {"fold-meta",
          "Fold calls on tensors of the meta device, by shape alone",
          "A model exported on the meta device has shapes and no values. So that its graph looks "
          "as the real model's will, this folds calls on meta weights, meta constructors and their "
          "results into inline constants "
          "`_frozen_param{i}`, which have no values either. It never mixes in a tensor that has "
          "values, and needs no memory for weights. Random calls, writes and symbolic sizes stay.",
          {},
          runFoldMeta};
}

}  // namespace pt2opt::passes
