// What ExecuTorch's partitioner hands to XNNPACK in static int8. It decides after decomposition, so
// an operator counts as what it becomes.

#include <algorithm>

#include "support/text.h"
#include "target/static_format.h"

namespace pt2opt {
namespace {

using Kind = StaticFormat::Kind;

bool hasFixedSizes(const Value& value) {
  return std::ranges::none_of(value.sizes(),
                              [](const SymInt& size) { return size.expr != nullptr; });
}

bool clamps(const Node& call) { return isOneOf(atenName(call), {"relu", "relu6", "hardtanh"}); }

/// Whether it averages each channel of an image to one number, and keeps the dimensions.
bool isGlobalAverage(const Node& call) {
  if (!isOneOf(atenName(call), {"mean", "adaptive_avg_pool2d"}) || call.self()->rank() != 4)
    return false;
  if (atenName(call) != "mean") return call.passed("output_size").integers() == Dims{1, 1};
  Dims dims = call.passed("dim").integers().value_or(Dims());
  for (int64_t& dim : dims) dim = (dim + 4) % 4;
  std::ranges::sort(dims);
  return dims == Dims{2, 3} && call.passed("keepdim").is(true) && call.passed("dtype").isNone();
}

bool isDelegatedPool(const Node& call) {
  const Dims kernel = call.passed("kernel_size").integers().value_or(Dims());
  const Dims stride = call.passed("stride").integers().value_or(Dims());
  const bool skipsElements =
      kernel.empty() ||
      (!stride.empty() && (stride.front() > kernel.front() || stride.back() > kernel.back()));
  return atenName(call) == "max_pool2d" && call.self()->rank() == 4 && !skipsElements &&
         (!call.passed("ceil_mode").is(true) || hasFixedSizes(*call.self()));
}

std::optional<StaticFormat::Call> describeMove(const Node& call) {
  const std::string_view name = atenName(call);
  if (clamps(call) || has(call, Trait::Permutes)) return {{Kind::Moves}};
  if (name.starts_with("max_pool2d")) return {{Kind::Moves, isDelegatedPool(call)}};
  if (isOneOf(name, {"cat", "concat", "concatenate"}))
    return {{Kind::Moves, valuesIn(call.arguments().front().argument).size() > 1}};
  if (isOneOf(name, {"view", "_unsafe_view", "reshape", "flatten"})) {
    const bool hasLiteralSizes = call.passed("size").integers() || call.passed("shape").integers();
    return {{Kind::Moves, hasLiteralSizes || hasFixedSizes(*call.result())}};
  }
  const bool mayBecomeOne = has(call, Trait::View, Trait::ViewCopy, Trait::AliasesUndeclared,
                                Trait::Dropout, Trait::Copies, Trait::Converts) ||
                            name.starts_with("clamp") ||
                            isOneOf(name, {"clip", "hstack", "vstack", "elu", "selu", "celu"});
  return mayBecomeOne ? std::optional<StaticFormat::Call>({Kind::Moves, false}) : std::nullopt;
}

std::optional<StaticFormat::Call> describeForXnnpack(const Node& call) {
  if (const std::optional<Layer> layer = Layer::of(call)) {
    Node* activation = layer->activation();
    return {
        {Kind::Layer, true, activation != nullptr && clamps(*activation) ? activation : nullptr}};
  }
  const std::string_view name = atenName(call);
  if (isGlobalAverage(call)) return {{Kind::Averages}};
  if (!isOneOf(name, {"add", "sub", "subtract", "mul", "multiply"})) return describeMove(call);
  if (call.passed("other").value() == nullptr || call.passed("alpha").number().value_or(1) != 1)
    return std::nullopt;
  if (name.starts_with("mul")) return {{Kind::Multiplies}};
  Node* next = call.result()->hasOneUse() ? (*call.result()->uses().begin()).user() : nullptr;
  const bool fusesNext = name == "add" && next != nullptr && atenName(*next) == "relu";
  return {{Kind::Sums, true, fusesNext ? next : nullptr}};
}

Obstacle whyXnnpackDeclines(const Layer& layer) {
  const auto unsupported = [](std::string why) {
    return Obstacle{Reason::Unsupported, std::move(why)};
  };
  if (layer.kind() != Layer::Kind::Convolution)
    return layer.input()->rank() < 2 ? unsupported("its input is a vector") : Obstacle();
  const size_t rank = layer.weight()->rank();
  if (rank > 4) return unsupported("XNNPACK has no 3-D convolution");
  if (layer.input()->rank() != rank) return unsupported("its input has no batch dimension");
  if (isTransposedConvolution(layer.call()) && layer.groups() != 1)
    return unsupported("XNNPACK has no transposed convolution with groups in int8");
  return {};
}

}  // namespace

const StaticFormat& StaticFormat::ofXnnpack() {
  // The two rates are those of ResNet-18 and MobileNetV3 on one x86 core with VNNI.
  static constexpr StaticFormat kFormat{.rules = "target/xnnpack_int8.rules",
                                        .describe = describeForXnnpack,
                                        .whyNotTaken = whyXnnpackDeclines,
                                        .mostScaleRatio = 256,
                                        .speedup = 3.5,
                                        .flopsPerByte = 4};
  return kFormat;
}

}  // namespace pt2opt
