#include "target/fused_conversions.h"

#include <algorithm>

#include "ir/straight_line.h"
#include "target/static_format.h"

namespace pt2opt {
namespace {

bool comesFrom(const Value* value, Trait conversion) {
  return value != nullptr && value->producer() != nullptr && has(*value->producer(), conversion);
}

bool isOnlyQuantized(const Value& value) {
  const Node* user = value.soleUser();
  return user != nullptr && has(*user, Trait::Quantizes);
}

bool isIntegerLayer(const Node& call) {
  const std::optional<Layer> layer = Layer::of(call);
  return layer && comesFrom(layer->input(), Trait::Dequantizes) &&
         comesFrom(layer->weight(), Trait::Dequantizes);
}

/// Whether the call takes int8 and gives int8.
bool isStaticKernel(const Node& call) {
  bool takesInt8 = true;
  call.forEachOperand([&](const Value& operand) {
    takesInt8 &= operand.tensorType() == nullptr || comesFrom(&operand, Trait::Dequantizes);
  });
  if (!takesInt8 && !isIntegerLayer(call)) return false;
  const std::optional<StaticFormat::Call> description = StaticFormat::of(call).describe(call);
  if (!description || !description->isWorthwhile) return false;
  const Node& last = description->activation != nullptr ? *description->activation : call;
  return !last.results().empty() && isOnlyQuantized(*last.results().front());
}

}  // namespace

bool isFusedIntoIntegerKernel(const Node& call) {
  if (call.self() == nullptr || call.results().empty()) return false;
  const Node* before = call.self()->producer();
  if (has(call, Trait::Activation) && before != nullptr && isStaticKernel(*before) &&
      StaticFormat::of(*before).describe(*before)->activation == &call)
    return true;
  if (!has(call, Trait::Quantizes, Trait::Dequantizes)) return isStaticKernel(call);
  Value* source = comesFrom(call.self(), Trait::Quantizes) ? before->self() : call.self();
  if (source != nullptr && originOf(*source).isStored()) return true;
  return has(call, Trait::Dequantizes) &&
         std::ranges::all_of(call.results().front()->uses(), [](const Use& use) {
           return use.user() != nullptr &&
                  (isIntegerLayer(*use.user()) || isStaticKernel(*use.user()));
         });
}

}  // namespace pt2opt
