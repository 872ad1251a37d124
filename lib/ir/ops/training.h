#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// The argument by which a call behaves as it does in training.
struct TrainingSwitch {
  /// Empty if the operator is only for training.
  std::string_view parameter;
  /// What a module in eval mode passes.
  Literal inEvalMode;
};

/// Nothing if the call computes the same in eval mode. That is so for a dropout at a rate of 0, and
/// for a norm without running statistics.
std::optional<TrainingSwitch> trainingSwitchOf(const Node& call);

/// The calls that have such a switch, in order.
std::vector<Node*> callsInTrainingMode(const Program& program);

}  // namespace pt2opt
