#include "match/operators.h"

#include <algorithm>
#include <map>

#include "eval/python_math.h"

namespace pt2opt::match {
namespace {

std::optional<Bound> itemOf(const Bound::List& list, const Bound& index) {
  if (const Bound::List* several = index.list()) {
    Bound::List picked;
    for (const Bound& one : *several) {
      std::optional<Bound> item = one.integer() != nullptr ? itemOf(list, one) : std::nullopt;
      if (!item) return std::nullopt;
      picked.push_back(std::move(*item));
    }
    return Bound{std::move(picked)};
  }
  const int64_t* at = index.integer();
  if (at == nullptr || *at < -std::ssize(list) || *at >= std::ssize(list)) return std::nullopt;
  return list[*at < 0 ? *at + std::ssize(list) : *at];
}

std::optional<Bound> sliceOf(const Bound::List& list, const Bound& start, const Bound& end) {
  const int64_t size = std::ssize(list);
  const auto placeOf = [&](const Bound& bound, int64_t absent) -> std::optional<int64_t> {
    if (const int64_t* at = bound.integer())
      return std::clamp<int64_t>(*at < 0 ? *at + size : *at, 0, size);
    return std::get_if<None>(bound.literal()) != nullptr ? std::optional(absent) : std::nullopt;
  };
  const std::optional<int64_t> first = placeOf(start, 0);
  const std::optional<int64_t> last = placeOf(end, size);
  if (!first || !last) return std::nullopt;
  return Bound{Bound::List(list.begin() + *first, list.begin() + std::max(*first, *last))};
}

std::optional<bool> isIn(const Bound& item, const Bound::List& list, const Analysis& analysis) {
  std::optional<bool> any = false;
  for (const Bound& candidate : list) {
    const std::optional<bool> is = areEqual(item, candidate, analysis);
    if (is == true) return true;
    if (!is) any.reset();
  }
  return any;
}

std::optional<Bound> arithmetic(std::string_view sign, const Bound& a, const Bound& b) {
  static const std::map<std::string_view, std::string_view> kOperators = {
      {"+", "_operator.add"},       {"-", "_operator.sub"}, {"*", "_operator.mul"},
      {"/", "_operator.truediv"},   {"%", "_operator.mod"}, {"**", "_operator.pow"},
      {"//", "_operator.floordiv"}, {"<", "_operator.lt"},  {"<=", "_operator.le"},
      {">", "_operator.gt"},        {">=", "_operator.ge"}};
  if (!a.number() || !b.number()) return std::nullopt;
  try {
    return Bound{callPythonMath(kOperators.at(sign), {*a.literal(), *b.literal()})};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return std::nullopt;
  }
}

std::optional<bool> negated(std::optional<bool> truth) {
  return truth ? std::optional(!*truth) : std::nullopt;
}

}  // namespace

std::optional<Bound> applyOperator(std::string_view sign, const Bound::List& operands,
                                   const Analysis& analysis) {
  const Bound& a = operands.front();
  if (sign == "not") return boundOf(negated(truthOf(a)));
  const Bound& b = operands[1];
  if (sign == "==") return boundOf(areEqual(a, b, analysis));
  if (sign == "!=") return boundOf(negated(areEqual(a, b, analysis)));
  if (sign == "in")
    return b.list() != nullptr ? boundOf(isIn(a, *b.list(), analysis)) : std::nullopt;
  if (a.list() == nullptr) return sign.starts_with('[') ? std::nullopt : arithmetic(sign, a, b);
  if (sign == "[]") return itemOf(*a.list(), b);
  if (sign == "[:]") return sliceOf(*a.list(), b, operands[2]);
  if (sign != "+" || b.list() == nullptr) return std::nullopt;
  Bound::List joined = *a.list();
  joined.insert(joined.end(), b.list()->begin(), b.list()->end());
  return Bound{std::move(joined)};
}

std::optional<bool> truthOf(const std::optional<Bound>& bound) {
  const bool* truth = bound ? std::get_if<bool>(bound->literal()) : nullptr;
  return truth != nullptr ? std::optional(*truth) : std::nullopt;
}

std::optional<Bound> boundOf(std::optional<bool> truth) {
  return truth ? std::optional(Bound{Literal(*truth)}) : std::nullopt;
}

}  // namespace pt2opt::match
