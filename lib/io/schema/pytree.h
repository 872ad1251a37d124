#pragma once

#include <string>
#include <vector>

namespace pt2opt {

/// A node of a pytree, which is how PyTorch describes the nesting of arguments and results.
struct Pytree {
  bool isLeaf() const { return type.empty(); }
  /// Whether it is a dict in which the order of the keys does not count.
  bool isDict() const;
  bool isSequence() const;

  /// The class of a container, such as "builtins.tuple"; empty for a leaf.
  std::string type;
  /// What else tells containers of one type apart, such as the fields of a dataclass.
  std::string context;
  /// For any kind of dict: the key of each child, as JSON.
  std::vector<std::string> keys;
  std::vector<Pytree> children;
  /// For a leaf: its index in the flat order.
  size_t place = 0;
  /// The type and the context as the file has them, in JSON.
  std::string savedType = "null";
  std::string savedContext = "null";
};

/// Reads PyTorch's JSON, "[protocol, tree]", and counts the leaves in `leaves`, which starts at 0.
Pytree readPytree(const std::string& text, size_t& leaves);
std::string writePytree(const Pytree& tree);

/// Removes the leaf at `place`. False if it is not there, or its container cannot lose an item.
bool eraseLeaf(Pytree& tree, size_t place);

}  // namespace pt2opt
