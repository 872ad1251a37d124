#pragma once

#include <optional>
#include <string>

namespace pt2opt {

/// The accuracy that a user demands of each float result. Each is the flag of `verify`, and the
/// option of the lossy passes, with that name.
struct Bar {
  bool isEmpty() const { return !minCosine && !minSnr && !maxKl && !minTop1; }
  friend bool operator==(const Bar&, const Bar&) = default;

  std::optional<double> minCosine;
  std::optional<double> minSnr;
  std::optional<double> maxKl;
  std::optional<double> minTop1;
};

/// As the options spell it: "min-snr=20:max-kl=0.04".
std::string toString(const Bar& bar);

}  // namespace pt2opt
