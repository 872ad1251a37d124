#pragma once

#include <cstdint>
#include <optional>

#include "analysis/analysis.h"

/// What calls that only move or relabel elements do with them.
namespace pt2opt {

/// Whether it is the copying twin of a view, such as `view_copy`.
bool isViewCopy(const Node& node);

/// The order in which a permuting view, or its twin, takes its argument's dimensions.
std::optional<Dims> permutationOf(const Node& node);

/// Whether it is a view, or the twin of one, that has the same elements in the same order.
bool isReshaping(const Node& node, const Analysis& analysis);

enum class Idleness : uint8_t { Busy, Alias, Copy };

/// What the call's result is of `subject`, given that both have the same dtype, sizes and strides.
Idleness idlenessOf(const Node& node, const Value& subject, const Analysis& analysis);

/// Whether an `_assert_tensor_metadata` is sure to hold.
bool passesTypeCheck(const Node& check);

}  // namespace pt2opt
