#pragma once

#include <optional>
#include <span>
#include <string>

#include "ir/graph.h"

namespace pt2opt {

/// A call of a higher-order operator that takes another operator, where most take a subgraph.
struct WrappedCall {
  enum class Kind : uint8_t {
    /// Orders a call that has effects, by taking a token and giving a new one as its first result.
    WithEffects,
    /// Computes in a wider dtype.
    OutDType,
    /// Both run a mutating operator on copies of the arguments that it writes to, and return those
    /// copies after the operator's own results.
    AutoFunctionalized,
    AutoFunctionalizedV2,
  };

  /// Nothing for any other call, and for one whose arguments do not fit its operator.
  static std::optional<WrappedCall> of(const Node& node);

  Kind kind = Kind::WithEffects;
  /// The wrapped operator, spelt as Node::op() spells one.
  std::string op;
  /// The arguments for the wrapped operator, which follow the wrapper's own.
  std::span<const NamedArgument> arguments;
};

/// The operator that a call comes down to: the wrapped one, or else its own.
std::string operatorCalledBy(const Node& node);

/// The token that a `with_effects` takes; null for any other call.
Value* tokenOf(const Node& node);

}  // namespace pt2opt
