#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt {

/// Tells which tensors are names for state that changes. A caller may read such state under a name
/// that the graph never uses, as transformers' `generate` does with `key_cache_0`.
class WrittenState {
 public:
  WrittenState(const Program& program, const Analysis& analysis);

  /// Whether the program, or a caller through a result, may write to the tensor's storage.
  bool sharesStorageWith(const Tensor& tensor) const { return storages_.contains(tensor.storage); }

  /// Whether it did so before it was saved. A file keeps a buffer and a constant apart even if they
  /// were one tensor, and then only their equal bytes tell.
  bool mayHaveSharedWith(const Tensor& tensor) const;

 private:
  using Key = std::tuple<DType, int64_t, Dims>;

  /// Tensors without values have only their sizes to go by.
  static Key keyOf(const Tensor& tensor);

  std::set<StoragePtr> storages_;
  std::map<Key, std::vector<Tensor>> written_;
};

}  // namespace pt2opt
