#include "target/facts.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace pt2opt {
namespace {

Fact factFrom(std::span<const std::string_view> words) {
  if (words.front() == "wrong") return {Fact::Kind::Wrong};
  if (words.front() == "unknown") return {Fact::Kind::Unknown};
  Fact fact{.operators = {words.begin() + 2, words.end()}};
  fact.kind = words.front() == "fails" ? Fact::Kind::Fails : Fact::Kind::Runs;
  if (fact.kind == Fact::Kind::Fails) fact.step = words[1];
  if (fact.kind == Fact::Kind::Runs && words[1] != "-") fact.path = words[1];
  return fact;
}

std::string inWords(const std::string& cause) {
  static const std::map<std::string_view, std::string_view> kPhrases = {
      {"dynamic=none", "with fixed sizes"},
      {"dynamic=one", "with a dynamic size"},
      {"dynamic=inner", "with a dynamic size"},
      {"dynamic=several", "with dynamic sizes"},
      {"empty=True", "on an empty tensor"},
      {"empty=False", "on a tensor with elements"},
      {"scalar=True", "on a tensor without dimensions"},
      {"written=True", "with a write through it"},
      {"unused=rest", "for its first result alone"},
      {"unused=None", "for all its results"},
      {"dim=last", "along the last dimension"},
      {"dim=other", "along such a dimension"}};
  if (const auto known = kPhrases.find(cause); known != kPhrases.end())
    return std::string(known->second);
  const size_t equals = cause.find('=');
  if (equals == std::string::npos) return "with " + cause;
  const std::string feature = cause.substr(0, equals);
  const std::string value = cause.substr(equals + 1);
  if (feature == "dtypes")
    return "in " + replaceAll(replaceAll(value.substr(value.starts_with('>') ? 1 : 0), ">", " to "),
                              ",", " and ");
  const std::string parameter = feature.substr(0, feature.find('.'));
  const std::string name = parameter == "self" ? "input" : parameter;
  if (feature.ends_with(".rank")) return fmt::format("with a {}-D {}", value, name);
  if (feature.ends_with(".length")) return fmt::format("with {} of length {}", name, value);
  if (isOneOf(value, {"computed", "stored", "dynamic", "negative"}))
    return fmt::format("with a {} {}", value, name);
  return isOneOf(value, {"more", "float", "other", "default"}) ? "with such a " + name
                                                               : "with " + cause;
}

}  // namespace

std::string Fact::causesInWords() const {
  std::vector<std::string> words;
  std::ranges::transform(causes, std::back_inserter(words), inWords);
  return join(words, " and ");
}

bool Fact::leavesProducts() const {
  return kind == Kind::Runs && std::ranges::any_of(operators, [](std::string_view name) {
           return OpInfo::ofOperator(name).flops != FlopFormula::None;
         });
}

const Facts& Facts::of(std::string_view target) {
  static const std::map<std::string_view, Facts> kAll = [] {
    std::map<std::string_view, Facts> all;
    for (const auto& [file, table] : builtInFacts())
      all.emplace(file.substr(0, file.find('.')), Facts(table));
    return all;
  }();
  return kAll.at(target);
}

Facts::Facts(std::string_view table) {
  Entry* entry = nullptr;
  for (const std::string_view line : split(table, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view first = line.substr(0, line.find(' '));
    if (first == "ExecuTorch") {
      source_ = line;
    } else if (first.empty() && entry != nullptr) {
      entry->rows.push_back(parseRow(line));
    } else {
      entry = &(entries_[first] = {parseRow(line.substr(first.size())).conditions});
    }
  }
}

Facts::Row Facts::parseRow(std::string_view line) {
  std::vector<std::string_view> words = split(line, ' ');
  std::erase(words, "");
  const auto arrow = std::ranges::find(words, "->");
  Row row;
  for (const std::string_view word : std::span(words.begin(), arrow)) {
    const size_t equals = word.find('=');
    row.conditions.push_back({word.substr(0, equals), split(word.substr(equals + 1), '|')});
  }
  if (arrow != words.end()) row.fact = factFrom({arrow + 1, words.end()});
  return row;
}

/// Lowering makes a program functional, and turns each view into its copying form. So `add_` fares
/// as `add` does, and `slice_copy` as `slice`.
const Facts::Entry* Facts::entryFor(const Node& call) const {
  const std::string overload = call.op().substr(call.family().size());
  const std::string_view name = atenName(call);
  const std::string_view view = name.ends_with("_copy") ? name.substr(0, name.rfind('_')) : name;
  for (const std::string& op : {fmt::format("aten.{}{}", nameOutOfPlace(call), overload), call.op(),
                                fmt::format("aten.{}{}", view, overload)}) {
    if (const auto found = entries_.find(op); found != entries_.end()) return &found->second;
  }
  return nullptr;
}

Fact Facts::about(const CallFeatures& features) const {
  const auto holds = [&](const Condition& condition) {
    return std::ranges::count(condition.values, features[condition.feature]) > 0;
  };
  const auto asCause = [&](const Condition& condition) {
    return fmt::format("{}={}", condition.feature, features[condition.feature]);
  };
  const Entry* entry = entryFor(features.call());
  if (entry == nullptr) return {};
  const auto row = std::ranges::find_if(
      entry->rows, [&](const Row& one) { return std::ranges::all_of(one.conditions, holds); });
  const auto gap = std::ranges::find_if_not(entry->scope, holds);
  if (gap != entry->scope.end()) return {.causes = {asCause(*gap)}};
  if (row == entry->rows.end()) return {};
  Fact fact = row->fact;
  std::ranges::transform(row->conditions, std::back_inserter(fact.causes), asCause);
  return fact;
}

bool Facts::mayDelegate(const Node& call) const {
  const Entry* entry = entryFor(call);
  return entry != nullptr &&
         std::ranges::any_of(entry->rows, [](const Row& row) { return row.fact.usesDelegate(); });
}

}  // namespace pt2opt
