#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "calibrate/score.h"
#include "support/functional.h"

namespace pt2opt {

/// For each part of a program, the index of an option. The options go from the cheapest, which
/// loses most, to the safest: static int8, int8 per token, floats.
using Choices = std::vector<size_t>;

/// What a pass has to choose from.
///
/// Parts are what costs time, and *roundings* are what loses accuracy. They need not go one to one:
/// a tensor is rounded if the layer before it or any layer after it is in int8. Roundings are
/// numbered in the order of the graph.
class SearchSpace {
 public:
  /// What is known of some choices without a run.
  struct Estimate {
    double cost = 0;
    /// For each rounding, whether it takes place.
    std::vector<bool> rounds;
  };

  SearchSpace() = default;
  SearchSpace(const SearchSpace&) = delete;
  SearchSpace& operator=(const SearchSpace&) = delete;
  virtual ~SearchSpace() = default;

  virtual Estimate estimateOf(const Choices& choices) const = 0;
  /// Gives safer options to the parts that cause the rounding, as far as they have any.
  virtual void avoid(size_t rounding, Choices& choices) const = 0;
  /// The loss if only the roundings from `first` up to `end` take place.
  virtual double sensitivityOf(size_t first, size_t end) = 0;
  virtual Score scoreOf(const Choices& choices) = 0;
};

struct Trial {
  Choices choices;
  Score score;
};

struct SearchResult {
  /// All choices that were scored.
  std::vector<Trial> trials;
  /// The one with the fewest moves that meets the bar. If none does, the safest.
  Trial best;
};

using Progress = FunctionRef<void(size_t done, size_t total)>;

/// Looks for the cheapest choices that meet the bar, among those that are as safe as `start`.
///
/// It measures the sensitivity of each rounding, or with more than `mostProbes` of them that of
/// segments of neighbours. As losses add up, it can then order the moves towards safety by loss
/// avoided per cost, without a run. It bisects for how many are needed, and tries to take back
/// those that later ones have made needless. Nothing is taken to meet the bar without a score.
SearchResult search(SearchSpace& space, const Trial& start, size_t mostProbes, Progress progress);

/// The same for a space in which each score takes long, and each sensitivity is known. It goes by
/// the predicted loss instead of bisecting, and takes no move back. It makes none that would cost
/// more than `mostCost` in all.
SearchResult searchSparingly(SearchSpace& space, const Trial& start, double mostCost);

/// The choices with the least predicted loss that cost at most `mostCost`. It scores none.
Choices safestWithin(SearchSpace& space, const Choices& start, double mostCost);

}  // namespace pt2opt
