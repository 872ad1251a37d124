// Before and after:
//
//   c = aten.clone(x, contiguous_format)  =>  y = aten.reshape(x, [6, 4])
//   y = aten.view(c, [6, 4])

#include "match/apply.h"
#include "pass/rewriter.h"
#include "passes/dialect.h"
#include "passes/passes.h"
#include "target/target.h"

namespace pt2opt::passes {
namespace {

void runStreamline(Rewriter& rewriter, const Options& /*options*/) {
  refuseEdge(rewriter.program());
  match::RuleSet rules(rewriter.backend());
  rules.readBuiltIn("common.rules");
  rules.readBuiltIn(rewriter.target().isPyTorch ? "streamline.rules" : "target/attention.rules");
  match::applyRules(
      rewriter, rules,
      {.action = "simplified", .isBuiltIn = true, .mayCopy = !rewriter.target().isPyTorch});
}

}  // namespace

Pass streamline() {
  return {
      .name = "streamline",
      .summary = "Drop copies before a reshape, and fit attention to its quick kernel",
      .description =
          "Decomposed attention leaves `permute, clone, permute, view`, where one `reshape` needs "
          "no copy. And PyTorch's quick kernel for attention on a CPU takes only operands of four "
          "dimensions whose rows have no gaps. The [rules](folding.md#what-is-fused) in "
          "`rules/streamline.rules` see to both. A call stays if its users need its strides. For "
          "ExecuTorch, it spells attention out instead, in calls that XNNPACK takes.",
      .run = runStreamline,
      .exactness = Exactness::Rounding};
}

}  // namespace pt2opt::passes
