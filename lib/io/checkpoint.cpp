#include "io/checkpoint.h"

#include <fmt/format.h>

#include <filesystem>
#include <functional>

#include "io/encoding/foreign.h"
#include "io/encoding/json_reader.h"
#include "io/encoding/safetensors.h"
#include "io/pickled_tensor.h"
#include "support/limits.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

/// The file that transformers, diffusers or timm would load.
std::string weightsIn(const std::string& folder) {
  std::error_code failure;
  if (const std::string config = fs::path(folder) / "config.json"; fs::exists(config, failure)) {
    std::string named;
    within("config.json", [&] {
      JsonDocument(JsonText::of(*File::open(config)))
          .readMember("transformers_weights", [&](JsonValue& name) {
            if (!name.isNull()) named = readRelativePath(name);
          });
    });
    if (!named.empty()) return fs::path(folder) / named;
  }
  for (const char* name : {"model.safetensors", "diffusion_pytorch_model.safetensors",
                           "pytorch_model.bin", "diffusion_pytorch_model.bin"}) {
    for (const char* suffix : {"", ".index.json"}) {
      const fs::path path = fs::path(folder) / (std::string(name) + suffix);
      if (fs::exists(path, failure)) return path;
    }
  }
  throw inputError("is a folder without model.safetensors, pytorch_model.bin or an index of either",
                   "name the checkpoint's file");
}

class CheckpointReader {
 public:
  void read(const std::string& path, bool mayBeIndex) {
    const std::shared_ptr<const File> file = File::open(path);
    checkpoint.paths.push_back(path);
    within(path, [&] {
      const std::string start = startOf(*file);
      if (startsLikeSafetensors(start)) return add(readSafetensors(file));
      if (start.starts_with("PK")) return readPickled(*fileStorage({file, 0, file->size()}));
      if (!mayBeIndex || !startsLikeJson(start)) throw refusal(start);
      const ShardIndex index = ShardIndex::read(*file);
      checkpoint.keptFor = index.metadata;
      for (const std::string& shard : index.shards) {
        counts_ = [&](const std::string& key) { return index.takes(key, shard); };
        read(fs::path(path).parent_path() / shard, false);
      }
    });
  }

  Checkpoint checkpoint;

 private:
  static Error refusal(std::string_view start) {
    if (start.starts_with('\x80')) {
      return inputError("is a pickle, or a torch.save in the format from before PyTorch 1.6",
                        "load it in Python, and save it again with torch.save");
    }
    const Foreign foreign = identifyForeign(start);
    return inputError(fmt::format("is {}, not a checkpoint", foreign.what), foreign.wayOut);
  }

  void add(const std::string& key, const Tensor& tensor) {
    ++found_;
    if (counts_(key) && !checkpoint.tensors.emplace(key, tensor).second)
      throw inputError(fmt::format("tensor '{}' is in the checkpoint twice", key));
  }

  void add(const Safetensors& file) {
    for (const auto& [key, tensor] : file.tensors) add(key, tensor);
    checkpoint.keptFor.insert(file.metadata.begin(), file.metadata.end());
  }

  void readPickled(const Storage& saved) {
    if (const Entries entries = readZip(saved);
        !entries.contains("data.pkl") || entries.contains("constants.pkl")) {
      throw inputError("is a zip archive, but not one that torch.save wrote",
                       "pass a safetensors file, or a torch.save of the model's state_dict()");
    }
    PickleHeap heap;
    const size_t before = found_;
    collect(loadPickle(saved, heap), "", 0);
    if (found_ == before) {
      throw inputError(
          "holds no dict of tensors with values",
          "save the model's state_dict(), alone or in a dict, and not the model itself");
    }
  }

  /// Adds the tensors of a dict and of the dicts inside it. Anything else, such as the epoch or the
  /// settings, is passed over.
  void collect(const Pickled& dict, const std::string& prefix, int depth) {
    // A dict may hold itself, or one other dict many times over.
    constexpr int kDeepest = 8;
    constexpr size_t kLongestKey = 4096;
    for (size_t i = 0; i < dict.assigned.size() && depth < kDeepest; i += 2) {
      const Pickled& key = *dict.assigned[i];
      if (++visited_ > limits::kPickleObjects) throw inputError("the pickle nests too deeply");
      if (key.kind != Pickled::Kind::String || prefix.size() + key.text.size() > kLongestKey)
        continue;
      const std::optional<Stored> stored = toStored(*dict.assigned[i + 1]);
      if (!stored) {
        collect(*dict.assigned[i + 1], prefix + key.text + ".", depth + 1);
      } else if (!stored->tensor.fitsStorage()) {
        throw inputError(fmt::format("tensor '{}' does not fit its storage", key.text));
      } else if (stored->tensor.hasValues()) {
        add(prefix + key.text, stored->tensor);
      }
    }
  }

  /// Whether a tensor of the file that is being read is the copy to take.
  std::function<bool(const std::string&)> counts_ = [](const std::string&) { return true; };
  size_t found_ = 0;
  size_t visited_ = 0;
};

}  // namespace

Checkpoint Checkpoint::read(const std::string& path) {
  std::error_code ignored;
  CheckpointReader reader;
  const bool isFolder = fs::is_directory(path, ignored);
  reader.read(isFolder ? within(path, [&] { return weightsIn(path); }) : path, true);
  Checkpoint& read = reader.checkpoint;
  if (isFolder) read.paths.push_back(fs::path(path) / "config.json");
  std::erase_if(read.keptFor, [&](const auto& note) {
    return read.tensors.contains(note.first) || !read.tensors.contains(note.second);
  });
  return std::move(read);
}

}  // namespace pt2opt
