#pragma once

#include <vector>

#include "calibrate/observer.h"

namespace pt2opt {

/// How the elements of a float32 value are spread, in a fixed amount of memory.
///
/// Its bins reach equally far on both sides of 0. When a larger number comes, they double in width,
/// which merges them in pairs and so loses no count. Zeros are left out: every grid holds them.
class Histogram {
 public:
  static constexpr int64_t kBins = 2048;

  void add(const Tensor& tensor, Backend& backend);

  /// Whether it has seen a number other than 0, and none that is NaN, infinite or absurdly large.
  bool hasRange() const { return !counts_.empty() && isFinite_; }
  bool isEmpty() const { return isEmpty_; }
  bool isFinite() const { return isFinite_; }
  /// These two include 0.
  double least() const { return least_; }
  double most() const { return most_; }
  /// The lower edge of a bin, which is the upper edge of the one before.
  double edge(int64_t bin) const { return (static_cast<double>(bin) - (0.5 * kBins)) * width_; }
  double count(int64_t bin) const { return static_cast<double>(counts_[bin]); }

 private:
  void widenFor(double magnitude);

  std::vector<uint64_t> counts_;
  double width_ = 0;
  double least_ = 0;
  double most_ = 0;
  bool isEmpty_ = true;
  bool isFinite_ = true;
};

/// Gathers the histograms of some values.
class HistogramObserver final : public Observer {
 public:
  explicit HistogramObserver(Backend& backend) : backend_(backend) {}

  void watch(const Value& value);
  const Histogram& of(const Value& value) const { return histograms_.get(value); }

  void onCall(const Node& call, Interpreter::Lookup operands, const CallOptions& options) override;
  void onResult(const Value& result, const Datum& datum) override;

 private:
  Backend& backend_;
  IdMap<Value, Histogram> histograms_;
  IdMap<Value, bool> isWatched_;
  /// An input of a graph is the result of no call, so it is seen when one of its users reads it.
  IdMap<Node, std::vector<const Value*>> inputsReadBy_;
};

}  // namespace pt2opt
