#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ir/tensor/tensor.h"
#include "support/output_file.h"

namespace pt2opt {

/// Collects named tensors over several batches, for one safetensors file. They go to a scratch file
/// as they come, so any number of them fits in memory.
class JoinedBatches {
 public:
  explicit JoinedBatches(const std::string& scratchFolder)
      : scratch_(File::scratch(scratchFolder)) {}

  /// The tensor has to be dense and without lazy flags, as Backend::resolved() leaves it.
  void add(const std::string& name, const Tensor& tensor, size_t batch);

  /// Joins the batches of each name along dimension 0, and stacks those that have no dimension.
  /// Where their other sizes differ, each is written as `NAME/BATCH`.
  /// Returns the key and the type of each tensor in the file.
  std::vector<std::pair<std::string, std::string>> writeTo(OutputFile& file);

  /// One tensor in the scratch file.
  struct Piece {
    DType dtype;
    Dims sizes;
    size_t batch;
    uint64_t offset;
  };

 private:
  OutputFile scratch_;
  /// In the order in which they first came.
  std::vector<std::pair<std::string, std::vector<Piece>>> series_;
  std::unordered_map<std::string, size_t> places_;
};

}  // namespace pt2opt
