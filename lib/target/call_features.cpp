#include "target/call_features.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "support/text.h"

namespace pt2opt {
namespace {

constexpr size_t kMostCounted = 7;

std::string wordFor(bool holds) { return holds ? "True" : "False"; }
std::string wordForCount(size_t count) { return std::to_string(std::min(count, kMostCounted)); }

std::string dtypesOf(const std::vector<const Value*>& tensors) {
  std::set<std::string> names;
  for (const Value* tensor : tensors) names.insert(nameOf(tensor->tensorType()->dtype));
  return join({names.begin(), names.end()}, ",");
}

/// The ranks of the first operand and of the first result, as far as the call has them.
std::vector<size_t> leadingRanksOf(const Node& call) {
  std::vector<size_t> ranks;
  for (const std::vector<const Value*>& tensors : {tensorsReadBy(call), tensorsGivenBy(call)}) {
    if (!tensors.empty()) ranks.push_back(tensors.front()->rank());
  }
  return ranks;
}

std::string dynamismOf(const Node& call) {
  const auto hasAtLeast = [&](int count) {
    return touchesTensor(call, [&](const Value& tensor) {
      return std::ranges::count_if(
                 tensor.sizes(), [](const SymInt& size) { return size.expr != nullptr; }) >= count;
    });
  };
  if (hasAtLeast(2)) return "several";
  if (!hasAtLeast(1)) return "none";
  const std::vector<const Value*> read = tensorsReadBy(call);
  const auto& sizes = (read.empty() ? tensorsGivenBy(call) : read).front()->sizes();
  const auto isDynamic = [](const SymInt& size) { return size.expr != nullptr; };
  return std::ranges::any_of(sizes | std::views::drop(1), isDynamic) ? "inner" : "one";
}

std::string classOfDims(Dims dims, const Node& call) {
  const std::vector<size_t> ranks = leadingRanksOf(call);
  const auto rank = static_cast<int64_t>(ranks.empty() ? 0 : std::ranges::max(ranks));
  for (int64_t& dim : dims) dim = dim < 0 ? dim : dim - rank;
  std::ranges::sort(dims);
  return dims == Dims{-1} ? "last" : dims == Dims{-2, -1} ? "last-two" : "other";
}

std::string classOfList(const Argument& argument) {
  const std::vector<Argument>& items = argument.as<List>()->items;
  const std::vector<Value*> values = valuesIn(argument);
  if (!std::ranges::all_of(values, [](const Value* one) { return one->tensorType() != nullptr; }))
    return "dynamic";
  if (std::ranges::any_of(items, [](const Argument& item) { return isNone(item.as<Literal>()); }))
    return "gaps";
  const std::optional<Dims> integers = argument.integers();
  if (!integers) return values.empty() ? "other" : "tensors";
  const auto [least, most] = std::ranges::minmax(*integers);
  return least < 0 ? "negative" : least == most && most <= 1 ? std::to_string(most) : "more";
}

std::string classOfLiteral(const Literal& literal) {
  if (const auto* integer = std::get_if<int64_t>(&literal))
    return *integer < 0 ? "negative" : *integer <= 2 ? std::to_string(*integer) : "more";
  if (const auto* real = std::get_if<double>(&literal)) {
    const bool isSpecial = *real == 0 || *real == 1 || *real == 2 || !std::isfinite(*real);
    return isSpecial ? toString(Literal(*real + 0.0)) : "float";
  }
  if (const auto* text = std::get_if<std::string>(&literal)) return "'" + *text + "'";
  const bool isNamed = isNone(literal) || std::holds_alternative<bool>(literal) ||
                       std::holds_alternative<MemoryFormat>(literal);
  return isNamed ? toString(literal) : "other";
}

/// For any argument but a tensor.
std::string classOfArgument(std::string_view name, const Argument& argument, const Node& call) {
  const auto* list = argument.as<List>();
  if (list != nullptr && list->items.empty()) return "[]";
  if (name.starts_with("dim")) {
    if (const auto* dim = argument.literal<int64_t>()) return classOfDims({*dim}, call);
    if (const std::optional<Dims> dims = argument.integers()) return classOfDims(*dims, call);
  }
  if (list != nullptr) return classOfList(argument);
  if (argument.value() != nullptr) return "dynamic";
  const auto* literal = argument.as<Literal>();
  return literal == nullptr || name == "equation" ? "other" : classOfLiteral(*literal);
}

}  // namespace

std::string CallFeatures::operator[](std::string_view feature) const {
  if (feature == "dtypes") {
    const std::string before = dtypesOf(tensorsReadBy(call_));
    const std::string after = dtypesOf(tensorsGivenBy(call_));
    return before == after ? before : before + ">" + after;
  }
  if (feature == "dynamic") return dynamismOf(call_);
  if (feature == "written") return wordFor(uses_.writes);
  if (feature == "unused") return uses_.dropsRest ? "rest" : "None";
  if (feature == "scalar") return wordFor(std::ranges::count(leadingRanksOf(call_), 0) > 0);
  if (feature == "empty") {
    return wordFor(touchesTensor(call_, [](const Value& tensor) {
      return std::ranges::any_of(tensor.sizes(), [](const SymInt& size) { return size.is(0); });
    }));
  }
  const std::string_view name = feature.substr(0, feature.find('.'));
  const Argument* argument = call_.argument(name);
  if (argument == nullptr) return "default";
  const bool isTensor = argument->value() != nullptr && argument->value()->tensorType() != nullptr;
  if (feature.ends_with(".rank"))
    return isTensor ? wordForCount(argument->value()->rank()) : "None";
  if (const auto* list = argument->as<List>(); feature.ends_with(".length"))
    return list != nullptr ? wordForCount(list->items.size()) : "None";
  if (isTensor) return isStored_(*argument->value()) ? "stored" : "computed";
  return classOfArgument(name, *argument, call_);
}

std::vector<const Value*> tensorsReadBy(const Node& call) {
  std::vector<const Value*> tensors;
  call.forEachOperand([&](const Value& operand) {
    if (operand.tensorType() != nullptr) tensors.push_back(&operand);
  });
  return tensors;
}

std::vector<const Value*> tensorsGivenBy(const Node& call) {
  std::vector<const Value*> tensors;
  for (const auto& result : call.results()) {
    if (result->tensorType() != nullptr) tensors.push_back(result.get());
  }
  return tensors;
}

bool touchesTensor(const Node& call, FunctionRef<bool(const Value&)> test) {
  const auto holds = [&](const Value* tensor) { return test(*tensor); };
  return std::ranges::any_of(tensorsReadBy(call), holds) ||
         std::ranges::any_of(tensorsGivenBy(call), holds);
}

bool touchesComplex(const Node& call) {
  return touchesTensor(call, [](const Value& tensor) {
    return numberKind(tensor.tensorType()->dtype) == NumberKind::Complex;
  });
}

}  // namespace pt2opt
