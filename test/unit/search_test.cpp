#include "calibrate/search.h"

#include <catch2/catch_test_macros.hpp>

namespace pt2opt {
namespace {

/// A chain of parts with two options each, in which losses add up. Rounding `i` takes place if part
/// `i` is bold, or with `sharesRoundings` also if part `i + 1` is.
class Chain final : public SearchSpace {
 public:
  Chain(std::vector<double> losses, std::vector<double> costs, bool sharesRoundings = false)
      : losses_(std::move(losses)), costs_(std::move(costs)), reach_(sharesRoundings ? 1 : 0) {}

  SearchResult searchWith(size_t mostProbes) {
    const Choices boldest(costs_.size());
    return search(*this, {boldest, scoreOf(boldest)}, mostProbes, [](size_t, size_t) {});
  }

  Estimate estimateOf(const Choices& choices) const override {
    Estimate estimate;
    for (size_t i = 0; i < costs_.size(); ++i) estimate.cost += choices[i] == 0 ? 0 : costs_[i];
    for (size_t i = 0; i < losses_.size(); ++i)
      estimate.rounds.push_back(choices[i] == 0 || choices[i + reach_] == 0);
    return estimate;
  }

  void avoid(size_t rounding, Choices& choices) const override {
    choices[rounding] = choices[rounding + reach_] = 1;
  }

  double sensitivityOf(size_t first, size_t end) override {
    ++probes;
    double loss = 0;
    for (size_t i = first; i < end; ++i) loss += losses_[i];
    return loss * overestimate;
  }

  Score scoreOf(const Choices& choices) override {
    Score score{.loss = unavoidable};
    const Estimate estimate = estimateOf(choices);
    for (size_t i = 0; i < losses_.size(); ++i) score.loss += estimate.rounds[i] ? losses_[i] : 0;
    score.meetsBar = score.loss <= 1;
    return score;
  }

  size_t probes = 0;
  double unavoidable = 0;
  double overestimate = 1;

 private:
  std::vector<double> losses_;
  std::vector<double> costs_;
  size_t reach_;
};

}  // namespace

TEST_CASE("the search gives up what loses most for its cost") {
  CHECK(Chain({0.6, 0.1, 0.6, 0.1}, {9, 1, 1, 1}).searchWith(9).best.choices ==
        Choices{0, 0, 1, 0});
}

TEST_CASE("the search takes back a cheap move that a later one has made needless") {
  CHECK(Chain({0.5, 5}, {1, 100}).searchWith(9).best.choices == Choices{0, 1});
}

TEST_CASE("the search knows that a move is cheaper beside one that it has made") {
  const Choices best =
      Chain({9, 0.6, 0, 0, 0.61}, {1, 1, 1, 1, 1, 1}, true).searchWith(9).best.choices;
  CHECK(best == Choices{1, 1, 1, 0, 0, 0});
}

TEST_CASE("the search homes in on two of a thousand roundings with few probes") {
  std::vector<double> losses(1000, 1e-4);
  losses[123] = losses[877] = 2;
  Chain chain(losses, std::vector<double>(1000, 1));
  Choices expected(1000);
  expected[123] = expected[877] = 1;
  CHECK(chain.searchWith(48).best.choices == expected);
  CHECK(chain.probes <= 48);
}

TEST_CASE("a search that cannot meet the bar gives the safest choices") {
  Chain chain({1, 2, 3}, {1, 1, 1});
  chain.unavoidable = 2;
  const Trial best = chain.searchWith(9).best;
  CHECK(!best.score.meetsBar);
  CHECK(best.choices == Choices{1, 1, 1});
}

TEST_CASE("a sparing search meets the bar with few scores, though its predictions are off") {
  Chain chain(std::vector<double>(100, 0.04), std::vector<double>(100, 1));
  chain.overestimate = 7;
  chain.unavoidable = 0.5;
  const Choices boldest(100);
  const SearchResult result = searchSparingly(chain, {boldest, chain.scoreOf(boldest)}, 1000);
  CHECK(result.best.score.meetsBar);
  CHECK(result.best.score.loss > 0.6);
  CHECK(result.trials.size() <= 4);
  CHECK(!searchSparingly(chain, {boldest, chain.scoreOf(boldest)}, 80).best.score.meetsBar);
}

TEST_CASE("within a cost, a move that does not fit leaves room for smaller ones") {
  Chain chain({5, 40, 3, 1}, {1, 10, 1, 1});
  CHECK(safestWithin(chain, Choices(4), 2) == Choices{1, 0, 1, 0});
  CHECK(safestWithin(chain, Choices(4), 11) == Choices{1, 1, 0, 0});
}

}  // namespace pt2opt
