#pragma once

#include <string>
#include <unordered_map>

#include "pass/log.h"

namespace pt2opt {

struct Session;

/// The parameters that a program had before a pipeline ran.
class ParameterRoll {
 public:
  explicit ParameterRoll(const Program& program);

  /// What became of those that the session's program no longer has.
  ParameterChanges changesIn(const Session& session) const;

 private:
  std::unordered_map<std::string, bool> wasUsed_;
};

/// Records in the program which of Session::weights the run has built into other tensors or into
/// the graph, so that `set-weights` can refuse it later.
void noteFoldedWeights(const Session& session);

}  // namespace pt2opt
