#include "measure/share.h"

#include <algorithm>
#include <set>

#include "ir/ops/layer.h"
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
    const Value* weight = layer ? layer->weight() : nullptr;
    // A plain product may have an activation in that place, which no stored tensor is behind.
    const Value* base = weight;
    while (base != nullptr && base->producer() != nullptr && has(*base->producer(), Trait::View))
      base = base->producer()->self();
    if (base != nullptr && base->producer() == nullptr && weights.insert(weight).second)
      share.bytes += static_cast<double>(example.bytesOf(*weight));
  }
  const auto over = [](double part, int64_t whole) {
    return std::min(part / static_cast<double>(std::max<int64_t>(whole, 1)), 1.0);
  };
  return {over(share.bytes, program.storedBytes()),
          over(share.flops, Cost::of(program, example).flops)};
}

}  // namespace pt2opt
