#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "measure/site.h"
#include "run/numbers.h"

namespace pt2opt {

/// A call that made NaN or infinity out of numbers that had none, or an input that came with them.
struct Culprit {
  /// If a call has several causes, the one listed first counts: a matrix product that overflows
  /// also gives NaN.
  enum class Cause : uint8_t {
    /// A number grew too large for its dtype.
    Overflow,
    /// The function is not defined for its argument, as in `log(0)` or `sqrt(-1)`.
    Undefined,
    /// An input or a stored tensor came with the number.
    Given,
    /// The infinity is intended: it is a literal argument of the call, or the -inf of an input.
    Mask,
  };

  /// For an input, `op` is its kind.
  Site site;
  Cause cause = Cause::Undefined;
  DType dtype = DType::Float32;
  /// Over all batches.
  int64_t nanCount = 0;
  int64_t infCount = 0;
  /// The paths of the results that got NaN or infinity from it. It is harmless if there are none.
  std::vector<std::string> results = {};
  /// The first batch in which a result got any.
  std::string batch = {};
};

/// What `trace` found.
struct Trace {
  struct Range {
    Site site;
    DType dtype;
    Statistics statistics;
  };

  /// Whether a result of the program held NaN or infinity.
  bool hasSpoiledResult() const { return !culprits.empty() && !culprits.front().results.empty(); }
  bool isLarge(const Range& value) const {
    return isInexact(value.dtype) && value.statistics.absMax() > threshold;
  }

  size_t batches = 0;
  double threshold = 0;
  /// The culprits that reach a result come first, and within either kind masks come last. Otherwise
  /// they are in the order of the run.
  std::vector<Culprit> culprits;
  /// In the order in which they were first produced.
  std::vector<Range> values;
  /// Why some calls could not be run; empty if all could.
  std::string obstacle;
};

}  // namespace pt2opt
