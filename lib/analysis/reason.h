#pragma once

#include <cstdint>
#include <string_view>

namespace pt2opt {

/// Why something was left as it is.
enum class Reason : uint8_t {
  None,
  Written,
  Returned,
  Gradient,
  NotFrozen,
  Skipped,
  Preserved,
  Opaque,
  NoValues,
  Random,
  Effect,
  UnknownOperator,
  Autocast,
  GradEnabled,
  Growth,
  Broadcast,
  Dequantize,
  Uninitialized,
  Constructor,
  SharedArgument,
  Linear,
  ControlFlow,
  Symbol,
  Layout,
  TooLarge,
  Failed,
  Mismatch,
  NotConstant,
  Lazy,
  Machine,
  Sparse,
  DefaultDType,
  Condition,
  OutOfRange,
  Slower,
  Asked,
  Unsupported,
  Large,
  Delicate,
  Untraced,
  Accuracy,
  Lowering,
};

inline constexpr auto kLastReason = Reason::Lowering;

struct ReasonText {
  /// Stable: scripts match on it.
  std::string_view code;
  std::string_view meaning;
  /// The flag or option that would change the decision; empty if none would.
  std::string_view remedy;
};

const ReasonText& describe(Reason reason);

}  // namespace pt2opt
