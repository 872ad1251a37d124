#pragma once

#include <string>

#include "analysis/reason.h"

namespace pt2opt::precision {

/// Why something keeps its precision; false if it need not.
struct Obstacle {
  explicit operator bool() const { return reason != Reason::None; }

  Reason reason = Reason::None;
  std::string detail = {};
};

}  // namespace pt2opt::precision
