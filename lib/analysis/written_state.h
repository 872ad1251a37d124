#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "analysis/analysis.h"

namespace pt2opt {

/// Tells which stored tensors are other names for state that changes. Such a tensor has to stay
/// even if the graph never uses it, since a caller may read the state through it, as transformers'
/// `generate` does with `key_cache_0`.
class WrittenState {
 public:
  WrittenState(const Program& program, const Analysis& analysis);

  /// Whether the program, or a caller through a result, may write to the tensor's storage.
  bool sharesStorageWith(const Tensor& tensor) const { return storages_.contains(tensor.storage); }

  /// Whether the tensor may have shared a storage with written state before the program was saved.
  /// A file keeps a buffer and a constant apart even if they were one tensor, and then only their
  /// equal bytes tell.
  bool mayHaveSharedWith(const Tensor& tensor) const;

 private:
  using Key = std::tuple<DType, int64_t, Dims>;

  /// Equal for tensors that may have been one: the dtype and the size of the storage, or the sizes
  /// where there is no storage.
  static Key keyOf(const Tensor& tensor);

  std::set<StoragePtr> storages_;
  std::map<Key, std::vector<Tensor>> written_;
};

}  // namespace pt2opt
