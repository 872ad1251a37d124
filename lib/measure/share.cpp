#include "measure/share.h"

#include <algorithm>
#include <set>

#include "ir/ops/layer.h"
#include "ir/straight_line.h"
#include "measure/cost.h"
#include "measure/flops.h"

namespace pt2opt {

Share Share::of(const Program& program, const std::vector<const Node*>& calls) {
  const Example example(program);
  Share share;
  std::set<const Value*> weights;
  for (const Node* call : calls) {
    share.flops += static_cast<double>(flopsOf(*call, example));
    const std::optional<Layer> layer = Layer::of(*call);
    // A plain product may have an activation in the place of a weight.
    Value* weight = layer ? layer->weight() : nullptr;
    while (weight != nullptr && weight->producer() != nullptr &&
           has(*weight->producer(), Trait::View))
      weight = weight->producer()->self();
    const Value* stored = weight != nullptr ? &originOf(*weight) : nullptr;
    if (stored != nullptr && stored->isStored() && weights.insert(stored).second)
      share.bytes += static_cast<double>(example.bytesOf(*stored));
  }
  const auto over = [](double part, int64_t whole) {
    return std::min(part / static_cast<double>(std::max<int64_t>(whole, 1)), 1.0);
  };
  return {over(share.bytes, program.storedBytes()),
          over(share.flops, Cost::of(program, example).flops)};
}

}  // namespace pt2opt
