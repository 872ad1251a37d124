// ExecuTorch's partitioner holds the U65 to the limits of the U55. The U85 has few of them.

#include "target/ethos_u.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "support/text.h"

namespace pt2opt {
namespace {

constexpr int64_t kMostStride = 3;
constexpr int64_t kMostSize = 65536;

bool hasLargeSize(const Value& image) {
  return std::ranges::any_of(image.sizes() | std::views::drop(1),
                             [](const SymInt& size) { return size.value > kMostSize; });
}

std::string_view whyU55LacksConvolution(const Layer& layer) {
  const Node& call = layer.call();
  const auto& kernel = layer.weight()->sizes();
  const Dims stride = pairOf(call, "stride", 1);
  if (kernel.size() < 3) return {};
  if ((kernel[1].is(1) || isTransposedConvolution(call)) && hasLargeSize(*layer.input()))
    return "its input has a size of over 65,536";
  const int64_t width = kernel.size() == 4 ? kernel[3].value : 1;
  const int64_t capped = isTransposedConvolution(call) ? kernel[2].value : width;
  if (capped > 64 || kernel[2].value * width > 4096) return "its kernel is too large";
  if (isTransposedConvolution(call))
    return stride == Dims{1, 1} || stride == Dims{2, 2} ? "" : "its stride is neither 1 nor 2";
  const bool isPlain =
      pairOf(call, "padding", 0) == Dims{0, 0} && pairOf(call, "dilation", 1) == Dims{1, 1};
  return std::ranges::max(stride) <= kMostStride || isPlain
             ? ""
             : "it has padding or dilation with a stride of over 3";
}

std::string_view whyU55LacksPool(const Node& call) {
  const Dims kernel = pairOf(call, "kernel_size", 1);
  const bool hasStride = !call.passed("stride").integers().value_or(Dims()).empty();
  const Dims stride = hasStride ? pairOf(call, "stride", 1) : kernel;
  const bool isMax = atenName(call) == "max_pool2d";
  const bool isPadded = pairOf(call, "padding", 0) != Dims{0, 0};
  if (kernel[1] > 256 || kernel[0] * kernel[1] > 65536) return "its kernel is too large";
  if (hasLargeSize(*call.self())) return "its input has a size of over 65,536";
  const bool isTakenApart =
      isMax && stride == kernel && !isPadded && !call.passed("ceil_mode").is(true);
  if (std::ranges::max(stride) > kMostStride && !isTakenApart) return "its stride is over 3";
  if (isMax) return {};
  if (!call.self()->sizes().front().is(1)) return "its batch is not 1";
  return isPadded && call.passed("count_include_pad").is(false) && std::ranges::max(kernel) > 8
             ? "it has padding with a kernel of over 8"
             : "";
}

std::string_view whyU55LacksResize(const Node& call) {
  if (atenName(call) == "upsample_bilinear2d") return "it is bilinear";
  const auto& from = call.self()->sizes();
  const auto& to = call.results().front()->sizes();
  if (from.size() != 4 || to.size() != 4 || !from[0].is(1)) return "its batch is not 1";
  const auto enlargesBy = [&](int64_t factor) {
    return to[2].is(factor * from[2].value) && to[3].is(factor * from[3].value);
  };
  return enlargesBy(2) || enlargesBy(4) || enlargesBy(8) ? "" : "its factor is not 2, 4 or 8";
}

std::string_view whyU55LacksSum(const Node& call) {
  const auto& sizes = call.self()->sizes();
  for (const int64_t dim : call.passed("dim").integers().value_or(Dims())) {
    // The elements before the dimension, along it and after it.
    std::array<double, 3> counts = {1, 1, 1};
    const int64_t place = dim < 0 ? dim + std::ssize(sizes) : dim;
    for (int64_t i = 0; i < std::ssize(sizes); ++i)
      counts[i < place ? 0 : i == place ? 1 : 2] *= static_cast<double>(sizes[i].value);
    if (std::ranges::max(counts) > kMostSize) return "its operand is too large";
  }
  return {};
}

std::string_view whyU55Lacks(const Node& call, DType dtype) {
  const std::string_view name = atenName(call);
  if (isOneOf(name, {"mm", "bmm"})) return dtype == DType::Int16 ? "it is in int16" : "";
  if (const std::optional<Layer> layer = Layer::of(call))
    return isConvolution(call) ? whyU55LacksConvolution(*layer) : "";
  if (isOneOf(name, {"max_pool2d", "avg_pool2d"})) return whyU55LacksPool(call);
  if (name.starts_with("upsample_")) return whyU55LacksResize(call);
  if (name == "sum") return whyU55LacksSum(call);
  if (name != "flip") return {};
  const Dims dims = call.passed("dims").integers().value_or(Dims());
  const bool isTaken = call.self()->rank() == 4 && dims.size() == 1 &&
                       ((dims[0] + 4) % 4 == 1 || (dims[0] + 4) % 4 == 2);
  return isTaken ? "" : "it flips more than the channels or the rows of an image";
}

}  // namespace

std::optional<StaticFormat::Limit> limitOfEthosU(const Node& call, DType dtype) {
  static constexpr auto kOlder = std::to_array<std::string_view>({"Ethos-U55", "Ethos-U65"});
  if (atenName(call) == "linear" && call.self()->rank() > 0 &&
      call.self()->sizes().back().value > kMostSize)
    return {{{}, "it has over 65,536 input features", true}};
  if (const std::string_view reason = whyU55Lacks(call, dtype); !reason.empty())
    return {{kOlder, std::string(reason)}};
  // The partitioner lets these through, and Vela then refuses them.
  if (const std::optional<Layer> layer = isConvolution(call) ? Layer::of(call) : std::nullopt;
      layer && layer->groups() > 1 && layer->weight()->sizes()[1].is(1) &&
      std::ranges::max(pairOf(call, "stride", 1)) > kMostStride)
    return {{kOlder, "it is depthwise, with a stride of over 3", true}};
  if (isTransposedConvolution(call) && dtype == DType::Int16)
    return {{kOlder, "it is in int16", true}};
  return std::nullopt;
}

Dims pairOf(const Node& call, std::string_view name, int64_t fallback) {
  const Dims given = call.passed(name).integers().value_or(Dims());
  return given.empty() ? Dims{fallback, fallback} : Dims{given.front(), given.back()};
}

}  // namespace pt2opt
