#include "calibrate/search.h"

#include <algorithm>
#include <bit>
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

/// A step towards safety: it avoids the roundings of a segment.
struct Move {
  Segment segment;
  /// It also avoids those that would take their place, which may lose just as much.
  bool isThorough = false;
};

/// Choices, with their cost and the loss that the sensitivities predict.
struct Point {
  Choices choices;
  SearchSpace::Forecast forecast;
  double loss = 0;
};

class Search {
 public:
  Search(SearchSpace& space, const Trial& start, Progress progress)
      : space_(space), start_(start.choices), progress_(progress), result_{{start}, start} {}

  SearchResult run(size_t mostProbes) {
    const size_t roundings = space_.forecastOf(start_).rounds.size();
    const size_t probes = std::min(roundings, mostProbes);
    total_ = probes + std::bit_width(probes) + kMostRetreats + 1;
    measure(roundings, mostProbes);
    orderMoves();
    bisect();
    if (result_.best.score.meetsBar) retreat();
    progress_(total_, total_);
    return std::move(result_);
  }

 private:
  static constexpr size_t kMostRetreats = 6;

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
    Point point{.forecast = space_.forecastOf(choices)};
    point.choices = std::move(choices);
    for (const Segment& segment : segments_) {
      for (size_t i = segment.first; i < segment.end; ++i) {
        if (point.forecast.rounds[i])
          point.loss += segment.sensitivity / static_cast<double>(segment.size());
      }
    }
    return point;
  }

  /// Nothing if the segment has no rounding left that can be avoided.
  std::optional<Point> after(const Point& point, const Move& move) const {
    Choices choices = point.choices;
    for (size_t i = move.segment.first; i < move.segment.end; ++i) {
      if (point.forecast.rounds[i]) space_.avoid(i, choices);
    }
    if (choices == point.choices) return std::nullopt;
    if (!move.isThorough) return pointAt(std::move(choices));
    const std::vector<bool> rounds = space_.forecastOf(choices).rounds;
    for (size_t i = 0; i < rounds.size(); ++i) {
      if (rounds[i] && !point.forecast.rounds[i]) space_.avoid(i, choices);
    }
    return pointAt(std::move(choices));
  }

  Point afterAll(std::span<const Move> moves) const {
    Point point = pointAt(start_);
    for (const Move& move : moves) point = after(point, move).value_or(point);
    return point;
  }

  /// How much loss is avoided for each unit of cost, on the way from one point to a safer one.
  static double gainOf(const Point& from, const Point& to) {
    constexpr double kLeastCost = 1e-12;
    return (from.loss - to.loss) / std::max(to.forecast.cost - from.forecast.cost, kLeastCost);
  }

  /// A move gets cheaper once its neighbours are in floats, so all are weighed anew at each step.
  void orderMoves() {
    std::vector<Move> offered;
    for (const Segment& segment : segments_)
      offered.insert(offered.end(), {{segment, false}, {segment, true}});
    for (Point point = pointAt(start_);;) {
      std::optional<std::pair<Point, Move>> best;
      for (const Move& move : offered) {
        std::optional<Point> next = after(point, move);
        if (next && (!best || gainOf(point, *next) > gainOf(point, best->first)))
          best.emplace(std::move(*next), move);
      }
      if (!best) return;
      point = std::move(best->first);
      moves_.push_back(best->second);
    }
  }

  const Trial& tried(Choices choices) {
    showProgress();
    const Score score = space_.scoreOf(choices);
    return result_.trials.emplace_back(std::move(choices), score);
  }

  /// Drops the moves after the first few that meet the bar.
  void bisect() {
    size_t tooFew = 0;
    size_t enough = moves_.size() + 1;
    while (enough - tooFew > 1) {
      const size_t count = std::midpoint(tooFew, enough);
      const Trial& trial = tried(afterAll(std::span(moves_).first(count)).choices);
      (trial.score.meetsBar ? enough : tooFew) = count;
      if (trial.score.meetsBar || !result_.best.score.meetsBar) result_.best = trial;
    }
    moves_.resize(std::min(enough, moves_.size()));
  }

  /// The last move may have gained far more than was needed.
  void retreat() {
    const Point met = afterAll(moves_);
    // The move over an empty segment does nothing.
    const auto without = [&](size_t index) {
      std::vector<Move> others = moves_;
      others[index] = {};
      return afterAll(others);
    };
    std::multimap<double, size_t> byGain;
    for (size_t i = 0; i < moves_.size(); ++i) {
      const Point bolder = without(i);
      const bool mayMeetBar = result_.best.score.loss + bolder.loss - met.loss < 1;
      if (mayMeetBar && bolder.forecast.cost < met.forecast.cost)
        byGain.emplace(gainOf(bolder, met), i);
    }
    for (const size_t i : byGain | std::views::values | std::views::take(kMostRetreats)) {
      const Trial& trial = tried(without(i).choices);
      if (!trial.score.meetsBar) continue;
      result_.best = trial;
      moves_[i] = {};
    }
  }

  SearchSpace& space_;
  Choices start_;
  Progress progress_;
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

}  // namespace pt2opt
