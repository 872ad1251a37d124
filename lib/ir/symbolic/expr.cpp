#include "ir/symbolic/expr.h"

#include <algorithm>

#include "ir/symbolic/term.h"

namespace pt2opt {

const ParsedExpr& SymExpr::parsed() const {
  if (!lastParsed || lastParsed->text != text)
    lastParsed = std::make_shared<ParsedExpr>(parseExpr(text));
  return *lastParsed;
}

std::optional<std::string_view> SymExpr::asSymbol() const {
  const SymTerm& root = parsed().root;
  return root.kind == SymTerm::Kind::Symbol ? std::optional<std::string_view>(root.text)
                                            : std::nullopt;
}

std::vector<std::string_view> SymExpr::symbols() const {
  return {parsed().symbols.begin(), parsed().symbols.end()};
}

SymExpr SymExpr::substituted(const SymbolValues& values) const {
  const auto isGiven = [&](const std::string& symbol) { return values.contains(symbol); };
  if (std::ranges::none_of(parsed().symbols, isGiven)) return *this;
  const SymTerm replaced = replaceSymbols(parsed().root, [&](const std::string& symbol) {
    return isGiven(symbol) ? std::optional(SymTerm::of(values.at(symbol))) : std::nullopt;
  });
  return {spell(replaced, parsed().spelling), hint};
}

std::optional<int64_t> SymExpr::evaluate(const SymbolValues& values) const {
  const std::optional<Literal> value = pt2opt::evaluate(parsed().root, values);
  const auto* integer = value ? std::get_if<int64_t>(&*value) : nullptr;
  return integer != nullptr ? std::optional(*integer) : std::nullopt;
}

bool SymExpr::isSameAs(const SymExpr& other) const {
  return text == other.text || parsed().canonical == other.parsed().canonical;
}

std::string toString(const SymExpr& expr) { return toString(expr.parsed().root); }

bool isDataDependent(std::string_view symbol) {
  return symbol.starts_with('u') || symbol.starts_with("zuf");
}

}  // namespace pt2opt
