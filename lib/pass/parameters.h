#pragma once

#include <string>
#include <unordered_map>

#include "pass/log.h"

namespace pt2opt {

struct Session;

/// The parameters that a program had before a pipeline ran.
class OriginalParameters {
 public:
  explicit OriginalParameters(const Program& program);

  /// What became of the parameters that the session's program no longer has.
  ParameterChanges changesIn(const Session& session) const;

 private:
  std::unordered_map<std::string, bool> wasUsed_;
};

/// Adds the FQNs of the program's weights, and which of them are tied, to the session.
void rememberWeights(Session& session);

/// Records in the program what `set-weights` needs to know of the remembered weights: which ones
/// the run has built into other tensors or into the graph, whose values it has assumed, and which
/// tied names it has dropped.
void noteFateOfWeights(const Session& session);

}  // namespace pt2opt
