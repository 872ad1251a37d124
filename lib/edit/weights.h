#pragma once

#include <string>
#include <vector>

#include "io/schema/weight_notes.h"

namespace pt2opt {

/// One tensor of a program, which tied weights have several names for.
struct Weight {
  /// Its FQNs in the program.
  std::vector<std::string> fqns;
  /// Those, and any that it had before a pass dropped them. A checkpoint may use any of them.
  std::vector<std::string> names;
  DType dtype = DType::Float32;
  /// Where it lies in its storage.
  Geometry geometry;
  /// The same for weights that are different views of one storage.
  size_t storage = 0;
};

/// All stored tensors but pickled ones. `ties` are pairs of names that the user says are one
/// tensor.
std::vector<Weight> weightsOf(const Program& program, const WeightNotes& notes,
                              const std::vector<std::vector<std::string>>& ties);

}  // namespace pt2opt
