#pragma once

#include <string_view>
#include <vector>

#include "ir/sym_term.h"
#include "ir/type.h"

/// Builds sizes and strides out of others, spelt as their operands are and with example values.
namespace pt2opt {

/// The term of a number or of its expression.
SymTerm termOf(const SymInt& number);

SymInt sumOf(const std::vector<SymInt>& summands);
SymInt productOf(const std::vector<SymInt>& factors);
/// A call of a sympy function, such as "FloorDiv" or "Min".
SymInt callOf(std::string_view function, const std::vector<SymInt>& operands);

/// Nothing if it needs a missing symbol or an unknown function.
std::optional<int64_t> evaluate(const SymInt& number, const SymbolValues& values);

/// The strides of a tensor without gaps whose dimensions lie in this order, the outermost first.
std::vector<SymInt> denseStrides(const std::vector<SymInt>& sizes,
                                 const std::vector<size_t>& order);
std::vector<SymInt> rowMajorStrides(const std::vector<SymInt>& sizes);

/// For a bool, an int or a float.
ScalarType::Kind scalarKindOf(const Literal& number);

/// A symbol with what PyTorch assumes of one that has such a name.
SymTerm symbolNamed(std::string name);

}  // namespace pt2opt
