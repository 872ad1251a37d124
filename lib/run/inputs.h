#pragma once

#include <functional>
#include <string>
#include <vector>

#include "eval/backend.h"
#include "ir/program.h"

namespace pt2opt {

/// The inputs for one call. They are read or made when asked for, so many batches cost no memory.
struct Batch {
  /// For messages: a path, "the sample inputs", "generated inputs with s0=5".
  std::string label;
  /// The program may rightly reject what we made up.
  bool isGenerated = false;
  /// One datum per user input.
  std::function<std::vector<Datum>()> load;
  /// It has a size of 0 or 1, which many programs reject although their ranges allow it.
  bool isDoubtful = false;
};

/// One batch per safetensors or `torch.save` file; a folder stands for those in it, by name.
std::vector<Batch> batchesFrom(const Program& program, const std::vector<std::string>& paths);

/// The program's sample inputs, or else seeded random ones. With `variesSizes`, more batches follow
/// at other values of each dynamic size, the last of them at 1 and 0. `warn` hears why sample
/// inputs could not be used.
std::vector<Batch> defaultBatches(const Program& program, Backend& backend, bool variesSizes,
                                  FunctionRef<void(const std::string&)> warn);

}  // namespace pt2opt
