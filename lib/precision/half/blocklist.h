#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/obstacle.h"
#include "calibrate/ranges.h"
#include "pass/rewriter.h"
#include "precision/half/roles.h"

/// Here *narrow* means 16 bits, and *wide* means float32.
///
/// A call has one precision, and so has memory: a tensor with all of its views. A cast makes a
/// copy, so it can stand between a call and memory, but never between two views of the same memory,
/// or between memory and a call that writes to it.
namespace pt2opt::precision {

/// What the user has asked of `mixed-precision`.
struct Request {
  DType dtype = DType::Float16;
  /// A call that sees a larger magnitude stays wide.
  double threshold = 0;
  bool isForWeightsOnly = false;
  bool convertsInterface = false;
  std::vector<std::string> keep = {};
};

/// The magnitudes that a 16-bit dtype holds without overflow, and without becoming subnormal.
struct NormalRange {
  static NormalRange of(DType dtype);

  double least;
  double most;
};

/// The calls and the memory that have to stay wide, whatever becomes of the rest.
class Blocklist {
 public:
  /// `ranges` may be null. Then only literals and weights can be found too large. Throws if a
  /// parameter holds NaN or infinity.
  Blocklist(Rewriter& rewriter, const Request& request, const RangeObserver* ranges);

  /// Why the call, or the memory of the value, has to stay wide; false if it need not.
  const Obstacle& of(const Node& call) const { return ofCall_.get(call); }
  const Obstacle& of(const Value& value) const;
  Role roleOf(const Node& call) const { return precision::roleOf(call, analysis_.effects(call)); }
  /// The stored input that shares its memory with `value`; null if there is none.
  const Value* storedBehind(const Value& value) const;
  /// Whether calibration has seen the memory of `value` exceed the range of the narrow dtype.
  bool overflows(const Value& value) const;
  /// An obstacle if a literal of the call is too large or too small to mix with narrow numbers.
  Obstacle whyLiteralsDoNotFit(const Node& call) const;

  /// Records an obstacle, unless there is one already. With a call, the memory that it views or
  /// writes to stays wide too.
  void keepWide(const Node& call, const Obstacle& obstacle);
  void keepWide(const Value& value, const Obstacle& obstacle);

 private:
  void judgeInterface();
  void judgeMemory(const Value& value);
  Obstacle whyNotNarrow(const Node& call) const;
  Obstacle whyTooLarge(const Node& call) const;
  void protectQuantizedLayers();
  void judgeWeights();

  Rewriter& rewriter_;
  const Analysis& analysis_;
  const Request& request_;
  const RangeObserver* ranges_;
  NormalRange normal_;
  IdMap<Node, Obstacle> ofCall_;
  std::unordered_map<Analysis::AliasSet, Obstacle> ofMemory_;
  std::unordered_map<Analysis::AliasSet, const Value*> stored_;
};

}  // namespace pt2opt::precision
