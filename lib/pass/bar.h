#pragma once

#include <optional>

namespace pt2opt {

/// The accuracy that a user demands of each float result. Each is the flag of `verify`, and the
/// option of the lossy passes, with that name.
struct Bar {
  bool isEmpty() const { return !minCosine && !minSnr && !maxKl && !minTop1; }

  std::optional<double> minCosine;
  std::optional<double> minSnr;
  std::optional<double> maxKl;
  std::optional<double> minTop1;
};

}  // namespace pt2opt
