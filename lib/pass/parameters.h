#pragma once

#include <string>
#include <unordered_map>

#include "pass/log.h"

namespace pt2opt {

/// The parameters that a program had before a pipeline ran.
class ParameterRoll {
 public:
  explicit ParameterRoll(const Program& program);

  /// What became of those that `program` no longer has.
  ParameterChanges changesIn(const Program& program, const Log& log) const;

 private:
  std::unordered_map<std::string, bool> wasUsed_;
};

}  // namespace pt2opt
