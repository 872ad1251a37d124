#pragma once

#include <string>
#include <vector>

#include "match/rule.h"

namespace pt2opt::match {

enum class Side : uint8_t { Pattern, Replacement };

/// The operators that `name` can mean in a line with such arguments and results. A name without an
/// overload means `default`, or where there is none, every overload. Those that take the most
/// tensors come first, since a tensor also passes for a number.
///
/// `operators` are all that the back end knows. Throws an input error if none fits.
std::vector<Line::Overload> overloadsFor(const std::string& name, const Line& line, Side side,
                                         Backend& backend,
                                         FunctionRef<const std::vector<std::string>&()> operators);

}  // namespace pt2opt::match
