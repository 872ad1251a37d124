#pragma once

#include <string>
#include <vector>

#include "io/schema/weight_notes.h"

namespace pt2opt {

/// One stored tensor of a program. If it is tied, it has several names.
struct Weight {
  /// Its FQNs in the program.
  std::vector<std::string> fqns;
  /// The FQNs, and any that a pass has dropped. A checkpoint may use any of these names.
  std::vector<std::string> names;
  DType dtype = DType::Float32;
  /// Where it lies in its storage.
  Geometry geometry;
  /// Numbers the storages: weights that are different views of one have the same number.
  size_t storage = 0;
};

/// Batch norms count their batches in this buffer. PyTorch loads checkpoints that lack it.
bool isBatchCounter(const Weight& weight);

/// All stored tensors but pickled ones. `ties` are pairs of names that the user says are one
/// tensor.
std::vector<Weight> weightsOf(const Program& program, const WeightNotes& notes,
                              const std::vector<std::vector<std::string>>& ties);

}  // namespace pt2opt
