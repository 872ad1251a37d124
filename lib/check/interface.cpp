#include "check/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/schema/call_structure.h"
#include "ir/symbolic/term.h"
#include "run/signature.h"

namespace pt2opt {
namespace {

/// Fills in `places`, or else says how the two differ.
std::string matchLeaves(const CallStructure& a, const CallStructure& b,
                        std::vector<size_t>& places) {
  const bool areKnown = a.isKnown && b.isKnown;
  if (areKnown && a.outline != b.outline) return a.outline + " against " + b.outline;
  if (a.order.size() != b.order.size())
    return fmt::format("{} against {}", a.order.size(), b.order.size());
  places.resize(a.order.size());
  for (size_t i = 0; i < places.size(); ++i)
    places[areKnown ? a.order[i] : i] = areKnown ? b.order[i] : i;
  return "";
}

/// Whether some argument suits both.
bool overlap(const Type& a, const Type& b, const Tolerance& tolerance) {
  if (a.index() != b.index()) return false;
  if (std::holds_alternative<Literal>(a)) return toString(a) == toString(b);
  const auto* first = std::get_if<TensorType>(&a);
  if (first == nullptr) return true;
  const auto fits = [](const SymInt& p, const SymInt& q) { return p.expr || q.expr || p == q; };
  const auto& second = std::get<TensorType>(b);
  return allowsDTypes(tolerance, first->dtype, second.dtype) &&
         std::ranges::equal(first->sizes, second.sizes, fits);
}

/// The sizes and ranges that `inputs` accept, in a form that can be compared between programs. Each
/// export names its own symbols, so they are numbered in the order in which they come. A symbol
/// that first comes as `s + 1` is redefined to stand for that sum.
std::vector<std::string> acceptedSizes(const Program& program, const std::vector<Value*>& inputs) {
  std::vector<std::string> accepted;
  std::map<std::string, SymTerm> renamed;
  const auto rename = [&](const std::string& symbol, const SymExpr& size) {
    const std::optional<int64_t> atZero = size.evaluate({{symbol, int64_t{0}}});
    const bool isShifted = atZero && *atZero != 0 && std::abs(*atZero) < INT32_MAX &&
                           size.evaluate({{symbol, int64_t{1000}}}) == *atZero + 1000;
    const int64_t shift = isShifted ? *atZero : 0;
    const SymTerm name{SymTerm::Kind::Symbol, fmt::format("s{}", renamed.size())};
    accepted.push_back(toString(acceptedRange(program, symbol, shift), name.text));
    renamed[symbol] = {SymTerm::Kind::Call, "Add", {name, SymTerm::of(-shift)}};
  };
  const auto note = [&](const SymInt& size) {
    if (!size.expr) return accepted.push_back(std::to_string(size.value));
    for (const std::string& symbol : size.expr->parsed().symbols) {
      if (!renamed.contains(symbol)) rename(symbol, *size.expr);
    }
    const auto newName = [&](const std::string& symbol) {
      return std::optional(renamed.at(symbol));
    };
    accepted.push_back(canonicalForm(replaceSymbols(size.expr->parsed().root, newName)));
  };
  for (const Value* input : inputs) {
    if (const TensorType* type = input->tensorType()) std::ranges::for_each(type->sizes, note);
    if (const auto* scalar = std::get_if<ScalarType>(&input->type())) note({0, scalar->expr});
  }
  return accepted;
}

}  // namespace

InterfaceMatch::InterfaceMatch(const Program& a, const Program& b, const Tolerance& tolerance) {
  const std::array structures = {CallStructure::ofInputs(a), CallStructure::ofInputs(b),
                                 CallStructure::ofResults(a), CallStructure::ofResults(b)};
  knowsNesting = std::ranges::all_of(structures, &CallStructure::isKnown);
  inputFault = matchLeaves(structures[0], structures[1], inputPlaces);
  resultFault = matchLeaves(structures[2], structures[3], resultPlaces);
  const std::vector<Value*> first = a.inputsOfKind(InputKind::User);
  const std::vector<Value*> others = b.inputsOfKind(InputKind::User);
  const std::string types = describeInputs(a) + " against " + describeInputs(b);
  if (first.size() != others.size()) inputFault = types;
  if (!inputFault.empty()) return;

  std::vector<Value*> second;
  for (const size_t place : inputPlaces) second.push_back(others[place]);
  const auto overlapUnder = [&](const Tolerance& given) {
    return std::ranges::equal(first, second, [&](const Value* x, const Value* y) {
      return overlap(x->type(), y->type(), given);
    });
  };
  if (!overlapUnder(tolerance)) {
    inputFault =
        types + (overlapUnder({.ignoresDType = true}) ? " (--ignore-dtype casts them)" : "");
  } else if (acceptedSizes(a, first) != acceptedSizes(b, second)) {
    rangeFault = types;
  }
}

}  // namespace pt2opt
