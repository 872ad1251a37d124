#include "passes/precision/remainder.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "measure/cost.h"
#include "measure/flops.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

/// Less than this share of the bytes and of the FLOPs is not worth a line.
constexpr double kLeastShare = 0.05;

/// The layers that stay for one reason, and their shares of the whole program.
struct Share {
  size_t layers = 0;
  double bytes = 0;
  double flops = 0;
};

}  // namespace

void noteWhatStays(Rewriter& rewriter, const std::vector<precision::WeightUse>& taken) {
  std::map<std::string_view, std::string_view> reasons;
  for (const Remark* remark : rewriter.report().log().remarks()) {
    if (remark->pass != rewriter.report().pass() || remark->reason == Reason::None) continue;
    const bool hasOwnWords = remark->reason == Reason::Unsupported;
    reasons[remark->node] = hasOwnWords ? remark->detail : describe(remark->reason).meaning;
  }
  for (const precision::WeightUse& use : taken) reasons.erase(use.call().name());
  if (reasons.empty()) return;

  const Example example(rewriter.program());
  const auto allBytes =
      static_cast<double>(std::max<int64_t>(rewriter.report().log().after.storedBytes, 1));
  const auto allFlops =
      static_cast<double>(std::max<int64_t>(Cost::of(rewriter.program()).flops, 1));
  std::map<std::string_view, Share> shares;
  std::set<const Value*> weights;
  forEachNode(rewriter.program().graph(), [&](const Node& call) {
    const auto reason = reasons.find(call.name());
    if (reason == reasons.end()) return;
    Share& share = shares[reason->second];
    ++share.layers;
    share.flops += static_cast<double>(flopsOf(call, example)) / allFlops;
    const std::optional<Layer> layer = Layer::of(call);
    if (const Value* weight = layer ? layer->weight() : nullptr;
        weight != nullptr && weights.insert(weight).second)
      share.bytes += static_cast<double>(example.bytesOf(*weight)) / allBytes;
  });
  for (const auto& [reason, share] : shares) {
    if (std::max(share.bytes, share.flops) < kLeastShare) continue;
    rewriter.report().note(
        fmt::format("left {}, with {:.0f}% of the stored bytes and {:.0f}% of the FLOPs: {}",
                    counted(share.layers, "layer"), 100 * std::min(share.bytes, 1.0),
                    100 * share.flops, reason));
  }
}

}  // namespace pt2opt::passes
