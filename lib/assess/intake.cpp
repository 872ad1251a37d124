#include "assess/intake.h"

#include <algorithm>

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
  if (!description) return {Reason::Unsupported, "pt2opt knows no form of it in integers"};
  return description->kind == StaticFormat::Kind::Layer ? format.whyNotTaken(*Layer::of(call))
                                                        : Obstacle();
}

}  // namespace

IdMap<Node, Intake> findIntakes(const Dataflow& dataflow, const StaticFormat& format) {
  IdMap<Node, Intake> intakes;
  const auto isTaken = [&](const Node* call) {
    return call != nullptr && intakes.get(*call) >= Intake::Unknown;
  };
  for (const Node* call : dataflow.calls()) {
    if (has(*call, Trait::Quantizes, Trait::Dequantizes) || isTaken(call)) continue;
    if (touchesTensor(*call, [](const Value& tensor) { return !hasFixedSizes(tensor); })) {
      intakes[*call] = Intake::DynamicSizes;
      continue;
    }
    // Lowering computes a constant such as `full` ahead of time, if it is only quantized.
    if (tensorsReadBy(*call).empty() && givesIntegers(*call, dataflow)) {
      intakes[*call] = Intake::Taken;
      continue;
    }
    if (whyDeclined(*call, format)) {
      intakes[*call] = format.isMarked(*call) ? Intake::Unknown : Intake::Unsupported;
      continue;
    }
    // Other quantizers put no conversion between a layer and its activation function.
    const StaticFormat::Call description = *format.describe(*call);
    const bool fuses =
        description.kind == StaticFormat::Kind::Layer && description.activation != nullptr;
    const Node& last = fuses ? *description.activation : *call;
    if (!givesIntegers(last, dataflow)) {
      intakes[*call] = Intake::InFloats;
    } else if (!format.isMarked(*call)) {
      intakes[*call] = isQuantizedLayer(*call) ? Intake::Unmarked : Intake::InFloats;
    } else if (takesIntegers(*call)) {
      intakes[*call] = Intake::Taken;
      intakes[last] = Intake::Taken;
    } else {
      intakes[*call] = Intake::InFloats;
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
    intakes[*call] = isInside ? Intake::Taken : Intake::AtEdge;
  }
  return intakes;
}

std::string describe(Intake intake, const Node& call, const StaticFormat& format) {
  switch (intake) {
    case Intake::Unsupported: return std::string(whyDeclined(call, format).text());
    case Intake::InFloats: return "it is in floats";
    case Intake::Unmarked: return "it was quantized for another back end";
    case Intake::DynamicSizes: return "its sizes are dynamic";
    default: return "it converts from or to floats";
  }
}

}  // namespace pt2opt
