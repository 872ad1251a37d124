#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/literal.h"

namespace pt2opt {

using SymbolValues = std::map<std::string, Literal, std::less<>>;

struct ParsedExpr;

/// A symbolic number, with the sympy text that it was saved as: PyTorch's
/// `Mul(Integer(2), Symbol('s0'))`, or ExecuTorch's `2*s0`.
struct SymExpr {
  std::string text;
  /// Its value for the example inputs; None if it depends on data.
  Literal hint;

  /// The symbol's name, if this is nothing but a symbol.
  std::optional<std::string_view> asSymbol() const;
  std::vector<std::string_view> symbols() const;
  /// This expression with `values` in the place of their symbols. The hint stays as it is.
  SymExpr substituted(const SymbolValues& values) const;
  /// The integer that it equals; nothing if it needs a missing symbol or an unknown function.
  std::optional<int64_t> evaluate(const SymbolValues& values = {}) const;
  /// Whether both are one expression, however each is spelt.
  bool isSameAs(const SymExpr& other) const;

  /// The text as a tree. It is parsed on first need, and again only if the text changes.
  const ParsedExpr& parsed() const;
  mutable std::shared_ptr<const ParsedExpr> lastParsed = nullptr;
};

/// "2*s0 + 1".
std::string toString(const SymExpr& expr);

/// Whether `symbol` stands for a number that depends on data, rather than for an input's size.
bool isDataDependent(std::string_view symbol);

}  // namespace pt2opt
