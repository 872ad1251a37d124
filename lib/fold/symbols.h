#pragma once

#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "eval/datum.h"
#include "fold/plan.h"
#include "pass/edits.h"

namespace pt2opt {

/// The data-dependent symbols of the calls that a fold removes, such as the `u0` of a `nonzero`.
/// Their values take their place in the types that stay.
class FoldedSymbols {
 public:
  FoldedSymbols(const Timeline& timeline, const FoldPlan& plan)
      : timeline_(timeline), plan_(plan) {}

  /// To be called for every result of every step, in order. `datum` is null if it was not computed.
  void note(Timeline::Index step, const Value& result, const Datum* datum);

  const SymbolValues& values() const { return values_; }
  /// The calls that have to stay after all, since without their symbols a type that stays would be
  /// wrong, or one that PyTorch cannot load.
  std::vector<const Node*> neededDefiners(const Analysis& analysis) const;

 private:
  void bind(const Value& result, const SymExpr* expr, const Literal& value);
  /// Whether `expr` is still right, and PyTorch can still load it, once the folded symbols are
  /// numbers.
  bool canLoseSymbols(const SymExpr& expr) const;

  const Timeline& timeline_;
  const FoldPlan& plan_;
  /// A symbol belongs to the first call whose results mention it. Null if that call stays.
  std::map<std::string_view, const Node*> owners_;
  /// The symbols that a call which stays defines.
  std::set<std::string_view> stillDefined_;
  SymbolValues values_;
};

/// Puts `values` in the place of their symbols, in all types of the program.
void substituteSymbols(Edits edits, const SymbolValues& values);

}  // namespace pt2opt
