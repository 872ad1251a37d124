#pragma once

#include <cstdint>
#include <optional>

#include "analysis/analysis.h"

/// What calls that only move or relabel elements do with them.
namespace pt2opt {

/// atenName(), but for the copying form of a view that of the view.
std::string_view viewName(const Node& node);

/// The order in which a permuting view, or its copying form, takes its argument's dimensions.
std::optional<Dims> permutationOf(const Node& node);

/// Whether it is a view, or the copying form of one, that has the same elements in the same order.
bool isReshaping(const Node& node, const Analysis& analysis);

/// Whether it is a slice, an expansion or a permutation that leaves its argument as it is, provided
/// that the recorded sizes of its result are the real ones.
bool takesAllOf(const Node& node, const Analysis& analysis);

/// Whether two tensors that are recorded alike really have the same sizes and strides, provided
/// that they are views of the same elements.
bool areSureToMatch(const Value& a, const Value& b, const Analysis& analysis);

/// The same for a copy and its source.
bool isSureCopy(const Value& copy, const Value& source, const Analysis& analysis);

/// Whether the tensor's record is static, and real down to the strides of its unit sizes.
bool hasExactRecord(const Value& value, const Analysis& analysis);

enum class Idleness : uint8_t { Busy, Alias, Copy };

/// What the call's result is of `subject`, given that both are recorded alike.
Idleness idlenessOf(const Node& node, const Value& subject, const Analysis& analysis);

}  // namespace pt2opt
