#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/tensor/tensor.h"

namespace pt2opt {

/// Tensors by name, as training saves them. They stay in their files until they are read.
struct Checkpoint {
  /// Reads a safetensors file, a `torch.save` of a dict, an index of shards of either kind, or the
  /// folder of a Hugging Face model.
  static Checkpoint read(const std::string& path);

  /// The keys of nested dicts are joined by dots.
  std::map<std::string, Tensor, std::less<>> tensors;
  /// `save_model` drops each name that shares its memory with another, and notes the one that it
  /// kept. That does not say that the two were equal: one may be a slice or a transpose.
  std::map<std::string, std::string, std::less<>> keptFor;
  /// The files that were opened.
  std::vector<std::string> paths;
};

}  // namespace pt2opt
