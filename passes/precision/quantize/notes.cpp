#include "passes/precision/quantize/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "assess/assessment.h"
#include "measure/share.h"
#include "support/text.h"

namespace pt2opt::passes {

using namespace precision;

std::vector<std::string> noteWhatStays(Rewriter& rewriter,
                                       const std::vector<IntegerLayer>& layers) {
  // Less than this share of the bytes and of the FLOPs is not worth a line.
  constexpr double kLeastShare = 0.05;
  std::map<std::string_view, std::string_view> reasons;
  for (const Remark* remark : rewriter.report().log().remarks()) {
    if (remark->pass != rewriter.report().pass() || remark->reason == Reason::None ||
        remark->reason == Reason::Dequantize)
      continue;
    const bool hasOwnWords =
        remark->reason == Reason::Unsupported || remark->reason == Reason::Slower;
    reasons[remark->node] = hasOwnWords ? remark->detail : describe(remark->reason).meaning;
  }
  for (const IntegerLayer& layer : layers) {
    if (layer.mayBeQuantized()) reasons.erase(layer.use.call().name());
  }
  std::map<std::string_view, std::vector<const Node*>> byReason;
  forEachNode(rewriter.program().graph(), [&](const Node& call) {
    const auto reason = reasons.find(call.name());
    if (reason != reasons.end()) byReason[reason->second].push_back(&call);
  });
  std::vector<std::string> chief;
  for (const auto& [reason, calls] : byReason) {
    const Share share = Share::of(rewriter.program(), calls);
    if (std::max(share.bytes, share.flops) < kLeastShare) continue;
    rewriter.report().note(
        fmt::format("left {}, with {:.0f}% of the stored bytes and {:.0f}% of the FLOPs: {}",
                    counted(calls.size(), "layer"), 100 * share.bytes, 100 * share.flops, reason));
    chief.emplace_back(reason);
  }
  return chief;
}

void noteResult(const IntegerPlan& plan, const Quantization& quantization, Rewriter& rewriter) {
  std::vector<const Node*> staticCalls;
  std::vector<const RoundedWeight*> weights;
  // By why they cannot be static. The search has told of those that it chose.
  std::map<std::string_view, size_t> perToken;
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    const IntegerLayer& layer = quantization.layers()[i];
    const RoundedWeight& weight = quantization.weights()[layer.weight];
    if (quantization.scheme().isStatic && plan.layers[i] == Arithmetic::Dynamic &&
        layer.whyNotStatic && !layer.use.isLookup())
      ++perToken[layer.whyNotStatic.text()];
    if (plan.layers[i] == Arithmetic::Static) staticCalls.push_back(&layer.use.call());
    if (plan.layers[i] != Arithmetic::Float && weight.layers.front() == i)
      weights.push_back(&weight);
  }
  if (quantization.scheme().isStatic) {
    rewriter.report().note(fmt::format(
        "{} in static int8, with {:.0f}% of the FLOPs, and {}{}",
        counted(staticCalls.size(), "layer"),
        100 * Share::of(rewriter.program(), staticCalls).flops,
        counted(plan.activations.size(), "activation"),
        plan.correctsBiases && !staticCalls.empty() ? "; their biases are corrected" : ""));
  }
  for (const auto& [why, count] : perToken)
    rewriter.report().note(
        fmt::format("{} with scales per token: {}", counted(count, "layer"), why));
  if (weights.empty()) return;
  const RoundedWeight& worst = *std::ranges::max(
      weights, {}, [](const RoundedWeight* weight) { return weight->rounded.error; });
  rewriter.report().note(fmt::format(
      "{}; the worst is '{}': {}", counted(weights.size(), "weight"),
      quantization.layers()[worst.layers.front()].use.stored->spec()->fqn, worst.summary));
}

void noteCopiedResults(const IntegerPlan& plan, const Quantization& quantization,
                       Reporter& report) {
  const auto isCopied = [&](const IntegerPlan::Activation& activation) {
    return activation.isOnlyInt8 && quantization.graph().sharesMemory(*activation.value);
  };
  if (!quantization.scheme().target.needsIntegers() ||
      std::ranges::none_of(plan.activations, isCopied))
    return;
  report.log().copiedResults = true;
  report.note("results that were views are now copies, as they are in a .pte");
}

void noteInstructions(const Target& target, Reporter& report) {
  if (target.instructions.empty()) return;
  report.note(
      fmt::format("the result is right on any CPU, and fast only with {}", target.instructions));
  if (!target.machineHasInstructions())
    report.warn(fmt::format("this machine lacks {}, so here the result is slower than floats",
                            target.instructions));
}

void warnOfCallsOutside(Rewriter& rewriter, const Target& target) {
  rewriter.endPhase();
  std::set<std::string> operators;
  size_t count = 0;
  for (const Finding& finding : Assessment::of(rewriter.program(), target).findings) {
    if (finding.kind != "not-delegated" || !finding.chips.empty()) continue;
    count += finding.calls.size();
    for (const Site& call : finding.calls) operators.insert(call.op);
  }
  if (count == 0) return;
  rewriter.report().warn(fmt::format("left {} outside {}, of {}; `inspect --for {}` says why",
                                     counted(count, "call"), target.delegate.name,
                                     listSome({operators.begin(), operators.end()}), target.name));
}

}  // namespace pt2opt::passes
