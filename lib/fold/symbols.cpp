#include "fold/symbols.h"

#include <algorithm>

#include "analysis/sizes.h"
#include "ir/symbolic/symbols.h"
#include "ir/symbolic/term.h"

namespace pt2opt {

void FoldedSymbols::note(Timeline::Index step, const Value& result, const Datum* datum) {
  const bool stays = plan_.stays(step);
  forEachLoadedExpr(result.type(), [&](const SymExpr& expr) {
    if (stays) stillDefined_.insert(symbolDefinedBy(expr));
  });
  forEachExpr(result.type(), [&](const SymExpr& expr) {
    for (const std::string& symbol : expr.parsed().symbols) {
      if (isDataDependent(symbol)) owners_.emplace(symbol, stays ? nullptr : result.producer());
    }
  });
  if (datum == nullptr || stays) return;
  const TensorType* type = result.tensorType();
  if (type != nullptr && datum->tensor() != nullptr) {
    const Geometry& geometry = datum->tensor()->geometry;
    for (size_t dim = 0; dim < std::min(type->sizes.size(), geometry.sizes.size()); ++dim)
      bind(result, type->sizes[dim].expr.get(), geometry.sizes[dim]);
    for (size_t dim = 0; dim < std::min(type->strides.size(), geometry.strides.size()); ++dim)
      bind(result, type->strides[dim].expr.get(), geometry.strides[dim]);
    bind(result, type->offset.expr.get(), geometry.offset);
  } else if (const auto* scalar = std::get_if<ScalarType>(&result.type());
             scalar != nullptr && datum->literal() != nullptr) {
    bind(result, scalar->expr.get(), *datum->literal());
  }
}

void FoldedSymbols::bind(const Value& result, const SymExpr* expr, const Literal& value) {
  const std::string_view symbol = expr != nullptr ? symbolDefinedBy(*expr) : "";
  if (symbol.empty() || owners_.at(symbol) != result.producer()) return;
  const auto* integer = std::get_if<int64_t>(&value);
  if (const auto* flag = std::get_if<bool>(&value)) {
    values_.emplace(symbol, int64_t{*flag ? 1 : 0});
  } else if (expr->asSymbol()) {
    values_.emplace(symbol, value);
  } else if (const auto factor = expr->evaluate({{std::string(symbol), int64_t{1}}});
             integer != nullptr && factor > 0) {
    values_.emplace(symbol, *integer / *factor);
  }
}

bool FoldedSymbols::canLoseSymbols(const SymExpr& expr) const {
  const SymExpr left = expr.substituted(values_);
  if (evaluate(left.parsed().root, {})) return true;
  bool isLive = false;
  for (const std::string& symbol : left.parsed().symbols) {
    if (!isDataDependent(symbol)) continue;
    if (owners_.at(symbol) != nullptr && !stillDefined_.contains(symbol)) return false;
    isLive = true;
  }
  // Export records two sizes that a check makes equal under one symbol. With a number in its
  // place, PyTorch cannot tell on loading where the other symbol comes from.
  const auto isEquation = [](const SymTerm& term) { return term.calls("Equality"); };
  return isLive ? !left.parsed().root.any(isEquation) : isLoadable(left);
}

std::vector<const Node*> FoldedSymbols::neededDefiners(const Analysis& analysis) const {
  std::vector<const Node*> needed;
  const auto keepOwners = [&](const SymExpr& expr) {
    for (const std::string& symbol : expr.parsed().symbols) {
      const auto owner = owners_.find(symbol);
      if (owner != owners_.end() && owner->second != nullptr) needed.push_back(owner->second);
    }
  };
  for (Timeline::Index index = 0; index < timeline_.steps().size() && !owners_.empty(); ++index) {
    if (!plan_.stays(index)) continue;
    const Node& node = *timeline_.steps()[index].node;
    for (const auto& result : node.results()) {
      forEachLoadedExpr(result->type(), [&](const SymExpr& expr) {
        if (!canLoseSymbols(expr)) keepOwners(expr);
      });
    }
    if (holdsAtSmallSizes(node, analysis)) continue;
    // Export typed this call for sizes of 2 or more. If a size turns out smaller, its symbol has to
    // stay: with a plain number there, the analysis would trust a type that may be wrong.
    const auto checkSizes = [&](const Value& value) {
      if (value.tensorType() == nullptr) return;
      for (const SymInt& size : value.tensorType()->sizes) {
        if (size.expr && size.expr->evaluate(values_).value_or(2) < 2) keepOwners(*size.expr);
      }
    };
    if (!node.results().empty()) node.forEachOperand(checkSizes);
    for (const auto& result : node.results()) checkSizes(*result);
  }
  return needed;
}

void substituteSymbols(Edits edits, const SymbolValues& values) {
  if (values.empty()) return;
  edits.forEachType([&](Type& type) { substitute(type, values); });
  for (const auto& [symbol, value] : values) edits.program().ranges.erase(symbol);
}

}  // namespace pt2opt
