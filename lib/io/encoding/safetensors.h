#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/tensor/tensor.h"
#include "support/output_file.h"

namespace pt2opt {

class JsonValue;

using TextMap = std::map<std::string, std::string, std::less<>>;

/// Contiguous tensors that stay in their files until they are read.
struct Safetensors {
  std::map<std::string, Tensor, std::less<>> tensors;
  TextMap metadata;
  /// The files that were opened.
  std::vector<std::string> paths;
};

/// Reads one file, or all the shards that a `*.safetensors.index.json` lists.
Safetensors readSafetensors(const std::string& path);
Safetensors readSafetensors(const std::shared_ptr<const File>& file);

/// What an index says of the files that a checkpoint is split into.
struct ShardIndex {
  static ShardIndex read(const File& index);

  /// Whether the tensor `key` in the file `shard` counts. Of two copies, the listed one does.
  bool takes(std::string_view key, std::string_view shard) const;

  /// Relative to the folder of the index.
  std::set<std::string> shards;
  TextMap shardOfKey;
  /// Its entries that are strings, which mean what they do in the metadata of a single file.
  TextMap metadata;
};

/// The path that `name` gives for a file beside the JSON that it is in. Throws an input error if it
/// leads out of that folder.
std::string readRelativePath(JsonValue& name);

/// Whether `start`, the first bytes of a file, look like a safetensors header.
bool startsLikeSafetensors(std::string_view start);

/// Whether the `safetensors` package can load this dtype into PyTorch.
bool safetensorsHolds(DType dtype);

/// One tensor to write.
struct SafetensorsEntry {
  std::string key;
  DType dtype = DType::Float32;
  Dims sizes;
  /// Hands over its elements in row-major order, a piece at a time.
  std::function<void(FunctionRef<void(std::string_view)>)> stream;

  static SafetensorsEntry of(std::string key, const Tensor& tensor);
  int64_t bytes() const { return Tensor{dtype, Geometry::contiguous(sizes)}.bytes(); }
};

/// The key in the metadata for a digest of the file.
inline constexpr std::string_view kWeightsIdKey = "pt2opt_id";

/// Writes the tensors, and returns their digest. If `metadata` has kWeightsIdKey, which marks the
/// weights of a program, the digest is stored there. A tensor of a dtype that the format lacks is
/// written as bytes, with one more dimension.
std::string writeSafetensors(OutputFile& file, std::vector<SafetensorsEntry> entries,
                             TextMap metadata);

}  // namespace pt2opt
