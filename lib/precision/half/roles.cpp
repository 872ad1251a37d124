#include "precision/half/roles.h"

#include <algorithm>

#include "ir/ops/higher_order.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

Role roleByTraits(const Node& call) {
  if (has(call, Trait::SumsProducts)) return Role::Product;
  if (has(call, Trait::LooksUpRows)) return Role::Lookup;
  if (has(call, Trait::Promotes, Trait::Normalizes, Trait::MovesElements)) return Role::Promoting;
  if (has(call, Trait::NeedsFloat32)) return Role::Delicate;
  if (has(call, Trait::Periodic)) return Role::Periodic;
  return has(call, Trait::ReadsOnlyType) ? Role::Neutral : Role::Other;
}

}  // namespace

Role roleOf(const Node& call, const Effects& effects) {
  if (HigherOrderCall::of(call)) return Role::Neutral;
  // Random numbers are drawn differently for each dtype.
  if (effects.isUnknown || effects.isRandom || effects.writes.size() > 1 || call.quantization())
    return Role::Other;
  if (effects.isPure() && !effects.aliases.empty()) {
    const bool isView = effects.isView() || has(call, Trait::View, Trait::Converts, Trait::Dropout);
    // `broadcast_tensors` gives views of several tensors, which need not share a precision.
    const bool isOfOne = std::ranges::all_of(effects.aliases, [&](const Effects::Alias& alias) {
      return alias.operand == effects.aliases.front().operand;
    });
    return isView && isOfOne ? Role::View : Role::Other;
  }
  const std::string_view name = nameOutOfPlace(call);
  const Value* other = call.passed("other").value();
  const bool dividesByTensor = other != nullptr && other->tensorType() != nullptr;
  if (name == "div" && (dividesByTensor || call.argument("rounding_mode") != nullptr))
    return Role::Delicate;
  if (name == "mul" && other == call.self()) return Role::Delicate;
  return roleByTraits(call);
}

bool staysWideInNarrowCall(const Node& call, std::string_view name) {
  return has(call, Trait::BatchNorm) && name != "input";
}

bool takesUnboundedNumbers(const Node& call) {
  return std::ranges::any_of(call.arguments(), [](const NamedArgument& named) {
    if (isOneOf(named.name, {"index", "indices", "size", "shape", "start", "end", "repeats", "pad",
                             "shifts", "diagonal", "output_size", "N", "HxW"}))
      return false;
    return std::ranges::any_of(valuesIn(named.argument), [](const Value* value) {
      const TensorType* type = value->tensorType();
      return type == nullptr || numberKind(type->dtype) == NumberKind::Integer;
    });
  });
}

void forEachFloat(const Node& call, FunctionRef<void(std::string_view, const Value&)> visit) {
  for (const NamedArgument& named : call.arguments()) {
    for (const Value* value : valuesIn(named.argument)) {
      if (isFloat32(*value)) visit(named.name, *value);
    }
  }
}

}  // namespace pt2opt::precision
