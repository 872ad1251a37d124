#pragma once

#include "ir/graph.h"

/// Kinds of call that more than one pass asks about, where the operator alone does not tell.
namespace pt2opt {

/// A string that is equal for two calls of a known operator if they have the same literals, and
/// `numberOf` gives their operands the same numbers.
std::string callKey(const Node& node, FunctionRef<uint32_t(const Value&)> numberOf);

/// Whether the call makes a tensor from nothing but numbers, or the type of its first argument.
/// Random constructors count too; Effects::isRandom tells them apart.
bool isConstructor(const Node& node);

/// Whether the call is a constructor such as `empty`, with a result that has elements.
bool isUninitialized(const Node& node);

/// Whether one of its results is not strided.
bool givesSparse(const Node& node);

/// Whether it looks at no more of its argument than the dtype and the sizes.
bool readsOnlySizes(const Node& node);

bool isQuantize(const Node& node);
bool isDequantize(const Node& node);
/// Makes isDequantize() true of a cast. It is for a weight that is stored narrow on purpose, so
/// that no pass folds the cast.
void markAsDequantize(Metadata& cast);
/// Whether it casts one-byte numbers to wider floats, as torchao's weight-only flows dequantize.
bool widensBytes(const Node& node);

}  // namespace pt2opt
