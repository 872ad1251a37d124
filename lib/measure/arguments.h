#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace pt2opt {

/// The literal number or bool that the call passes for `parameter`. Nothing if it passes anything
/// else, or leaves the parameter at its default.
inline std::optional<double> numberPassed(const Node& call, std::string_view parameter) {
  const Argument* argument = call.argument(parameter);
  const Literal* literal = argument != nullptr ? argument->as<Literal>() : nullptr;
  return literal != nullptr ? toReal(*literal) : std::nullopt;
}

}  // namespace pt2opt
