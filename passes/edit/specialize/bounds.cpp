#include "passes/edit/specialize/bounds.h"

#include <algorithm>

#include "io/schema/guards.h"
#include "ir/symbolic/symbols.h"
#include "ir/symbolic/term.h"

namespace pt2opt::passes {
namespace {

/// Moves the example's value for `symbol` to the nearest one in the range that the guards allow.
void moveInto(const Range& range, const std::string& symbol, SymbolValues& example,
              const Guards& guards) {
  constexpr int64_t kMostSteps = 4096;
  const int64_t most = range.max.value_or(0);
  // PyTorch takes an example size of 0 or 1 for a fixed one.
  const int64_t least = std::max(range.min.value_or(0), std::min<int64_t>(most, 2));
  const auto* old = std::get_if<int64_t>(&example[symbol]);
  const int64_t nearest = std::clamp(old != nullptr ? *old : least, least, most);
  for (int64_t step = 0; step < kMostSteps; ++step) {
    for (const int64_t value : {nearest - step, nearest + step}) {
      example[symbol] = value;
      if (value >= least && value <= most && guards.firstBrokenBy(example).empty()) return;
    }
  }
  throw usageError("the guards of the program allow no size with " + toString(range, symbol));
}

void renewHints(Type& type, const SymbolValues& example) {
  const auto renew = [&](std::shared_ptr<const SymExpr>& expr) {
    const std::optional<Literal> hint =
        expr ? evaluate(expr->parsed().root, example) : std::nullopt;
    if (hint && hint->index() == expr->hint.index())
      expr = std::make_shared<SymExpr>(SymExpr{expr->text, *hint});
  };
  if (auto* scalar = std::get_if<ScalarType>(&type)) renew(scalar->expr);
  if (auto* tensor = std::get_if<TensorType>(&type)) {
    for (SymInt& size : tensor->sizes) renew(size.expr);
    for (SymInt& stride : tensor->strides) renew(stride.expr);
    renew(tensor->offset.expr);
  }
}

}  // namespace

void setBounds(Rewriter& rewriter, const Bindings& bindings, const Guards& guards) {
  if (bindings.bounds.empty()) return;
  SymbolValues example = bindings.symbols;
  example.merge(exampleSymbols(rewriter.program()));
  SymbolValues least;
  SymbolValues most;
  for (const auto& [symbol, range] : bindings.bounds) {
    moveInto(range, symbol, example, guards);
    rewriter.signature().setRange(symbol, range.min, range.max);
    least[symbol] = range.min.value_or(0);
    most[symbol] = range.max.value_or(0);
  }
  rewriter.edits().forEachType([&](Type& type) { renewHints(type, example); });
  for (const auto& [size, old] : rewriter.program().ranges) {
    const SymExpr expr{size};
    if (const std::optional<int64_t> top = expr.evaluate(most))
      rewriter.signature().setRange(size, expr.evaluate(least), top);
  }
}

}  // namespace pt2opt::passes
