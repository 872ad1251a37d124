#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// Facts about the original that `set-weights` and `extract` need, and that the program no longer
/// shows once passes have run. They are saved under the key `pt2opt` of the weights config, which
/// PyTorch ignores.
struct WeightNotes {
  /// Where a tensor that has lost its values lay in its storage.
  struct View {
    /// A name for the storage, which is the same for all tensors that shared it.
    std::string storage;
    Geometry geometry;
  };

  /// Tells whether a tensor has certain values, without holding them.
  struct Checksum {
    static Checksum of(const Tensor& tensor);
    friend bool operator==(const Checksum&, const Checksum&) = default;

    DType dtype = DType::Float32;
    uint32_t crc = 0;
  };

  static WeightNotes of(const Program& program);
  /// Saves the notes in the program, except for the ties and views that its tensors still show.
  void writeTo(Program& program) const;

  /// Adds to `ties` each set of FQNs that are one tensor in the program as it is now.
  void addTiesOf(const Program& program);
  /// Adds to `possibleViews` what the program shows as it is now.
  void addPossibleViewsOf(const Program& program);

  /// The weights that were built into other tensors or into the graph, or merged with equal ones.
  std::set<std::string> folded;
  /// The tensors on whose values a pass has based a decision. They may be set only to the same.
  std::map<std::string, Checksum> assumed;
  /// If `mixed-precision` has calibrated: the largest magnitude that it let into float16.
  std::optional<double> float16Threshold;
  /// A file keeps the state_dict and the other tensors apart, even if they shared a storage. This
  /// maps each other tensor whose storage has the very bytes of a weight's to that weight.
  std::map<std::string, std::string> possibleViews;
  /// The paths of the modules that no longer take, or give, the tensors that they did.
  std::set<std::string> modulesWithOtherInputs;
  std::set<std::string> modulesWithOtherResults;
  /// Each entry lists the FQNs of one tied tensor. The program may have only some of them left.
  std::set<std::vector<std::string>> ties;
  std::map<std::string, View> views;
};

/// Whether a checkpoint of the original model has this tensor: it is in the state_dict, and no pass
/// has made it.
bool isInCheckpoints(const std::string& fqn, const Stored& stored);

/// Whether it has the name of a tensor that a pass has computed from other stored ones.
bool namesFoldedTensor(const std::string& fqn);

}  // namespace pt2opt
