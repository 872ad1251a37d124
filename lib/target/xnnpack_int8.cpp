// What ExecuTorch's partitioner hands to XNNPACK in static int8. It decides after decomposition, so
// an operator counts as what it becomes.

#include <algorithm>
#include <array>

#include "analysis/sizes.h"
#include "support/text.h"
#include "target/static_format.h"

namespace pt2opt {
namespace {

using Kind = StaticFormat::Kind;

bool clamps(const Node& call) { return isOneOf(atenName(call), {"relu", "relu6", "hardtanh"}); }

/// Whether it averages each channel of an image to one number, and keeps the dimensions.
bool isGlobalAverage(const Node& call) {
  if (!isOneOf(atenName(call), {"mean", "adaptive_avg_pool2d"}) || call.self() == nullptr ||
      call.self()->rank() != 4)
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
         (!call.passed("ceil_mode").is(true) || !isDynamic(*call.self()));
}

std::optional<StaticFormat::Call> describeIfSharing(const Node& call) {
  const auto selects = [](bool isWorthwhile) {
    return StaticFormat::Call{
        .kind = Kind::SharesScale, .isWorthwhile = isWorthwhile, .onlySelects = true};
  };
  const std::string_view name = atenName(call);
  if (isOneOf(name, {"cat", "concat", "concatenate", "hstack", "vstack"}))
    return selects(valuesIn(call.arguments().front().argument).size() > 1);
  if (isOneOf(name, {"dstack", "row_stack", "column_stack", "broadcast_tensors"}) ||
      name.starts_with("atleast_"))
    return selects(false);
  // Of one tensor, it may be a permute.
  const Argument* factors = name == "einsum" ? call.argument("tensors") : nullptr;
  if (factors != nullptr && valuesIn(*factors).size() == 1) return {{Kind::SharesScale, false}};
  if (call.self() == nullptr) return std::nullopt;
  if (name == "relu" || has(call, Trait::Permutes)) return selects(true);
  if (clamps(call)) return {{Kind::SharesScale}};
  if (name.starts_with("max_pool2d")) return selects(isDelegatedPool(call));
  if (isOneOf(name, {"view", "_unsafe_view", "reshape", "flatten"}))
    return selects(call.passed("size").integers() || call.passed("shape").integers() ||
                   !isDynamic(*call.results().front()));
  // These may become one of the above, or nothing.
  if (has(call, Trait::View, Trait::ViewCopy, Trait::AliasesUndeclared, Trait::Copies,
          Trait::Converts))
    return selects(false);
  if (has(call, Trait::Dropout, Trait::MayAliasUndeclared) || name.starts_with("clamp") ||
      isOneOf(name, {"clip", "elu", "selu", "celu"}))
    return {{Kind::SharesScale, false}};
  return std::nullopt;
}

std::optional<StaticFormat::Call> describeForXnnpack(const Node& call) {
  // `inspect` asks of files that nothing has held against the schemas.
  if (call.results().empty() || call.arguments().empty()) return std::nullopt;
  if (const std::optional<Layer> layer = Layer::of(call)) {
    Node* activation = layer->activation();
    return {
        {Kind::Layer, true, activation != nullptr && clamps(*activation) ? activation : nullptr}};
  }
  const std::string_view name = atenName(call);
  if (isGlobalAverage(call)) return {{Kind::Rescales}};
  if (!isOneOf(name, {"add", "sub", "subtract", "mul", "multiply"})) return describeIfSharing(call);
  if (call.passed("other").value() == nullptr || call.passed("alpha").number().value_or(1) != 1)
    return std::nullopt;
  if (name.starts_with("mul")) return {{Kind::Multiplies}};
  Node* next = call.results().front()->soleUser();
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

/// ExecuTorch turns these into 2-D convolutions, and gives those the scales of any conversion
/// beside them without a look at the weight.
bool becomesConv1d(const Node& call) {
  const std::optional<Layer> layer = isConvolution(call) ? Layer::of(call) : std::nullopt;
  return layer ? layer->weight()->rank() == 3
               : has(call, Trait::BatchNorm) && call.self()->rank() < 4;
}

bool xnnpackMisreadsDequantize(const Node& reader, bool isResultQuantized) {
  // It also takes a pad after a dequantize for the start of an int8 convolution.
  const bool pads = isOneOf(atenName(reader), {"pad", "constant_pad_nd"}) && !isResultQuantized;
  return becomesConv1d(reader) || pads ||
         (isConvolution(reader) && reader.op().ends_with(".padding"));
}

bool xnnpackMisreadsQuantize(const Node& producer) {
  const Node* before = clamps(producer) ? producer.self()->producer() : &producer;
  return before != nullptr && becomesConv1d(*before);
}

}  // namespace

const StaticFormat& StaticFormat::ofXnnpack() {
  static constexpr auto kRules =
      std::to_array<std::string_view>({"target/static_int8.rules", "target/xnnpack_int8.rules"});
  // The two rates are those of ResNet-18 and MobileNetV3 on one x86 core with VNNI.
  static constexpr StaticFormat kFormat{.rules = kRules,
                                        .describe = describeForXnnpack,
                                        .whyNotTaken = whyXnnpackDeclines,
                                        .misreadsDequantize = xnnpackMisreadsDequantize,
                                        .misreadsQuantize = xnnpackMisreadsQuantize,
                                        .mostGain = 256,
                                        .mostAttenuation = 256,
                                        .rates = {.speedup = 3.5, .flopsPerByte = 4}};
  return kFormat;
}

}  // namespace pt2opt
