// Before and after:
//
//   r = aten.arange(8)  =>  buffer r_pre_computed
//   y = aten.add(x, r)      y = aten.add(x, r_pre_computed)

#include "analysis/operators.h"
#include "fold/fold.h"
#include "pass/rewriter.h"
#include "passes/passes.h"

namespace pt2opt::passes {
namespace {

void runComputeAot(Rewriter& rewriter, const Options& options) {
  const std::vector<std::string>& only = options.list("op");
  const auto judge = [&](const Node& node) -> std::optional<Reason> {
    if (!isConstructor(node) || (!only.empty() && !matchesOperator(only, node)))
      return std::nullopt;
    return Reason::None;
  };
  fold(rewriter, {.judge = judge,
                  .nameFor = [](const Node& node) { return node.name() + "_pre_computed"; },
                  .kind = InputKind::Buffer});
}

}  // namespace

Pass computeAot() {
  return {"compute-aot",
          "Compute constructors with static arguments ahead of time",
          "Masks and position tables are built anew on every call, by operators that many back "
          "ends lack. This evaluates `full`, `arange`, `eye`, `linspace`, `scalar_tensor`, "
          "`zeros`, `ones` and "
          "their kin, and `*_like` and `new_*` of a tensor with a static shape. Each result "
          "becomes the persistent buffer `{node}_pre_computed`. One that is written or returned is "
          "read through a clone. Random and uninitialised constructors stay.",
          {{"op", OptionSpec::Type::List, "GLOB", "", "Only these operators, such as `aten.full`"}},
          runComputeAot};
}

}  // namespace pt2opt::passes
