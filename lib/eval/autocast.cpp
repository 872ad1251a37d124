// What the settings of an autocast region mean for the calls inside it.

#include "eval/interpreter.h"
#include "ir/ops/higher_order.h"

namespace pt2opt {

CallOptions optionsInside(const Node& region, CallOptions outside) {
  if (region.op() != "higher_order.wrap_with_autocast") return outside;
  // (device type, dtype, enabled, cache enabled, ...)
  const auto setting = [&](size_t index) -> const Argument& {
    return region.arguments().at(index).argument;
  };
  const auto* device = setting(0).literal<std::string>();
  const auto* dtype = setting(1).literal<DType>();
  const auto* enabled = setting(2).literal<bool>();
  if (device == nullptr || *device != "cpu" || enabled == nullptr) return outside;
  const DType chosen = dtype != nullptr ? *dtype : outside.autocast.value_or(DType::BFloat16);
  // For any other dtype, PyTorch warns and turns autocast off.
  const bool casts = *enabled && (chosen == DType::BFloat16 || chosen == DType::Float16);
  outside.autocast = casts ? std::optional(chosen) : std::nullopt;
  return outside;
}

CallOptions optionsAround(const Node& call) {
  const Node* region = call.graph().owner();
  if (region == nullptr) return {};
  const CallOptions outside = optionsAround(*region);
  return HigherOrderCall::of(*region) ? optionsInside(*region, outside) : outside;
}

bool castsForAnotherDevice(const Node& region) {
  if (region.op() != "higher_order.wrap_with_autocast") return false;
  const auto* device = region.arguments().at(0).argument.literal<std::string>();
  const auto* enabled = region.arguments().at(2).argument.literal<bool>();
  return (device == nullptr || *device != "cpu") && (enabled == nullptr || *enabled);
}

}  // namespace pt2opt
