#include "passes/edit/set_weights/prefixes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Names = std::set<std::string>;
using Votes = std::map<Prefixes, size_t>;

/// "", "a." and "a.b." for "a.b.c".
std::vector<std::string> prefixesOf(const std::string& name) {
  std::vector<std::string> prefixes = {""};
  for (size_t dot = 0; (dot = name.find('.', dot)) != std::string::npos;)
    prefixes.push_back(name.substr(0, ++dot));
  return prefixes;
}

/// The longest of prefixesOf() that all names share.
std::string commonPrefixOf(const Names& names) {
  std::string common;
  for (const std::string& prefix : prefixesOf(*names.begin())) {
    if (names.rbegin()->starts_with(prefix)) common = prefix;
  }
  return common;
}

/// For each prefix, how many of `names` are found in `others` once that prefix is replaced by
/// `instead`.
std::map<std::string, size_t> countMatches(const Names& names, const Names& others,
                                           const std::string& instead) {
  std::map<std::string, size_t> counts;
  for (const std::string& name : names) {
    for (const std::string& prefix : prefixesOf(name)) {
      if (others.contains(instead + name.substr(prefix.size()))) ++counts[prefix];
    }
  }
  return counts;
}

}  // namespace

Prefixes Prefixes::find(const Names& fqns, const Names& keys) {
  if (fqns.empty() || keys.empty()) return {};
  Votes votes;
  for (const auto& [prefix, count] : countMatches(fqns, keys, "")) votes[{prefix, ""}] = count;
  if (votes.contains({})) return {};
  for (const auto& [prefix, count] : countMatches(keys, fqns, "")) votes[{"", prefix}] = count;
  // Failing that, both sides may have a wrapper. A number in a prefix is the index of a layer in a
  // list, and never a wrapper.
  const auto mayWrap = [](const std::string& prefix) {
    return !prefix.empty() && std::ranges::none_of(split(prefix, '.'), [](std::string_view part) {
      return parseInteger(part).has_value();
    });
  };
  for (const std::string& shared : prefixesOf(commonPrefixOf(keys))) {
    if (!votes.empty() || !mayWrap(shared)) continue;
    for (const auto& [prefix, count] : countMatches(fqns, keys, shared)) {
      if (mayWrap(prefix)) votes[{prefix, shared}] = count;
    }
  }
  for (const std::string& shared : prefixesOf(commonPrefixOf(fqns))) {
    if (!votes.empty() || !mayWrap(shared)) continue;
    for (const auto& [prefix, count] : countMatches(keys, fqns, shared)) {
      if (mayWrap(prefix)) votes[{shared, prefix}] = count;
    }
  }
  if (votes.empty()) return {};

  const auto best = std::ranges::max_element(votes, {}, &Votes::value_type::second);
  const auto rival =
      std::ranges::find(std::next(best), votes.end(), best->second, &Votes::value_type::second);
  if (rival != votes.end()) {
    throw inputError(fmt::format("it fits the program equally well by {} and by {}",
                                 best->first.describe(), rival->first.describe()),
                     "choose with drop-prefix= or add-prefix=");
  }
  return best->first;
}

std::optional<std::string> Prefixes::keyFor(const std::string& fqn) const {
  if (!fqn.starts_with(ofProgram)) return std::nullopt;
  return ofCheckpoint + fqn.substr(ofProgram.size());
}

std::string Prefixes::describe() const {
  if (ofCheckpoint.empty())
    return ofProgram.empty() ? "" : fmt::format("adding '{}' to its keys", ofProgram);
  return ofProgram.empty()
             ? fmt::format("dropping '{}' from its keys", ofCheckpoint)
             : fmt::format("reading '{}' in its keys as '{}'", ofCheckpoint, ofProgram);
}

}  // namespace pt2opt
