#pragma once

#include <unordered_map>

#include "precision/calibration.h"

namespace pt2opt::precision {

/// How large the values of a program get on the calibration inputs.
class Ranges {
 public:
  Ranges(Calibration& calibration, Rewriter& rewriter);

  /// Whether the call has given any number. Empty results and NaN do not count.
  bool hasRun(const Node& call) const { return hasRun_.get(call); }
  /// The largest finite magnitude that a result had when it was made.
  double ofResult(const Value& result) const { return ofResult_.get(result); }
  /// The largest finite magnitude that the memory of `value` has ever held. What a stored tensor
  /// holds from the start does not count.
  double ofMemory(const Value& value) const;

 private:
  const Analysis& analysis_;
  IdMap<Node, bool> hasRun_;
  IdMap<Value, double> ofResult_;
  std::unordered_map<Analysis::Group, double> ofMemory_;
};

}  // namespace pt2opt::precision
