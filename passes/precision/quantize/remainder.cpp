#include "passes/precision/quantize/remainder.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "assess/assessment.h"
#include "measure/share.h"
#include "support/text.h"

namespace pt2opt::passes {

std::vector<std::string> noteWhatStays(Rewriter& rewriter,
                                       const std::vector<precision::IntegerLayer>& layers) {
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
  for (const precision::IntegerLayer& layer : layers) {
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
