#include "target/target.h"

#include <fmt/format.h>

#include <algorithm>

#include "eval/backend.h"
#include "ir/symbolic/symbols.h"
#include "support/text.h"
#include "target/int_mm.h"

namespace pt2opt {
namespace {

bool hasAvx512Vnni() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vnni") != 0;
#else
  return false;
#endif
}

const std::vector<Target>& allTargets() {
  static const std::vector<std::string_view> kRulesOfExecuTorch = {
      "target/missing_kernels.rules", "target/maxima.rules", "target/sorting.rules",
      "examples/complex_rotary.rules", "target/complex.rules"};
  static const std::vector<Target> kTargets = {
      // The x86 kernel of `_weight_int8pack_mm` reads 16 weights at once, even past the end of a
      // row.
      {.name = "aten",
       .integers = {.scales = DType::BFloat16, .takesHalf = true, .featureStep = 16}},
      {.name = "x86",
       .integers = {.kernel = IntegerFormat::Kernel::IntMm, .takesHalf = true},
       .instructions = "AVX-512 VNNI",
       .machineHasInstructions = hasAvx512Vnni},
      {.name = "portable",
       .isPyTorch = false,
       .facts = "portable",
       .rules = kRulesOfExecuTorch,
       .harmfulFusions = {"scaled_dot_product_attention"},
       .whyNotChannelsLast = {Reason::Lowering, "ExecuTorch's kernels fail on a mix of layouts"},
       .integers = {.kernel = IntegerFormat::Kernel::None}},
      {.name = "xnnpack",
       .isPyTorch = false,
       .facts = "xnnpack",
       .delegate = {.name = "XNNPACK", .claimsLinearLayers = true, .convertsStoredTensors = true},
       .rules = kRulesOfExecuTorch,
       .harmfulFusions = {"scaled_dot_product_attention"},
       .whyNotChannelsLast = {Reason::Lowering, "XNNPACK lays convolutions out by itself"},
       .integers = {.kernel = IntegerFormat::Kernel::PerToken},
       .staticFormat = &StaticFormat::ofXnnpack()},
      {.name = "tosa",
       .isPyTorch = false,
       .facts = "portable",
       .delegate = {"the NPU"},
       .rules = kRulesOfExecuTorch,
       .harmfulFusions = {"scaled_dot_product_attention"},
       .whyNotChannelsLast = {Reason::Lowering, "the NPU lays convolutions out by itself"},
       .integers = {.kernel = IntegerFormat::Kernel::None},
       .staticFormat = &StaticFormat::ofTosa()},
  };
  return kTargets;
}

}  // namespace

const Target* Target::named(std::string_view name) {
  const auto found = std::ranges::find(allTargets(), name, &Target::name);
  return found != allTargets().end() ? &*found : nullptr;
}

std::string Target::choices() {
  std::vector<std::string> names;
  for (const Target& target : allTargets()) names.emplace_back(target.name);
  return join(names, "|");
}

Target Target::onDevice(const Device& device) {
  Target target = *named("aten");
  target.device = device.type;
  return target;
}

Obstacle Target::whyNotTaken(const Node& call, const OperatorSchema* schema) const {
  if (device != "cpu" && atenName(call) == "_int_mm" && !fitsIntMmOfCuda(call))
    return {Reason::Unsupported, "takes such operands only on the CPU"};
  // The file holds a Triton kernel as it was compiled.
  const bool needsCuda =
      has(call, Trait::OnlyOnCuda) || call.op().starts_with("higher_order.triton_kernel");
  const bool exists = (!needsCuda || device == "cuda") &&
                      (!has(call, Trait::OnlyOnCpu) || device == "cpu") &&
                      (!has(call, Trait::OnlyOnMps) || device == "mps") &&
                      (schema == nullptr || schema->hasCpuKernel || device != "cpu");
  return exists ? Obstacle() : Obstacle{Reason::Unsupported, "does not exist on " + device};
}

Obstacle Target::whyNotQuantized(const Layer& layer, const Tensor& matrix, int64_t group) const {
  const bool isHalf = matrix.dtype == DType::Float16 || matrix.dtype == DType::BFloat16;
  if (matrix.dtype != DType::Float32 && !(isHalf && integers.takesHalf))
    return {Reason::Unsupported, "its weight is " + nameOf(matrix.dtype) +
                                     (isHalf ? "; export the model in float32" : "")};
  if (matrix.geometry.numel() == 0) return {Reason::Unsupported, "its weight is empty"};
  if (layer.kind() == Layer::Kind::Embedding) return {};
  if (integers.kernel == IntegerFormat::Kernel::None) return {Reason::Unsupported};
  if (integers.kernel == IntegerFormat::Kernel::IntMm) return whyNotIntMm(layer, matrix);

  const int64_t features = matrix.geometry.sizes[1];
  if (integers.kernel == IntegerFormat::Kernel::PerToken) {
    if (hasSizeFromData(*layer.input()))
      return {Reason::Unsupported, "its input may turn out empty, which torchao does not take"};
    if (features == 1)
      return {Reason::Unsupported, "it has one input feature, which torchao does not take"};
  }
  const int64_t step = std::max(group, integers.featureStep);
  if (features % step == 0) return {};
  return {Reason::Unsupported,
          fmt::format("its {} input features are no multiple of {}", features, step)};
}

}  // namespace pt2opt
