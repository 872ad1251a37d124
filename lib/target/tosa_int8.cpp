// What ExecuTorch's Arm back end takes in TOSA's integer profile. It decides after decomposition,
// and wants conversions right around each call that computes. So an operator is listed here only if
// it stays one call, or becomes calls that just move elements. Rules respell the others.

#include <algorithm>
#include <array>

#include "support/text.h"
#include "target/call_features.h"
#include "target/ethos_u.h"
#include "target/static_format.h"

namespace pt2opt {
namespace {

bool onlyMovesElements(const Node& call) {
  const std::string_view name = atenName(call);
  if (call.argument("other") != nullptr) return false;
  if (name == "slice") return call.argument("end") != nullptr || call.argument("step") != nullptr;
  if (has(call, Trait::Dropout)) return call.passed("train").is(false);
  if (isOneOf(name, {"pad", "constant_pad_nd"})) {
    // Before 1.6, ExecuTorch fails on one that crops.
    const std::optional<Dims> amounts = call.passed("pad").integers();
    return amounts && std::ranges::all_of(*amounts, [](int64_t amount) { return amount >= 0; });
  }
  return has(call, Trait::Permutes, Trait::Regroups, Trait::Reshapes, Trait::MayTakeAll,
             Trait::Splits, Trait::Identity) ||
         isOneOf(name, {"cat", "concat", "concatenate", "stack", "select", "split_with_sizes",
                        "unbind", "repeat", "tile", "flip", "clone", "contiguous", "pixel_shuffle",
                        "pixel_unshuffle", "channel_shuffle"});
}

/// Arm's own quantizer leaves such functions in place.
bool rectifies(const Node& call) {
  return isOneOf(nameOutOfPlace(call), {"relu", "relu6", "hardtanh"});
}

bool isTabulated(const Node& call) {
  if (atenName(call) == "pow") return call.op().ends_with("Tensor_Scalar");
  return isOneOf(nameOutOfPlace(call), {"sigmoid", "tanh", "hardsigmoid", "hardswish", "silu",
                                        "gelu", "elu", "leaky_relu", "erf", "exp", "expm1", "log",
                                        "log1p", "log10", "reciprocal", "rsqrt", "sin", "cos"});
}

bool isPoolOfTosa(const Node& call) {
  const std::string_view name = atenName(call);
  if (name == "max_pool2d")
    return pairOf(call, "dilation", 1) == Dims{1, 1} && call.self()->rank() == 4;
  if (!isOneOf(name, {"avg_pool2d", "adaptive_avg_pool2d", "_adaptive_avg_pool2d"}) ||
      call.self()->rank() != 4 || call.results().front()->rank() != 4 ||
      !call.passed("divisor_override").isNone())
    return false;
  // Rules make a convolution of most averages over two or four elements, and say why.
  Dims window = pairOf(call, "kernel_size", 1);
  for (size_t i = 0; i < 2 && name != "avg_pool2d"; ++i) {
    const int64_t parts = std::max<int64_t>(call.results().front()->sizes()[2 + i].value, 1);
    window[i] = ((call.self()->sizes()[2 + i].value - 1) / parts) + 1;
  }
  const bool tiesOften =
      window == Dims{2, 2} || (std::ranges::min(window) == 1 &&
                               (std::ranges::max(window) == 2 || std::ranges::max(window) == 4));
  return !tiesOften || StaticFormat::ofTosa().isMarked(call);
}

bool isResize(const Node& call) {
  return call.op() == "aten.upsample_nearest2d.vec" || call.op() == "aten.upsample_bilinear2d.vec";
}

std::optional<StaticFormat::Kind> kindInTosa(const Node& call) {
  using enum StaticFormat::Kind;
  const std::string_view name = atenName(call);
  if (isOneOf(name, {"mm", "bmm"})) return Multiplies;
  if (const std::optional<pt2opt::Layer> layer = Layer::of(call)) {
    const bool isWhole =
        layer->input() != nullptr && layer->weight() != nullptr && layer->weight()->rank() >= 2;
    return isWhole ? std::optional(StaticFormat::Kind::Layer) : std::nullopt;
  }
  if (onlyMovesElements(call)) return SharesScale;
  if (call.self() == nullptr) return std::nullopt;
  if (isTabulated(call)) return LooksUp;
  if (rectifies(call) || isPoolOfTosa(call) || isResize(call) || isOneOf(name, {"amax", "amin"}) ||
      call.op() == "aten.clamp.default")
    return SharesScale;
  if (name == "abs" || call.op() == "aten.sum.dim_IntList") return Rescales;
  if (call.passed("other").value() == nullptr || call.passed("alpha").number().value_or(1) != 1)
    return std::nullopt;
  if (isOneOf(name, {"add", "sub", "minimum", "maximum"})) return Sums;
  return name == "mul" ? std::optional(Multiplies) : std::nullopt;
}

std::optional<StaticFormat::Call> describeForTosa(const Node& call) {
  constexpr size_t kMostRank = 6;
  const auto isUnfit = [](const Value& tensor) {
    return tensor.rank() > kMostRank ||
           std::ranges::any_of(tensor.sizes(), [](const SymInt& size) { return size.is(0); });
  };
  // `inspect` asks of files that nothing has held against the schemas.
  if (call.results().empty() || call.arguments().empty() || touchesTensor(call, isUnfit))
    return std::nullopt;
  const std::optional<StaticFormat::Kind> kind = kindInTosa(call);
  // Lowering fails on a view without dimensions.
  if (!kind || call.results().front()->rank() == 0) return std::nullopt;
  if (kind == StaticFormat::Kind::SharesScale) {
    const bool makesNumbers = call.passed("value").number().value_or(0) != 0 ||
                              isOneOf(nameOutOfPlace(call), {"hardtanh", "clamp"});
    return {{.kind = *kind, .onlySelects = !makesNumbers}};
  }
  Node* next = kind == StaticFormat::Kind::Layer ? Layer::of(call)->activation()
                                                 : call.results().front()->soleUser();
  return {{.kind = *kind, .activation = next != nullptr && rectifies(*next) ? next : nullptr}};
}

Obstacle whyTosaDeclines(const Layer& layer) {
  const auto unsupported = [](std::string why) {
    return Obstacle{Reason::Unsupported, std::move(why)};
  };
  if (layer.kind() != Layer::Kind::Convolution) return {};
  const Node& call = layer.call();
  const size_t rank = layer.weight()->rank();
  if (layer.input()->rank() != rank) return unsupported("its input has no batch dimension");
  if (rank > 4) return unsupported("an Ethos-U has no 3-D convolution");
  if (!isTransposedConvolution(call)) return {};
  if (rank != 4 || layer.groups() != 1 || pairOf(call, "dilation", 1) != Dims{1, 1})
    return unsupported("TOSA's transposed convolution is 2-D, without groups or dilation");
  const Dims padding = pairOf(call, "padding", 0);
  const auto& sizes = layer.weight()->sizes();
  if (padding[0] >= sizes[2].value || padding[1] >= sizes[3].value)
    return unsupported("its padding is as large as its kernel");
  return {};
}

}  // namespace

const StaticFormat& StaticFormat::ofTosa() {
  static constexpr auto kRules = std::to_array<std::string_view>(
      {"target/static_int8.rules", "target/attention.rules", "target/tosa_int8.rules",
       "target/tosa_norms.rules", "target/tosa_pools.rules", "target/maxima.rules"});
  // The limits on scales are those of TOSA's RESCALE. The rates are rough: an Ethos-U55 does about
  // 128 FLOPs and moves 8 bytes in a cycle, and a plain kernel on a Cortex-M needs 8 for one FLOP.
  static constexpr StaticFormat kFormat{.rules = kRules,
                                        .describe = describeForTosa,
                                        .whyNotTaken = whyTosaDeclines,
                                        .limitOn = limitOfEthosU,
                                        .markKey = "_arm_annotation_info",
                                        .takesFloats = false,
                                        .hasInt16 = true,
                                        .hasIntegerBias = true,
                                        .roundsBeforeActivation = true,
                                        .mostGain = 0x1p12,
                                        .mostAttenuation = 0x1p30,
                                        .rates = {.speedup = 1024, .flopsPerByte = 1.0 / 64}};
  return kFormat;
}

}  // namespace pt2opt
