#pragma once

#include <optional>
#include <string_view>

#include "match/bound.h"

namespace pt2opt::match {

/// Arithmetic, a comparison, `in`, `not`, an index "[]" or a slice "[:]", as in Python. Besides, a
/// list may index a list, which picks several items. Nothing if there is no sure answer.
std::optional<Bound> applyOperator(std::string_view sign, const Bound::List& operands,
                                   const Analysis& analysis);

/// The bool that `bound` holds; nothing if it holds anything else.
std::optional<bool> truthOf(const std::optional<Bound>& bound);
std::optional<Bound> boundOf(std::optional<bool> truth);

}  // namespace pt2opt::match
