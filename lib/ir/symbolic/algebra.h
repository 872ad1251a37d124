#pragma once

#include <string_view>
#include <vector>

#include "ir/symbolic/term.h"
#include "ir/type.h"

/// Arithmetic on symbolic sizes. A result is written in the same spelling as its operands, and its
/// hint is computed from theirs.
namespace pt2opt {

/// The tree of a symbolic size, or an Integer term for a fixed one.
SymTerm termOf(const SymInt& number);

SymInt sumOf(const std::vector<SymInt>& summands);
SymInt productOf(const std::vector<SymInt>& factors);
/// A call of a sympy function, such as "FloorDiv" or "Min".
SymInt callOf(std::string_view function, const std::vector<SymInt>& operands);

/// The value of `number`; nothing if it needs a missing symbol or an unknown function.
std::optional<int64_t> evaluate(const SymInt& number, const SymbolValues& values);

/// The strides of a tensor without gaps whose dimensions lie in this order, the outermost first.
std::vector<SymInt> denseStrides(const std::vector<SymInt>& sizes,
                                 const std::vector<size_t>& order);
std::vector<SymInt> rowMajorStrides(const std::vector<SymInt>& sizes);

/// The kind of a literal that is a bool, an int or a float.
ScalarType::Kind scalarKindOf(const Literal& number);

/// A symbol with the assumptions that export gives one of this name: `s0` is a positive integer,
/// `u0` any integer, and `zf0` a real.
SymTerm symbolNamed(std::string name);

}  // namespace pt2opt
