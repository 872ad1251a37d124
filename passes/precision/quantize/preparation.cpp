#include "passes/precision/quantize/preparation.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/ownership.h"
#include "fold/fold.h"
#include "ir/straight_line.h"
#include "match/apply.h"
#include "pass/builder.h"
#include "passes/clean/simplify.h"
#include "passes/fuse/channels_last.h"
#include "passes/fuse/fold_batch_norm.h"
#include "passes/target/row_major.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

/// The calls such as `relu_` whose write nobody sees but through their result.
std::vector<Node*> unseenWrites(Rewriter& rewriter) {
  const Analysis& analysis = rewriter.analysis();
  std::vector<Node*> found;
  IdMap<Node, bool> hasRun;
  IdMap<Node, bool> isFound;
  // As in `x += block(x)`, where all other calls have read `x` before.
  const auto isLastToRead = [&](const Node& call) {
    const Value& written = *call.self();
    const Node* producer = written.producer();
    const auto makesNoAlias = [&](const Node& other) {
      return analysis.effects(other).isPure() && analysis.effects(other).aliases.empty() &&
             !other.hasSubgraphs();
    };
    return producer != nullptr && (makesNoAlias(*producer) || isFound.get(*producer)) &&
           std::ranges::all_of(written.uses(), [&](const Use& use) {
             return use.user() == &call ||
                    (use.user() != nullptr && hasRun.get(*use.user()) && makesNoAlias(*use.user()));
           });
  };
  rewriter.forEachCall([&](Node& call) {
    const std::string_view name = nameOutOfPlace(call);
    const bool standsBetweenLayers =
        has(call, Trait::Activation) || isOneOf(name, {"add", "sub", "mul", "div", "clamp"});
    if (name != atenName(call) && standsBetweenLayers &&
        (actsAsFunction(call, analysis) || isLastToRead(call))) {
      found.push_back(&call);
      isFound[call] = true;
    }
    hasRun[call] = true;
  });
  return found;
}

void makeOutOfPlace(Node& call, Rewriter& rewriter) {
  const std::string_view name = nameOutOfPlace(call);
  CallSpec twin{.op = fmt::format("aten.{}{}", name, call.op().substr(call.family().size())),
                .fallback = {call.result()->type()}};
  if (rewriter.backend().schema(twin.op) == nullptr) return;
  for (const NamedArgument& named : call.arguments()) {
    if (named.passed == NamedArgument::Passed::ByKeyword) {
      twin.keywords.emplace_back(named.name, named.argument);
    } else {
      twin.arguments.push_back(named.argument);
    }
  }
  rewriter.replace(call, rewriter.create(call, std::move(twin)),
                   {.action = "replaced", .detail = "out of place", .ownsMemory = true});
}

/// Whether the user wants neither the call nor a tensor that it reads left as it is.
bool isFree(const Node& call, const precision::Scheme& scheme) {
  bool isKept = scheme.whyCallIsKept(call) != Reason::None;
  call.forEachOperand([&](Value& operand) {
    const Value& origin = originOf(operand);
    isKept |= origin.isStored() && scheme.whyTensorIsKept(origin) != Reason::None;
  });
  return !isKept;
}

void foldFreeBatchNorms(Rewriter& rewriter, const precision::Scheme& scheme) {
  foldBatchNorms(rewriter, [&](const Layer& layer, const Node& norm) {
    return isFree(layer.call(), scheme) && isFree(norm, scheme);
  });
  rewriter.endPhase();
}

/// A layer would stay in floats if its weight were computed in each call, as under `weight_norm`.
void foldFreeConstants(Rewriter& rewriter, const precision::Scheme& scheme) {
  const auto judge = [&](const Node& call) {
    return isFree(call, scheme) && !transposesWeight(call) ? std::optional(Reason::None)
                                                           : std::nullopt;
  };
  fold(rewriter, {.judge = judge});
  rewriter.endPhase();
}

void respellFor(const precision::Scheme& scheme, Rewriter& rewriter) {
  match::RuleSet rules(rewriter.backend());
  for (const std::string_view file : scheme.target.staticFormat->rules)
    rules.readBuiltIn(std::string(file));
  // A copy is cheap beside a call that leaves the delegate.
  match::applyRules(rewriter, rules,
                    {.action = "replaced",
                     .isBuiltIn = true,
                     .mayCopy = scheme.target.needsIntegers(),
                     .needsRewriting = [&](const Node& call) { return isFree(call, scheme); }});
  rewriter.endPhase();
}

}  // namespace

void prepareForStaticInt8(Rewriter& rewriter, const precision::Scheme& scheme) {
  simplifyAroundLinearLayers(rewriter);
  rewriter.endPhase();
  if (scheme.target.needsIntegers()) {
    makeTensorsRowMajor(rewriter);
    rewriter.endPhase();
    foldFreeConstants(rewriter, scheme);
  }
  for (Node* call : unseenWrites(rewriter)) {
    if (isFree(*call, scheme)) makeOutOfPlace(*call, rewriter);
  }
  rewriter.endPhase();
  match::RuleSet rules(rewriter.backend());
  // Spelled out, these read their operand twice, and so would convert it twice.
  for (const char* file : {"common.rules", "fuse/hardswish.rules", "fuse/silu.rules"})
    rules.readBuiltIn(file);
  match::applyRules(rewriter, rules, {.action = "replaced", .isBuiltIn = true, .mayCopy = false});
  rewriter.endPhase();
  foldFreeBatchNorms(rewriter, scheme);
  respellFor(scheme, rewriter);
  // Rules make weights too.
  if (scheme.target.needsIntegers()) foldFreeConstants(rewriter, scheme);
}

void prepareConvolutions(Rewriter& rewriter, const precision::Scheme& scheme) {
  foldFreeBatchNorms(rewriter, scheme);
  convertToChannelsLast(rewriter, [&](const Node& call) { return isFree(call, scheme); });
  rewriter.endPhase();
}

}  // namespace pt2opt::passes
