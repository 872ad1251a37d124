#pragma once

#include <string>
#include <vector>

#include "check/difference.h"
#include "ir/program.h"

namespace pt2opt {

/// Compares the signatures of two programs, without running them.
struct InterfaceMatch {
  InterfaceMatch(const Program& a, const Program& b, const Tolerance& tolerance = {});

  /// Why one cannot be called in the place of the other; empty if it can.
  std::string inputFault;
  std::string resultFault;
  /// How the sizes that they accept differ; empty if they do not.
  std::string rangeFault;
  /// False if the leaves had to be matched by their order.
  bool knowsNesting = true;
  /// For each user input of the first, its place among those of the second. Keys decide, not order.
  std::vector<size_t> inputPlaces;
  std::vector<size_t> resultPlaces;
};

}  // namespace pt2opt
