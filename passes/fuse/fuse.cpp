// Before and after:
//
//   s = aten.sigmoid(x)  =>  y = aten.silu(x)
//   y = aten.mul(x, s)

#include <fmt/format.h>

#include <algorithm>

#include "match/apply.h"
#include "match/driver.h"
#include "pass/rewriter.h"
#include "passes/dialect.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

/// Each has a file in rules/fuse. Where two match at one call, the earlier wins: the core of a
/// layer norm is also an RMS norm, and a product with constant values may end an attention.
std::vector<std::string> fusions() {
  return {"scaled_dot_product_attention",
          "layer_norm",
          "rms_norm",
          "gelu",
          "silu",
          "hardswish",
          "linear"};
}

std::vector<std::string> namedBy(const Options& options, std::string_view option) {
  const std::vector<std::string> known = fusions();
  std::vector<std::string> names;
  for (const std::string& given : options.list(option)) {
    const std::string& name = names.emplace_back(replaceAll(lowercase(given), "-", "_"));
    if (std::ranges::count(known, name) == 0)
      throw usageError(fmt::format("{}: there is no fusion '{}'", option, given),
                       suggest(name, known));
  }
  return names;
}

/// Adds a remark to attention that no rule has matched. Where one has, the driver has said why the
/// match was left.
void explainLeftovers(Rewriter& rewriter, const match::Pattern& leftover) {
  const auto explain = [](const match::Match& /*match*/, match::Constants& /*constants*/) {
    return match::Outcome{Reason::Condition, "no rule knows this form of attention"};
  };
  // In Core ATen, a rule's remark is on the view after the product, so its users count too.
  const auto lacksRemark = [&](const match::Match& match, match::Constants& /*constants*/) {
    const auto explains = [&](const Use& use) {
      return use.user() != nullptr && rewriter.report().log().explains(*use.user());
    };
    return !rewriter.report().log().explains(*match.root) &&
           std::ranges::none_of(match.root->result()->uses(), explains);
  };
  match::rewriteUntilSettled(rewriter, leftover, {.apply = explain, .isCandidate = lacksRemark});
}

void runFuse(Rewriter& rewriter, const Options& options) {
  const std::vector<std::string> only = namedBy(options, "only");
  const std::vector<std::string> except = namedBy(options, "except");
  refuseEdge(rewriter.program());
  match::RuleSet rules(rewriter.backend());
  rules.readBuiltIn("common.rules");
  for (const std::string& name : fusions()) {
    const bool isWanted = only.empty()
                              ? std::ranges::count(rewriter.target().harmfulFusions, name) == 0
                              : std::ranges::count(only, name) != 0;
    if (isWanted && std::ranges::count(except, name) == 0)
      rules.readBuiltIn("fuse/" + name + ".rules");
  }
  match::applyRules(rewriter, rules, {.action = "fused", .isBuiltIn = true});
  if (const match::Pattern* leftover = rules.pattern("leftover"))
    explainLeftovers(rewriter, *leftover);
}

}  // namespace

Pass fuse() {
  return {
      "fuse",
      "Put attention, norms, activations and linear layers back together",
      "Replaces the spelled-out or decomposed forms of `scaled_dot_product_attention` (with "
      "masks, scaling and repeated key heads), `layer_norm`, `rms_norm`, `gelu`, `silu`, "
      "`hardswish` and `linear` by these operators, which Core ATen lacks. It is nothing but "
      "the [rules](folding.md#what-is-fused) in `rules/fuse`. A fully masked row gives the "
      "same result as before. A form stays if something else reads a value inside it, as when a "
      "model returns its attention weights. For ExecuTorch, attention stays spelled out unless "
      "`only` names it.",
      {{"only", OptionSpec::Type::List, "NAME", "", "Fuse just this operator"},
       {"except", OptionSpec::Type::List, "NAME", "", "Do not fuse this operator"}},
      runFuse,
      Exactness::Rounding};
}

}  // namespace pt2opt::passes
