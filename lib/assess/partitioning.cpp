#include "assess/partitioning.h"

#include <algorithm>

#include "analysis/sizes.h"
#include "ir/straight_line.h"
#include "target/call_features.h"

namespace pt2opt {
namespace {

bool isGivenBy(Value& value, Trait trait) {
  return originOf(value).producer() != nullptr && has(*originOf(value).producer(), trait);
}

bool takesIntegers(const Node& call) {
  bool takes = true;
  call.forEachOperand([&](Value& operand) {
    takes &= operand.tensorType() == nullptr || isGivenBy(operand, Trait::Dequantizes);
  });
  return takes;
}

bool givesIntegers(const Node& call, const Dataflow& dataflow) {
  const auto quantizes = [](const Node* reader) { return has(*reader, Trait::Quantizes); };
  return std::ranges::all_of(call.results(), [&](const auto& result) {
    const std::vector<Node*>& readers = dataflow.readersOf(*result);
    return readers.empty() ? !dataflow.isNeeded(*result) : std::ranges::all_of(readers, quantizes);
  });
}

bool isQuantizedLayer(const Node& call) {
  const std::optional<Layer> layer = Layer::of(call);
  return layer && layer->weight() != nullptr && isGivenBy(*layer->weight(), Trait::Dequantizes);
}

Obstacle whyDeclined(const Node& call, const StaticFormat& format) {
  const std::optional<StaticFormat::Call> description = format.describe(call);
  if (!description) return {Reason::Unsupported, "it has no form in integers, as it is spelt"};
  return description->kind == StaticFormat::Kind::Layer ? format.whyNotTaken(*Layer::of(call))
                                                        : Obstacle();
}

}  // namespace

IdMap<Node, Partitioning> partition(const Dataflow& dataflow, const StaticFormat& format) {
  IdMap<Node, Partitioning> outcomes;
  const auto isTaken = [&](const Node* call) {
    return call != nullptr && outcomes.get(*call) >= Partitioning::Unknown;
  };
  for (const Node* call : dataflow.calls()) {
    if (has(*call, Trait::Quantizes, Trait::Dequantizes) || isTaken(call)) continue;
    if (touchesTensor(*call, [](const Value& tensor) { return isDynamic(tensor); })) {
      outcomes[*call] = Partitioning::DynamicSizes;
      continue;
    }
    // Lowering computes a constant such as `full` ahead of time, if it is only quantized.
    if (tensorsReadBy(*call).empty() && givesIntegers(*call, dataflow)) {
      outcomes[*call] = Partitioning::Taken;
      continue;
    }
    if (whyDeclined(*call, format)) {
      outcomes[*call] = format.isMarked(*call) ? Partitioning::Unknown : Partitioning::Unsupported;
      continue;
    }
    // Other quantizers put no conversion between a layer and its activation function.
    const StaticFormat::Call description = *format.describe(*call);
    const bool fuses =
        description.kind == StaticFormat::Kind::Layer && description.activation != nullptr;
    const Node& last = fuses ? *description.activation : *call;
    const bool isMarked = format.isMarked(*call);
    if (isMarked && takesIntegers(*call) && givesIntegers(last, dataflow)) {
      outcomes[*call] = Partitioning::Taken;
      outcomes[last] = Partitioning::Taken;
    } else {
      outcomes[*call] =
          !isMarked && isQuantizedLayer(*call) ? Partitioning::Unmarked : Partitioning::InFloats;
    }
  }
  for (const Node* call : dataflow.calls()) {
    if (!has(*call, Trait::Quantizes, Trait::Dequantizes) || call->result() == nullptr ||
        call->self() == nullptr)
      continue;
    const std::vector<Node*>& readers = dataflow.readersOf(*call->result());
    const bool isInside = has(*call, Trait::Quantizes)
                              ? isTaken(originOf(*call->self()).producer())
                              : !readers.empty() && std::ranges::all_of(readers, [&](Node* reader) {
                                  return isTaken(reader) || has(*reader, Trait::Quantizes);
                                });
    outcomes[*call] = isInside ? Partitioning::Taken : Partitioning::AtEdge;
  }
  return outcomes;
}

std::string describe(Partitioning outcome, const Node& call, const StaticFormat& format) {
  switch (outcome) {
    case Partitioning::Unsupported: return std::string(whyDeclined(call, format).text());
    case Partitioning::InFloats: return "it is in floats";
    case Partitioning::Unmarked: return "it was quantized for another back end";
    case Partitioning::DynamicSizes: return "its sizes are dynamic";
    default: return "it converts from or to floats";
  }
}

}  // namespace pt2opt
