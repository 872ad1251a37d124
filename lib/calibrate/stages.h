#pragma once

#include <vector>

#include "analysis/analysis.h"
#include "ir/ops/layer.h"

namespace pt2opt {

/// The calls of a program, cut in front of some of its linear layers, so that all batches can go
/// through one stage before any goes through the next.
///
/// This is loop distribution, with the batches as the loop. A batch sees what the one before it has
/// written to the state, so all calls that touch one tensor of the state have to share a stage.
/// Those of a key-value cache do. Those of a position counter are spread over the model, and are
/// hoisted into the first stage. If a layer lies among them, as in a recurrent cell, the program
/// cannot be cut and is one stage.
struct Stages {
  /// A call, or for the program's exit the write of one output back to the state.
  struct Step {
    const Node* call;
    size_t output = 0;
    /// The values that no later step reads, and that are no results.
    std::vector<const Value*> dying = {};
  };

  struct Stage {
    /// The layers in front of which it starts, and their index among the groups. The first stage
    /// has none.
    std::vector<Layer> layers = {};
    size_t group = 0;
    std::vector<Step> steps = {};
  };

  /// Each group holds layers that read the same input. No stage starts at one that is under control
  /// flow.
  Stages(const Program& program, const Analysis& analysis,
         const std::vector<std::vector<Layer>>& groups);

  /// The calls of a `no_grad` region are steps like any other. So an input of its body stands for
  /// the operand, and its result for the output of the body.
  const Value& canonical(const Value& value) const {
    return sameAs.get(value) != nullptr ? *sameAs.get(value) : value;
  }
  /// The stage in which a call is made, or the one that starts at its group.
  size_t stageOf(const Node& call) const;

  std::vector<Stage> all;
  IdMap<Value, const Value*> sameAs;
  IdMap<Node, std::optional<size_t>> places;
};

}  // namespace pt2opt
