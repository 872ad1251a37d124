#pragma once

#include <string>

#include "analysis/reason.h"

namespace pt2opt {

/// Why a call or a tensor has to stay as it is. It converts to false if there is no reason.
struct Obstacle {
  explicit operator bool() const { return reason != Reason::None; }

  std::string_view text() const { return detail.empty() ? describe(reason).meaning : detail; }

  Reason reason = Reason::None;
  std::string detail = {};
};

}  // namespace pt2opt
