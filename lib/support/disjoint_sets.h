#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/functional.h"

namespace pt2opt {

/// A union-find forest over the numbers below a size. The least member of a set is its root.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t rootOf(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(size_t a, size_t b) {
    const auto [first, second] = std::minmax({rootOf(a), rootOf(b)});
    parents_[second] = first;
  }

  /// The sets, with only the members that count. Both are in ascending order.
  std::vector<std::vector<size_t>> listed(FunctionRef<bool(size_t)> counts) {
    std::vector<std::vector<size_t>> sets(parents_.size());
    for (size_t member = 0; member < parents_.size(); ++member) {
      if (counts(member)) sets[rootOf(member)].push_back(member);
    }
    std::erase(sets, std::vector<size_t>());
    return sets;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace pt2opt
