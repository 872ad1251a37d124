#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// What `set-weights` has to know of a state_dict, and can no longer see once a pass has run. It is
/// saved under the key `pt2opt` of the weights config, which PyTorch ignores.
struct WeightNotes {
  /// Where a tensor that has lost its values lay in its storage.
  struct View {
    /// The same for all on one storage.
    std::string storage;
    Geometry geometry;
  };

  static WeightNotes of(const Program& program);
  /// Leaves out whatever the program shows by itself.
  void writeTo(Program& program) const;

  /// Adds the names that are one tensor in the program as it is now.
  void addTiesOf(const Program& program);

  /// The weights that were built into other tensors or into the graph, or merged with equal ones.
  std::set<std::string> folded;
  /// Names of one tensor. The program may have only some of them left.
  std::set<std::vector<std::string>> ties;
  std::map<std::string, View> views;
};

/// Whether it is of the state_dict, and not a tensor that a pass has made.
bool isInCheckpoints(const std::string& fqn, const Stored& stored);

/// Whether it has the name of a tensor that a pass has computed from other stored ones.
bool namesFoldedTensor(const std::string& fqn);

}  // namespace pt2opt
