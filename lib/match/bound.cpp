#include "match/bound.h"

#include <cmath>

#include "infer/derive.h"

namespace pt2opt::match {
namespace {

/// The number or symbolic expression that `bound` equals on every call of the program, if known.
std::optional<ScalarType> formulaOf(const Bound& bound, const Analysis& analysis) {
  if (const int64_t* integer = bound.integer()) return ScalarType{.value = *integer};
  if (const auto* size = std::get_if<Bound::DynamicSize>(&bound.content))
    return ScalarType{.expr = size->of->tensorType()->sizes[size->dim].expr};
  const Value* value = bound.value();
  const auto* scalar = value != nullptr ? std::get_if<ScalarType>(&value->type()) : nullptr;
  if (scalar == nullptr || analysis.trustIn(*value) < Trust::Sizes) return std::nullopt;
  return *scalar;
}

bool isDynamicNumber(const Bound& bound) {
  return std::holds_alternative<Bound::DynamicSize>(bound.content) ||
         (bound.value() != nullptr && bound.tensor() == nullptr);
}

std::optional<bool> areEqual(const Bound::List& a, const Bound::List& b, const Analysis& analysis) {
  if (a.size() != b.size()) return false;
  std::optional<bool> all = true;
  for (size_t i = 0; i < a.size(); ++i) {
    const std::optional<bool> one = areEqual(a[i], b[i], analysis);
    if (one == false) return false;
    if (!one) all.reset();
  }
  return all;
}

}  // namespace

std::optional<Bound> Bound::of(const Argument& argument) {
  if (const auto* literal = argument.as<Literal>()) return Bound{*literal};
  if (Value* value = argument.value()) return Bound{value};
  const auto* list = argument.as<pt2opt::List>();
  if (list == nullptr || !list->keys.empty()) return std::nullopt;
  List items;
  for (const Argument& item : list->items) {
    std::optional<Bound> bound = of(item);
    if (!bound) return std::nullopt;
    items.push_back(std::move(*bound));
  }
  return Bound{std::move(items)};
}

Bound Bound::of(const Datum& numbers) {
  if (numbers.list() == nullptr) return {numbers.asLiteral()};
  List items;
  for (const Datum& item : *numbers.list()) items.push_back(of(item));
  return {std::move(items)};
}

Bound Bound::of(const Dims& numbers) { return of(Datum::of(numbers)); }

Bound Bound::ofReturn(const Node& call, size_t index) {
  size_t first = 0;
  for (size_t i = 0; i < index; ++i) first += call.returns()[i].count;
  const Return& returned = call.returns()[index];
  if (returned.form == Return::Form::Absent) return {};
  if (returned.form == Return::Form::Single) return {call.results()[first].get()};
  List items;
  for (size_t i = 0; i < returned.count; ++i) items.push_back({call.results()[first + i].get()});
  return {std::move(items)};
}

Value* Bound::value() const {
  return std::holds_alternative<Value*>(content) ? std::get<Value*>(content) : nullptr;
}

Value* Bound::tensor() const {
  return value() != nullptr && value()->tensorType() != nullptr ? value() : nullptr;
}

std::optional<double> Bound::number() const {
  if (literal() == nullptr || std::holds_alternative<bool>(*literal())) return std::nullopt;
  return toReal(*literal());
}

std::optional<bool> areEqual(const Bound& a, const Bound& b, const Analysis& analysis) {
  if (a.list() != nullptr && b.list() != nullptr) return areEqual(*a.list(), *b.list(), analysis);
  if (a.value() != nullptr && a.value() == b.value()) return true;
  if (isDynamicNumber(a) || isDynamicNumber(b)) {
    const std::optional<ScalarType> first = formulaOf(a, analysis);
    const std::optional<ScalarType> second = formulaOf(b, analysis);
    if (first && second && analysis.deriver().agree(*first, *second)) return true;
  }
  // Anything can be told from None. Else, a dtype is neither equal nor unequal to a string.
  const auto isNone = [](const Bound& one) { return std::get_if<None>(one.literal()) != nullptr; };
  if (isNone(a) || isNone(b)) return isNone(a) && isNone(b);
  if (a.tensor() != nullptr && b.tensor() != nullptr) return false;
  if (a.literal() == nullptr || b.literal() == nullptr) return std::nullopt;
  // A double cannot tell large integers apart.
  if (a.number() && b.number() && !(isInteger(*a.literal()) && isInteger(*b.literal())))
    return *a.number() == *b.number() || (std::isnan(*a.number()) && std::isnan(*b.number()));
  if (a.literal()->index() != b.literal()->index()) return std::nullopt;
  const auto* first = std::get_if<Device>(a.literal());
  const auto* second = std::get_if<Device>(b.literal());
  // `cuda` stands for any of them.
  if (first != nullptr && (!first->index || !second->index)) return first->type == second->type;
  return *a.literal() == *b.literal();
}

}  // namespace pt2opt::match
