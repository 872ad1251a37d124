#pragma once

#include <cstdint>
#include <optional>

#include "analysis/analysis.h"

/// What calls that only move or relabel elements do with them.
namespace pt2opt {

/// Whether it is a view, or the copying form of one, that has the same elements in the same order.
bool isReshaping(const Node& node, const Analysis& analysis);

/// Whether it is a slice, an expansion or a permutation that leaves its argument as it is, provided
/// that the recorded sizes of its result are the real ones.
bool takesAllOf(const Node& node, const Analysis& analysis);

/// Given two views of the same elements with equal recorded types: whether their real sizes and
/// strides are sure to be equal too.
bool areSureToMatch(const Value& a, const Value& b, const Analysis& analysis);

/// Like areSureToMatch(), for a copy and its source.
bool isSureCopy(const Value& copy, const Value& source, const Analysis& analysis);

/// Whether the tensor's record is static, and real down to the strides of its unit sizes.
bool hasExactRecord(const Value& value, const Analysis& analysis);

/// A call is a no-op if it gives its operand back unchanged, as an alias or as a copy. No means
/// that it does something, or that this cannot be ruled out.
enum class NoOp : uint8_t { No, Alias, Copy };

/// Whether the call is a no-op on its operand `subject`. The caller has to check that the result
/// and `subject` have equal recorded types.
NoOp noOpKindOf(const Node& node, const Value& subject, const Analysis& analysis);

}  // namespace pt2opt
