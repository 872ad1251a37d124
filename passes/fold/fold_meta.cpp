// A model exported on the meta device has shapes and no values. This pass folds its weight-only
// calls all the same, so that its graph looks as the real model's will.
//
//     t = aten.t(p_w)                    inline _frozen_param0: float32[4, 3]@meta
//     y = aten.mm(x, t)            =>    y = aten.mm(x, _frozen_param0)
//
// It takes the types that the exporter recorded, since some meta kernels exist only in Python. It
// declines random calls, writes, symbolic sizes, and any call with an argument that has values.

#include <algorithm>

#include "fold/fold.h"
#include "ir/traits.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

bool isStaticMeta(const Value& value) {
  const TensorType* type = value.tensorType();
  return type != nullptr && type->device.isMeta() && type->blank();
}

void run(Rewriter& rewriter, const Options& /*options*/) {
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
  fold(rewriter, {.judge = judge, .nameFor = nameFor, .kind = InputKind::Inline, .isMeta = true});
}

}  // namespace

Pass foldMeta() {
  return {"fold-meta",
          "Fold calls on tensors of the meta device, by shape alone",
          "Folds calls on meta weights, meta constructors and their results into inline constants "
          "`_frozen_param{i}`, which have no values either. It never mixes in a tensor that has "
          "values, and needs no memory for weights.",
          {},
          run};
}

}  // namespace pt2opt::passes
