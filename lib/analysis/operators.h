#pragma once

#include "ir/graph.h"

/// Kinds of call that more than one pass asks about, where the operator alone does not tell.
namespace pt2opt {

/// Equal for two calls of a known operator with the same literals and equally numbered operands.
std::string callKey(const Node& node, FunctionRef<uint32_t(const Value&)> numberOf);

/// Whether it makes a tensor from numbers, or from the shape of its first argument, alone.
/// Random ones count too: effects tell them apart.
bool isConstructor(const Node& node);

/// Whether it is a constructor that leaves its elements, if it has any, as it finds them.
bool isUninitialized(const Node& node);

/// Whether one of its results is not strided.
bool givesSparse(const Node& node);

/// Whether it looks at no more of its argument than the dtype and the sizes.
bool readsOnlySizes(const Node& node);

bool isQuantize(const Node& node);
bool isDequantize(const Node& node);
/// For a cast of a weight that is stored narrow on purpose, so that no pass folds the cast.
void markAsDequantize(Node& cast);
/// Whether it casts one-byte numbers to wider floats, as torchao's weight-only flows dequantize.
bool widensBytes(const Node& node);

}  // namespace pt2opt
