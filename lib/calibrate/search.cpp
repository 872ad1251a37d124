#include "calibrate/search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

namespace pt2opt {
namespace {

/// Neighbouring roundings, which are measured together and avoided together.
struct Segment {
  size_t size() const { return end - first; }

  size_t first = 0;
  size_t end = 0;
  double sensitivity = 0;
};

/// A step towards safety: the roundings that it avoids.
using Move = std::vector<size_t>;

/// Choices, with their cost and the loss that the sensitivities predict.
struct Point {
  Choices choices;
  SearchSpace::Estimate estimate;
  double loss = 0;
};

constexpr auto kNoProgress = [](size_t /*done*/, size_t /*total*/) {};

class Search {
 public:
  Search(SearchSpace& space, const Trial& start, Progress progress, double mostCost = INFINITY)
      : space_(space),
        start_(start.choices),
        progress_(progress),
        mostCost_(mostCost),
        result_{{start}, start} {}

  SearchResult run(size_t mostProbes) {
    const size_t roundings = space_.estimateOf(start_).rounds.size();
    const size_t probes = std::min(roundings, mostProbes);
    total_ = probes + std::bit_width(probes) + kMostPrunings + 1;
    measure(roundings, mostProbes);
    orderMoves();
    bisect();
    if (result_.best.score.meetsBar) prune();
    progress_(total_, total_);
    return std::move(result_);
  }

  SearchResult runSparingly() {
    safest();
    interpolate();
    return std::move(result_);
  }

  Choices safest() {
    measure(space_.estimateOf(start_).rounds.size(), SIZE_MAX);
    orderMoves();
    return afterMoves(moves_, start_);
  }

 private:
  static constexpr size_t kMostPrunings = 6;

  void showProgress() { progress_(std::min(done_++, total_ - 1), total_); }

  Segment measured(size_t first, size_t end) {
    showProgress();
    return {first, end, space_.sensitivityOf(first, end)};
  }

  /// A few roundings usually cause most of the loss, and halving the worst segment homes in on
  /// them.
  void measure(size_t roundings, size_t mostProbes) {
    const size_t count = roundings <= mostProbes ? roundings : mostProbes / 4;
    for (size_t i = 0; i < count; ++i)
      segments_.push_back(measured(roundings * i / count, roundings * (i + 1) / count));
    while (segments_.size() < roundings && done_ + 2 <= mostProbes) {
      Segment& worst = *std::ranges::max_element(segments_, {}, [](const Segment& segment) {
        return std::pair(segment.size() > 1, segment.sensitivity);
      });
      const auto [first, end, sensitivity] = worst;
      worst = measured(first, std::midpoint(first, end));
      segments_.push_back(measured(worst.end, end));
    }
  }

  Point pointAt(Choices choices) const {
    Point point{.estimate = space_.estimateOf(choices)};
    point.choices = std::move(choices);
    for (const Segment& segment : segments_) {
      for (size_t i = segment.first; i < segment.end; ++i) {
        if (point.estimate.rounds[i])
          point.loss += segment.sensitivity / static_cast<double>(segment.size());
      }
    }
    return point;
  }

  Choices afterMoves(std::span<const Move> moves, Choices choices) const {
    for (const size_t rounding : std::views::join(moves)) space_.avoid(rounding, choices);
    return choices;
  }

  /// How much loss is avoided for each unit of cost, on the way from one point to a safer one.
  static double gainOf(const Point& from, const Point& to) {
    constexpr double kLeastCost = 1e-12;
    return (from.loss - to.loss) / std::max(to.estimate.cost - from.estimate.cost, kLeastCost);
  }

  struct Offer {
    Move move;
    double gain;
  };

  /// The better of two moves: to avoid the segment's roundings, or also those that would take their
  /// place, which may lose just as much. Nothing if it has none left that can be avoided.
  std::optional<Offer> offerOf(const Segment& segment, const Point& point) const {
    Move move;
    for (size_t i = segment.first; i < segment.end; ++i) {
      if (point.estimate.rounds[i]) move.push_back(i);
    }
    Choices choices = afterMoves({&move, 1}, point.choices);
    if (choices == point.choices) return std::nullopt;
    const Point near = pointAt(std::move(choices));
    if (near.estimate.cost > mostCost_) return std::nullopt;
    Offer first{move, gainOf(point, near)};
    for (size_t i = 0; i < near.estimate.rounds.size(); ++i) {
      if (near.estimate.rounds[i] && !point.estimate.rounds[i]) move.push_back(i);
    }
    if (move == first.move) return first;
    const Point far = pointAt(afterMoves({&move, 1}, point.choices));
    const double gain = gainOf(point, far);
    return gain > first.gain && far.estimate.cost <= mostCost_ ? Offer{move, gain} : first;
  }

  /// It always takes the best move next. That changes what its neighbours cost, so they are weighed
  /// anew. To do so for all would take cubic time.
  void orderMoves() {
    constexpr ptrdiff_t kNeighbours = 12;
    std::ranges::sort(segments_, {}, &Segment::first);
    Point point = pointAt(start_);
    std::vector<std::optional<Offer>> offers(segments_.size());
    const auto weigh = [&](ptrdiff_t first, ptrdiff_t end) {
      for (ptrdiff_t i = std::max<ptrdiff_t>(first, 0); i < std::min(end, std::ssize(offers)); ++i)
        offers[i] = offerOf(segments_[i], point);
    };
    const auto best = [&] {
      return std::ranges::max_element(offers, {},
                                      [](const std::optional<Offer>& offer) {
                                        return offer ? std::optional(offer->gain) : std::nullopt;
                                      }) -
             offers.begin();
    };
    while (!offers.empty()) {
      if (!offers[best()]) weigh(0, std::ssize(offers));
      const ptrdiff_t index = best();
      if (!offers[index]) return;
      weigh(index, index + 1);
      if (!offers[index] || best() != index) continue;
      moves_.push_back(offers[index]->move);
      point = pointAt(afterMoves({&moves_.back(), 1}, point.choices));
      weigh(index - kNeighbours, index + kNeighbours + 1);
    }
  }

  const Trial& tried(Choices choices) {
    showProgress();
    const auto known = std::ranges::find(result_.trials, choices, &Trial::choices);
    if (known != result_.trials.end()) return *known;
    const Score score = space_.scoreOf(choices);
    return result_.trials.emplace_back(std::move(choices), score);
  }

  /// Drops the moves after the first few that meet the bar.
  void bisect() {
    size_t tooFew = 0;
    size_t enough = moves_.size() + 1;
    while (enough - tooFew > 1) {
      const size_t count = std::midpoint(tooFew, enough);
      const Trial& trial = tried(afterMoves(std::span(moves_).first(count), start_));
      (trial.score.meetsBar ? enough : tooFew) = count;
      if (trial.score.meetsBar || !result_.best.score.meetsBar) result_.best = trial;
    }
    moves_.resize(std::min(enough, moves_.size()));
  }

  /// Tries as many moves as should just meet the bar. Each score corrects the prediction.
  void interpolate() {
    constexpr size_t kMostTrials = 6;
    constexpr double kWorthATrial = 0.99;
    std::vector<Point> points = {pointAt(start_)};
    for (const Move& move : moves_)
      points.push_back(pointAt(afterMoves({&move, 1}, points.back().choices)));
    // A little below the share of the allowed loss that a score may use.
    double aim = 0.76;
    size_t tooFew = 0;
    size_t enough = points.size();
    size_t count = 0;
    for (Score score = result_.best.score; enough - tooFew > 1;) {
      // The bar may demand more than the loss shows, as it does of batches that differ much.
      if (!score.meetsBar && score.loss < aim) aim = 0.8 * score.loss;
      const double allowed = points[count].loss * aim / score.loss;
      const bool isOver = result_.trials.size() >= kMostTrials;
      count = tooFew + 1;
      // All moves together may leave nothing rounded, and such a score would predict nothing.
      while (count + 1 < moves_.size() && (isOver || !(points[count].loss <= allowed))) ++count;
      if (enough < points.size() &&
          points[count].estimate.cost > kWorthATrial * points[enough].estimate.cost)
        return;
      const Trial& trial = tried(points[count].choices);
      score = trial.score;
      (score.meetsBar ? enough : tooFew) = count;
      if (score.meetsBar || !result_.best.score.meetsBar) result_.best = trial;
    }
  }

  /// The last move may have gained far more than was needed.
  void prune() {
    const Point met = pointAt(result_.best.choices);
    const auto without = [&](size_t index) {
      const std::span all(moves_);
      return pointAt(afterMoves(all.subspan(index + 1), afterMoves(all.first(index), start_)));
    };
    std::multimap<double, size_t> byGain;
    for (size_t i = 0; i < moves_.size(); ++i) {
      const Point bolder = without(i);
      const bool mayMeetBar = result_.best.score.loss + bolder.loss - met.loss < 1;
      if (mayMeetBar && bolder.estimate.cost < met.estimate.cost)
        byGain.emplace(gainOf(bolder, met), i);
    }
    for (const size_t i : byGain | std::views::values | std::views::take(kMostPrunings)) {
      const Trial& trial = tried(without(i).choices);
      if (!trial.score.meetsBar) continue;
      result_.best = trial;
      moves_[i] = {};
    }
  }

  SearchSpace& space_;
  Choices start_;
  Progress progress_;
  double mostCost_;
  SearchResult result_;
  std::vector<Segment> segments_;
  /// The most rewarding first.
  std::vector<Move> moves_;
  size_t done_ = 0;
  size_t total_ = 0;
};

}  // namespace

SearchResult search(SearchSpace& space, const Trial& start, size_t mostProbes, Progress progress) {
  if (start.score.meetsBar) return {{start}, start};
  return Search(space, start, progress).run(mostProbes);
}

SearchResult searchSparingly(SearchSpace& space, const Trial& start, double mostCost) {
  if (start.score.meetsBar) return {{start}, start};
  return Search(space, start, kNoProgress, mostCost).runSparingly();
}

Choices safestWithin(SearchSpace& space, const Choices& start, double mostCost) {
  return Search(space, {start, {}}, kNoProgress, mostCost).safest();
}

}  // namespace pt2opt
