#pragma once

#include <map>
#include <string>

#include "eval/backend.h"
#include "ir/program.h"

namespace pt2opt {

/// The FQNs of the stored tensors that the program reads, and that have no values.
std::vector<std::string> tensorsWithoutValues(const Program& program);

/// Made-up values for such tensors, so that two programs without weights can still be compared.
class SeededWeights {
 public:
  /// A copy of `program` that can be run. An FQN gets the same values in every copy. Throws an
  /// input error if they would take too much memory.
  Program fill(const Program& program, Backend& backend);

 private:
  std::map<std::string, Tensor> made_;
  int64_t bytes_ = 0;
};

}  // namespace pt2opt
