// Before and after:
//
//   parameter w        =>  parameter t_fused_const
//   t = aten.t(w)          y = aten.mm(x, t_fused_const)
//   y = aten.mm(x, t)

#include <algorithm>

#include "fold/fold.h"
#include "ir/ops/layer.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "target/linear_claims.h"

namespace pt2opt::passes {
namespace {

bool isSoleUser(const Node& node, const Analysis& analysis) {
  bool isSole = true;
  node.forEachOperand([&](const Value& operand) {
    // A check does not count as a user, since export puts one before every cast.
    const auto isOther = [&](const Use& use) {
      return use.user() != &node &&
             (use.user() == nullptr || !analysis.effects(*use.user()).isCheck);
    };
    isSole = isSole && std::ranges::none_of(operand.uses(), isOther);
  });
  return isSole || analysis.effects(node).isCheck;
}

void runFuseConstArgs(Rewriter& rewriter, const Options& options) {
  const bool singleUser = options.flag("single-user");
  const bool keepsLinear = options.flag("keep-linear");
  const IdMap<Node, bool> isKeptWhole =
      callsOfLayersToKeepWhole(rewriter.program(), rewriter.analysis());
  const bool makesContiguous = options.text("layout") == "contiguous";
  const auto judge = [&](const Node& node) -> std::optional<Reason> {
    if (keepsLinear && transposesWeight(node)) return Reason::Linear;
    if (!makesContiguous && isKeptWhole.get(node) && transposesWeight(node) &&
        rewriter.analysis().frozenInput(*node.self()) != nullptr)
      return Reason::Lowering;
    return singleUser && !isSoleUser(node, rewriter.analysis()) ? Reason::SharedArgument
                                                                : Reason::None;
  };
  fold(rewriter,
       {.judge = judge, .storesConstructors = false, .prefersContiguous = makesContiguous});
}

}  // namespace

Pass fuseConstArgs() {
  return {"fuse-const-args",
          "Fold calls whose arguments are all constant",
          "Evaluates calls on parameters, buffers, constants and the results of such calls, and "
          "stores the end of each chain as `{node}_fused_const`, of the kind of the first stored "
          "tensor that it came from. It covers lists and keywords, several results, `item()` and "
          "data-dependent shapes, in-place writes to local constants, assertions (checked, then "
          "dropped) and subgraphs. A folded view keeps its strides and shares its base's bytes, "
          "but a contiguous part gets a storage of its own. It "
          "leaves weights that are written or returned, random and unknown operators, broadcasts, "
          "dequantized floats, and what ExecuTorch could no longer lower.",
          {{"single-user", OptionSpec::Type::Flag, "", "false",
            "Fold a call only if it is each argument's sole user"},
           {"keep-linear", OptionSpec::Type::Flag, "", "false",
            "Leave the transposes of decomposed linear layers, for back ends that put those layers "
            "together again"},
           {"layout", OptionSpec::Type::Text, "keep|contiguous", "keep",
            "`contiguous` really transposes the folded operands of matrix products and look-ups, "
            "within the budget; sums may then round differently, which makes the run `rounding`"}},
          runFuseConstArgs};
}

}  // namespace pt2opt::passes
