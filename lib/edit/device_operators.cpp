#include "edit/device_operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "infer/arguments.h"
#include "ir/named_arguments.h"
#include "ir/traits.h"

namespace pt2opt {
namespace {

constexpr std::string_view kAttention = "aten.scaled_dot_product_attention.default";
constexpr std::string_view kBatchNorm = "aten.batch_norm.default";
constexpr std::string_view kConvolution = "aten.convolution.default";

/// Device-specific operators, each with its general form. That takes the same arguments, and gives
/// the first of their results.
constexpr auto kGeneralForms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"aten._scaled_dot_product_flash_attention.default", kAttention},
    {"aten._scaled_dot_product_flash_attention_for_cpu.default", kAttention},
    {"aten._scaled_dot_product_efficient_attention.default", kAttention},
    {"aten._scaled_dot_product_cudnn_attention.default", kAttention},
    {"aten._scaled_dot_product_attention_math_for_mps.default", kAttention},
    {"aten.cudnn_batch_norm.default", kBatchNorm},
    {"aten.miopen_batch_norm.default", kBatchNorm},
    {"aten.cudnn_convolution.default", kConvolution},
    {"aten.cudnn_convolution_transpose.default", kConvolution},
    {"aten.miopen_convolution.default", kConvolution},
    {"aten.miopen_convolution_transpose.default", kConvolution},
    {"aten.mkldnn_convolution.default", kConvolution},
    {"aten._mps_convolution.default", kConvolution},
    {"aten._mps_convolution_transpose.default", kConvolution},
});

/// Parameters of the general operators, each with its name in the device-specific ones.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"input", "self"},
    {"attn_mask", "attn_bias"},
    {"momentum", "exponential_average_factor"},
    {"eps", "epsilon"},
});

/// What to pass for a parameter of the general operator; nothing where its default is right.
std::optional<Argument> argumentFor(const std::string& parameter, const Node& call) {
  const auto* other =
      std::ranges::find(kOtherNames, parameter, [](auto& pair) { return pair.first; });
  if (const Argument* given = call.argument(parameter)) return *given;
  if (other != kOtherNames.end() && call.argument(other->second) != nullptr)
    return *call.argument(other->second);
  // The rest is implied by the device-specific operator, which has no parameter for it.
  if (parameter == "bias") return Argument();
  if (parameter == "transposed") return Argument{Literal(call.family().ends_with("_transpose"))};
  if (parameter == "output_padding")
    return Argument::of(Dims(call.self()->tensorType()->sizes.size() - 2));
  if (parameter == "cudnn_enabled") return Argument{Literal(true)};
  const auto headsOf = [&](std::string_view name) {
    return call.argument(name)->value()->tensorType()->sizes.at(1);
  };
  if (parameter == "enable_gqa" && headsOf("query") != headsOf("key"))
    return Argument{Literal(true)};
  return std::nullopt;
}

/// Returns a copy of `value` whose dimensions lie in memory as those of `recorded` do. Each
/// attention kernel lays its result out in its own way, and a later `view` may count on that.
Value& inLayoutOf(const Value& recorded, Value& value, Rewriter& rewriter) {
  const std::optional<Geometry> example = recorded.tensorType()->exampleGeometry();
  const auto apply = [&](std::string op, Value& operand, const std::string& name,
                         Argument setting) {
    return rewriter
        .create(*recorded.producer(),
                {std::move(op), {Argument::of(operand)}, {{name, std::move(setting)}}})
        .result();
  };
  const auto rowMajor = [&](Value& operand) {
    return apply("aten.clone", operand, "memory_format", {Literal(MemoryFormat::Contiguous)});
  };
  if (!example || example->isContiguous()) return *rowMajor(value);
  Dims order;
  Dims back(example->sizes.size());
  for (const size_t dim : example->dimensionsByStride()) {
    back[dim] = std::ssize(order);
    order.push_back(static_cast<int64_t>(dim));
  }
  Value* copy = rowMajor(*apply("aten.permute", value, "dims", Argument::of(order)));
  return *apply("aten.permute", *copy, "dims", Argument::of(back));
}

/// CUDA's flash attention lets the last query see all keys. Every other kernel lets the first query
/// see one, which is the same only if there are as many queries as keys.
bool isCausalFromTheEnd(const Node& call) {
  if (call.family() != "aten._scaled_dot_product_flash_attention" ||
      !passesLiteral(call, "is_causal", true))
    return false;
  const auto lengthOf = [&](std::string_view name) {
    return passedValue(call, name)->tensorType()->sizes.at(2);
  };
  return lengthOf("query") != lengthOf("key");
}

void generalize(Node& call, const Device& device, Rewriter& rewriter) {
  const auto* form =
      std::ranges::find(kGeneralForms, call.op(), [](auto& pair) { return pair.first; });
  const auto isUsed = [](const auto& result) { return result->isUsed(); };
  const OperatorSchema* own = rewriter.backend().schema(call.op());
  const std::string obstacle =
      form == kGeneralForms.end() || own == nullptr || faultIn(call, *own) || call.results().empty()
          ? "it has no general form"
      : std::ranges::any_of(call.results() | std::views::drop(1), isUsed)
          ? "its general form gives only the first of its results"
      : isCausalFromTheEnd(call)
          ? "its general form aligns a causal mask to the first key, not to the last"
      : rewriter.protection().skips(call) ? "--skip protects it"
                                          : "";
  if (!obstacle.empty()) {
    const std::string source = call.metadata.sourceLine();
    throw inputError(fmt::format("'{}' calls {}, which does not exist on {}, and {}", call.name(),
                                 call.op(), device.type, obstacle),
                     source.empty() ? "" : "at " + source);
  }
  Rewriter::Call general{std::string(form->second)};
  for (const auto& parameter : rewriter.backend().schema(general.op)->parameters) {
    std::optional<Argument> argument = argumentFor(parameter.name, call);
    if (argument && parameter.hasDefault) general.keywords.emplace_back(parameter.name, *argument);
    if (argument && !parameter.hasDefault) general.arguments.push_back(*argument);
  }
  Value& result = *call.results().front();
  Value* value = rewriter.create(call, std::move(general)).result();
  if (form->second == kAttention) value = &inLayoutOf(result, *value, rewriter);
  rewriter.forward(result, *value);
  value->renewPin();
  rewriter.discard(call, "replaced", nullptr, "by " + std::string(form->second));
}

}  // namespace

bool existsOn(const Node& call, const Device& device) {
  // The file holds the kernel as it was compiled.
  if (call.op().starts_with("higher_order.triton_kernel")) return device.type == "cuda";
  return (!has(call, Trait::OnlyOnCpu) || device.type == "cpu") &&
         (!has(call, Trait::OnlyOnCuda) || device.type == "cuda") &&
         (!has(call, Trait::OnlyOnMps) || device.type == "mps");
}

std::string generalizeOperators(Rewriter& rewriter, const Device& device) {
  std::string first;
  forEachNode(rewriter.program().graph(), [&](Node& call) {
    const OperatorSchema* schema = rewriter.backend().schema(call.op());
    const bool lacksCpuKernel = schema != nullptr && !schema->hasCpuKernel;
    if (existsOn(call, device) && !(lacksCpuKernel && device.type == "cpu")) return;
    generalize(call, device, rewriter);
    if (first.empty() && !has(call, Trait::OnlyOnCpu)) first = call.op();
  });
  return first;
}

}  // namespace pt2opt
