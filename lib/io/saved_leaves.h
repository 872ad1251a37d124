#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/tensor/tensor.h"

/// The arguments of a call in a `torch.save`: sample inputs, or a batch that the user gives.
namespace pt2opt {

/// A tensor or number found in a `torch.save`, with the dict keys that lead to it.
struct SavedLeaf {
  std::vector<std::string> keys;
  Leaf value;
  /// Whether the root of the file is a dict, and this is directly one of its values.
  bool isTopLevelMember = false;
};

/// The leaves of any nest of tuples, lists and dicts, in order. A fake tensor comes without values,
/// and without a type.
std::vector<SavedLeaf> readSavedLeaves(const Storage& saved);

/// A `torch.save` with the same nesting as `saved`, and with `leaves` in the place of its own. An
/// empty optional removes its leaf. Throws an input error unless there is one entry per leaf.
StoragePtr withLeaves(const Storage& saved, const std::vector<std::optional<Leaf>>& leaves);

/// The `(args, kwargs)` of a call that passes these by position.
StoragePtr savePositional(const std::vector<Leaf>& leaves);

}  // namespace pt2opt
