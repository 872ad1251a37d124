#include "ir/symbolic/symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/symbolic/term.h"
#include "support/error.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

bool isDataSymbol(const SymTerm& term) {
  return term.kind == SymTerm::Kind::Symbol && isDataDependent(term.text);
}

/// Goes through a program as PyTorch's loader does, which expects a symbol to be defined in the
/// graph where it first meets it.
class SymbolVerifier {
 public:
  void verify(const Graph& graph) {
    Scope scope;
    for (const auto& input : graph.inputs()) {
      forEachExpr(input->type(), [&](const SymExpr& expr) {
        for (const std::string& symbol : expr.parsed().symbols) {
          if (!isDataDependent(symbol)) met_.insert(symbol);
        }
      });
      visit(*input, scope);
    }
    for (const Node& node : graph.nodes()) {
      for (const Graph* subgraph : node.subgraphs()) verify(*subgraph);
      for (const auto& result : node.results()) visit(*result, scope);
    }
    for (const auto& [symbol, value] : scope.firstMet) {
      if (scope.defined.contains(symbol)) continue;
      throw inputError(fmt::format("the type of '{}' has the symbol {}, which nothing defines",
                                   value->name(), symbol));
    }
  }

 private:
  struct Scope {
    std::vector<std::pair<std::string_view, const Value*>> firstMet;
    std::set<std::string_view> defined;
  };

  void visit(const Value& value, Scope& scope) {
    forEachLoadedExpr(value.type(), [&](const SymExpr& expr) {
      scope.defined.insert(symbolDefinedBy(expr));
      for (const std::string& symbol : expr.parsed().symbols) {
        if (met_.insert(symbol).second) scope.firstMet.emplace_back(symbol, &value);
      }
    });
  }

  std::set<std::string_view> met_;
};

}  // namespace

void solve(const SymExpr& expr, int64_t value, SymbolValues& symbols) {
  std::vector<std::string_view> unknown = expr.symbols();
  std::erase_if(unknown, [&](std::string_view symbol) { return symbols.contains(symbol); });
  const auto isNonLinear = [](const SymTerm& term) {
    return term.kind == SymTerm::Kind::Call && !term.calls("Add") && !term.calls("Mul");
  };
  if (unknown.size() != 1 || expr.parsed().root.any(isNonLinear)) return;
  const auto at = [&](int64_t guess) {
    SymbolValues trial;
    for (const std::string& symbol : expr.parsed().symbols)
      trial[symbol] = symbol == unknown[0] ? guess : symbols.at(symbol);
    return expr.evaluate(trial);
  };
  const std::optional<int64_t> offset = at(0);
  const std::optional<int64_t> next = at(1);
  if (offset && next && *offset >= -kHuge && *next > *offset)
    symbols.emplace(unknown[0], (value - *offset) / (*next - *offset));
}

bool hasSizeFromData(const Value& value) {
  return std::ranges::any_of(value.sizes(), [](const SymInt& size) {
    return size.expr && std::ranges::any_of(size.expr->symbols(), isDataDependent);
  });
}

SymbolValues exampleSymbols(const Program& program) {
  SymbolValues symbols;
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    forEachExpr(input->type(), [&](const SymExpr& expr) {
      if (const auto* hint = std::get_if<int64_t>(&expr.hint))
        solve(expr, std::clamp<int64_t>(*hint, 0, kHuge), symbols);
    });
  }
  return symbols;
}

Range rangeBetween(std::optional<int64_t> min, std::optional<int64_t> max, const Origin& origin) {
  Range range{min, max};
  if (origin.hasOldSchema()) return range;
  if (!max) range.passthrough = R"("max_val":null)";
  if (!min) range.passthrough += max ? R"("min_val":null)" : R"(,"min_val":null)";
  return range;
}

std::string_view symbolDefinedBy(const SymExpr& expr) {
  const SymTerm& root = expr.parsed().root;
  if (isDataSymbol(root)) return root.text;
  if (root.operands.size() != 2) return "";
  const SymTerm& first = root.operands[0];
  const SymTerm& second = root.operands[1];
  if (root.calls("Equality") && isDataSymbol(first) && second.text == "1") return first.text;
  const bool isMultiple = root.calls("Mul") && first.operands.empty() && second.operands.empty() &&
                          isDataSymbol(first) != isDataSymbol(second);
  return isMultiple ? std::string_view((isDataSymbol(first) ? first : second).text) : "";
}

void forEachLoadedExpr(const Type& type, FunctionRef<void(const SymExpr&)> visit) {
  const auto* tensor = std::get_if<TensorType>(&type);
  if (tensor == nullptr) return forEachExpr(type, visit);
  for (const std::vector<SymInt>* numbers : {&tensor->sizes, &tensor->strides}) {
    for (const SymInt& number : *numbers) {
      if (number.expr) visit(*number.expr);
    }
  }
}

bool isLoadable(const SymExpr& expr) {
  const SymTerm& root = expr.parsed().root;
  return root.any(&isDataSymbol) || !root.any([](const SymTerm& term) {
    return term.text.starts_with("OpaqueUnaryFn_") || term.text.starts_with("BitwiseFn_");
  });
}

void verifySymbols(const Program& program) { SymbolVerifier().verify(program.graph()); }

SymbolUses::SymbolUses(const Program& program) {
  forEachGraph(program.graph(), [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { add(counts_, value); });
  });
}

bool SymbolUses::isLastDefiner(const Node& node) const {
  if (counts_.empty()) return false;
  return std::ranges::any_of(countsIn(node), [&](const auto& entry) {
    const Count& own = entry.second;
    const Count& all = counts_.at(entry.first);
    return own.definitions > 0 && own.definitions == all.definitions && all.mentions > own.mentions;
  });
}

void SymbolUses::remove(const Node& node) {
  if (counts_.empty()) return;
  for (const auto& [symbol, own] : countsIn(node)) {
    counts_[symbol].mentions -= own.mentions;
    counts_[symbol].definitions -= own.definitions;
  }
}

void SymbolUses::add(Counts& counts, const Value& value) {
  // The inputs and results of a subgraph only repeat types, and are erased along with their uses.
  if (value.producer() == nullptr || value.producer()->hasSubgraphs()) return;
  forEachLoadedExpr(value.type(), [&](const SymExpr& expr) {
    for (const std::string& symbol : expr.parsed().symbols) {
      if (!isDataDependent(symbol)) continue;
      ++counts[symbol].mentions;
      if (symbol == symbolDefinedBy(expr)) ++counts[symbol].definitions;
    }
  });
}

SymbolUses::Counts SymbolUses::countsIn(const Node& node) {
  Counts counts;
  const auto addResults = [&](const Node& call) {
    for (const auto& result : call.results()) add(counts, *result);
  };
  addResults(node);
  for (const Graph* body : node.subgraphs()) forEachNode(*body, addResults);
  return counts;
}

}  // namespace pt2opt
