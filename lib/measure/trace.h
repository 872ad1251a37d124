#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "measure/site.h"
#include "run/numbers.h"

namespace pt2opt {

/// A call that made NaN or infinity out of numbers that had none, or an input that came with them.
struct Culprit {
  /// Of several causes, the first counts. A matrix product that overflows gives NaN too, for one.
  enum class Cause : uint8_t {
    /// A number grew too large for its dtype.
    Overflow,
    /// It has no value there, as `log(0)` or `sqrt(-1)`.
    Undefined,
    /// An input or a stored tensor holds it.
    Given,
    /// The infinity is meant: the call is given it as a number, or it is the -inf of an input.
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
  /// The first batch in which one did.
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
  /// Those that reach a result come first, masks last among them, and else in the order of the run.
  std::vector<Culprit> culprits;
  /// In the order in which they were first produced.
  std::vector<Range> values;
  /// Why some calls could not be run; empty if all could.
  std::string obstacle;
};

}  // namespace pt2opt
