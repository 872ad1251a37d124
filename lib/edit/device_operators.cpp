#include "edit/device_operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "infer/arguments.h"
#include "pass/builder.h"
#include "support/text.h"

namespace pt2opt {
namespace {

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
  if (parameter == "transposed") return Argument{Literal(isTransposedConvolution(call))};
  if (parameter == "output_padding") return Argument::of(Dims(call.self()->rank() - 2));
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
  const Builder b(rewriter, *recorded.producer());
  if (!example || example->isContiguous()) return b.rowMajorCopy(value);
  Dims order;
  Dims back(example->sizes.size());
  for (const size_t dim : example->dimensionsByStride()) {
    back[dim] = std::ssize(order);
    order.push_back(static_cast<int64_t>(dim));
  }
  Value& copy = b.rowMajorCopy(b.call("aten.permute", {value}, {{"dims", order}}));
  return b.call("aten.permute", {copy}, {{"dims", back}});
}

/// CUDA's flash attention lets the last query see all keys. Every other kernel lets the first query
/// see one, which is the same only if there are as many queries as keys.
bool isCausalFromTheEnd(const Node& call) {
  if (call.family() != "aten._scaled_dot_product_flash_attention" ||
      !call.passed("is_causal").is(true))
    return false;
  const auto lengthOf = [&](std::string_view name) {
    return call.passed(name).value()->tensorType()->sizes.at(2);
  };
  return lengthOf("query") != lengthOf("key");
}

void generalize(Node& call, const Obstacle& lack, Rewriter& rewriter) {
  const std::string form(call.info().generalForm);
  const auto isUsed = [](const auto& result) { return result->isUsed(); };
  const OperatorSchema* own = rewriter.backend().schema(call.op());
  const std::string obstacle =
      form.empty() || own == nullptr || faultIn(call, *own) || call.results().empty()
          ? "it has no general form"
      : std::ranges::any_of(call.results() | std::views::drop(1), isUsed)
          ? "its general form gives only the first of its results"
      : isCausalFromTheEnd(call)
          ? "its general form aligns a causal mask to the first key, not to the last"
      : rewriter.protection().skips(call) ? "--skip protects it"
                                          : "";
  if (!obstacle.empty()) {
    const std::string source = call.metadata().sourceLine();
    throw inputError(fmt::format("'{}' calls {}, which {}, and {}", call.name(), call.op(),
                                 lack.detail, obstacle),
                     source.empty() ? "" : "at " + source);
  }
  CallSpec general{form};
  for (const auto& parameter : rewriter.backend().schema(general.op)->parameters) {
    std::optional<Argument> argument = argumentFor(parameter.name, call);
    if (argument && parameter.hasDefault) general.keywords.emplace_back(parameter.name, *argument);
    if (argument && !parameter.hasDefault) general.arguments.push_back(*argument);
  }
  Value& result = *call.results().front();
  Value* value = rewriter.create(call, std::move(general)).result();
  if (contains(form, "attention")) value = &inLayoutOf(result, *value, rewriter);
  rewriter.edits().forward(result, *value);

  rewriter.edits().discard(call, "replaced", nullptr, "by " + form);
}

}  // namespace

std::string generalizeOperators(Rewriter& rewriter, const Target& target) {
  std::string first;
  forEachNode(rewriter.program().graph(), [&](Node& call) {
    const Obstacle lack = target.whyNotTaken(call, rewriter.backend().schema(call.op()));
    if (!lack) return;
    generalize(call, lack, rewriter);
    if (first.empty() && !has(call, Trait::OnlyOnCpu)) first = call.op();
  });
  return first;
}

}  // namespace pt2opt
