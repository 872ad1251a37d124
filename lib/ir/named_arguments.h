#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

/// Reads what a call passes for a parameter. These need no schema, and so know nothing of defaults;
/// literalArgument() in analysis/effects.h does.
namespace pt2opt {

/// Null if the call leaves the parameter out, or passes anything but a literal of this kind.
template <class Kind>
const Kind* passedLiteral(const Node& call, std::string_view parameter) {
  const Argument* given = call.argument(parameter);
  return given != nullptr ? given->literal<Kind>() : nullptr;
}

/// Null if the call leaves the parameter out, or passes anything but a single value.
inline Value* passedValue(const Node& call, std::string_view parameter) {
  const Argument* given = call.argument(parameter);
  return given != nullptr ? given->value() : nullptr;
}

/// Nothing if the call leaves the parameter out, or passes anything but a literal number or bool.
inline std::optional<double> passedNumber(const Node& call, std::string_view parameter) {
  const Argument* given = call.argument(parameter);
  const Literal* literal = given != nullptr ? given->as<Literal>() : nullptr;
  return literal != nullptr ? toReal(*literal) : std::nullopt;
}

template <class Kind>
bool passesLiteral(const Node& call, std::string_view parameter, Kind wanted) {
  const Kind* literal = passedLiteral<Kind>(call, parameter);
  return literal != nullptr && *literal == wanted;
}

inline bool isAbsentOrNone(const Node& call, std::string_view parameter) {
  const Argument* given = call.argument(parameter);
  return given == nullptr || given->literal<None>() != nullptr;
}

}  // namespace pt2opt
