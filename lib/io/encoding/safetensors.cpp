#include "io/encoding/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "io/encoding/foreign.h"
#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "ir/tensor/relayout.h"
#include "support/limits.h"
#include "support/sizes.h"
#include "support/text.h"
#include "support/threads.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr uint64_t kLengthBytes = sizeof(uint64_t);

struct Code {
  std::string_view name;
  DType dtype;
  /// False for a dtype that is in the format, but not yet in its PyTorch loader.
  bool loads = true;
};

constexpr auto kCodes = std::to_array<Code>({
    {"F64", DType::Float64},
    {"F32", DType::Float32},
    {"F16", DType::Float16},
    {"BF16", DType::BFloat16},
    {"I64", DType::Int64},
    {"I32", DType::Int32},
    {"I16", DType::Int16},
    {"I8", DType::Int8},
    {"U64", DType::UInt64},
    {"U32", DType::UInt32},
    {"U16", DType::UInt16},
    {"U8", DType::UInt8},
    {"BOOL", DType::Bool},
    {"C64", DType::Complex64},
    {"F8_E4M3", DType::Float8E4M3FN},
    {"F8_E5M2", DType::Float8E5M2},
    {"F8_E8M0", DType::Float8E8M0FNU, false},
    {"F8_E4M3FNUZ", DType::Float8E4M3FNUZ, false},
    {"F8_E5M2FNUZ", DType::Float8E5M2FNUZ, false},
});

/// Stands for a dtype that pt2opt lacks, such as the packed F4. Such a tensor is read as its bytes,
/// and fits no program, so it does harm only if a program asks for it.
constexpr auto kOtherDType = static_cast<DType>(0);

Tensor readEntry(JsonValue& json, const FileRange& data) {
  std::optional<DType> dtype;
  std::optional<Dims> sizes;
  Dims range;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "shape") sizes = member.integers();
    if (key == "data_offsets") range = member.integers();
    if (key != "dtype") return;
    const auto* code = std::ranges::find(kCodes, member.string(), &Code::name);
    dtype = code != kCodes.end() ? code->dtype : kOtherDType;
  });
  if (!dtype || !sizes || range.size() != 2)
    throw json.error("needs a dtype, a shape and two data_offsets");
  if (dtype == kOtherDType && range[0] >= 0 && range[1] >= range[0]) sizes = {range[1] - range[0]};
  Tensor tensor{*dtype, Geometry::contiguous(std::move(*sizes))};
  if (!tensor.geometry.isValid()) throw json.error("its shape is negative or too large");
  if (range[0] < 0 || range[1] < range[0] || range[1] - range[0] != tensor.bytes()) {
    throw json.error(fmt::format("data_offsets {} do not span the {} bytes of {}", toString(range),
                                 tensor.bytes(), toString(tensor)));
  }
  if (std::cmp_greater(range[1], data.size)) {
    throw json.error("lies past the end of the file, which is truncated",
                     "copy or download it again");
  }
  tensor.storage =
      fileStorage({data.file, data.offset + range[0], static_cast<uint64_t>(tensor.bytes())});
  return tensor;
}

void refuseOverlaps(const Safetensors& read) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> spans;
  for (const auto& [key, tensor] : read.tensors) {
    const FileRange& range = *tensor.storage->fileRange();
    if (range.size > 0) spans.emplace_back(range.offset, range.offset + range.size, key);
  }
  std::ranges::sort(spans);
  const auto first = std::ranges::adjacent_find(
      spans, [](const auto& a, const auto& b) { return std::get<1>(a) > std::get<0>(b); });
  if (first == spans.end()) return;
  throw inputError(fmt::format("the bytes of '{}' and '{}' overlap", std::get<2>(first[0]),
                               std::get<2>(first[1])));
}

std::string headerFor(const std::vector<SafetensorsEntry>& entries, const TextMap& metadata) {
  JsonWriter json;
  const auto writeNumber = [&](int64_t number) { json.integer(number); };
  json.object([&] {
    json.key(kMetadataKey).object([&] {
      for (const auto& [key, text] : metadata) json.key(key).string(text);
    });
    int64_t end = 0;
    for (const SafetensorsEntry& entry : entries) {
      const int64_t first = end;
      end = saturatingAdd(end, entry.bytes());
      json.key(entry.key).object([&] {
        json.key("dtype").string(std::ranges::find(kCodes, entry.dtype, &Code::dtype)->name);
        json.key("shape").array(entry.sizes, writeNumber);
        json.key("data_offsets").array(Dims{first, end}, writeNumber);
      });
    }
  });
  std::string header = json.finish();
  header.resize(roundUp(kLengthBytes + header.size(), kAlignment) - kLengthBytes, ' ');
  return std::string(bytesOf<uint64_t>(header.size())) + header;
}

}  // namespace

std::string readRelativePath(JsonValue& name) {
  const fs::path path = fs::path(replaceAll(name.string(), "\\", "/")).lexically_normal();
  if (path.empty() || path.is_absolute() || *path.begin() == ".." ||
      contains(path.string(), {"\0", 1})) {
    throw name.error(
        fmt::format("'{}' is outside the folder of the file that names it", path.string()));
  }
  return path;
}

ShardIndex ShardIndex::read(const File& index) {
  ShardIndex read;
  JsonDocument document(JsonText::of(index));
  const bool found = document.readMember("weight_map", [&](JsonValue& map) {
    map.members([&](std::string_view key, JsonValue& shard) {
      read.shardOfKey.emplace(key, *read.shards.insert(readRelativePath(shard)).first);
    });
  });
  if (!found) throw inputError("is JSON, but no safetensors index: it has no 'weight_map'");
  document.readMember("metadata", [&](JsonValue& metadata) {
    if (metadata.kind() != JsonValue::Kind::Object) return;
    metadata.members([&](std::string_view key, JsonValue& entry) {
      if (entry.kind() == JsonValue::Kind::String) read.metadata.emplace(key, entry.string());
    });
  });
  return read;
}

bool ShardIndex::takes(std::string_view key, std::string_view shard) const {
  const auto listed = shardOfKey.find(key);
  return listed == shardOfKey.end() || listed->second == shard;
}

bool startsLikeSafetensors(std::string_view start) {
  return start.size() > kLengthBytes && start[kLengthBytes] == '{' &&
         loadNumber<uint64_t>(start.data()) <= UINT32_MAX;
}

bool safetensorsHolds(DType dtype) {
  const auto* code = std::ranges::find(kCodes, dtype, &Code::dtype);
  return code != kCodes.end() && code->loads;
}

Safetensors readSafetensors(const std::shared_ptr<const File>& file) {
  const std::string start = startOf(*file);
  if (!startsLikeSafetensors(start)) {
    const Foreign foreign = identifyForeign(start);
    const bool isZip = start.starts_with("PK");
    throw inputError(fmt::format("is {}, not a safetensors file",
                                 isZip ? "a zip archive such as torch.save writes" : foreign.what),
                     isZip ? "save the tensors with safetensors.torch.save_file" : foreign.wayOut);
  }
  const auto length = loadNumber<uint64_t>(start.data());
  if (length > limits::kSafetensorsHeaderBytes)
    throw inputError("its header is larger than safetensors allows");
  if (length > file->size() - kLengthBytes)
    throw inputError("is truncated inside its header", "copy or download it again");
  const FileRange data{file, kLengthBytes + length, file->size() - kLengthBytes - length};

  Safetensors read{.paths = {file->path()}};
  JsonDocument(file->readText(kLengthBytes, length)).read([&](JsonValue& header) {
    header.members([&](std::string_view key, JsonValue& entry) {
      if (key != kMetadataKey) {
        if (!read.tensors.emplace(key, readEntry(entry, data)).second)
          throw entry.error("is in the file twice");
      } else if (!entry.isNull()) {
        entry.members([&](std::string_view name, JsonValue& text) {
          read.metadata.emplace(name, text.string());
        });
      }
    });
  });
  refuseOverlaps(read);
  return read;
}

Safetensors readSafetensors(const std::string& path) {
  const std::shared_ptr<const File> file = File::open(path);
  const std::string start = startOf(*file);
  if (startsLikeSafetensors(start) || !startsLikeJson(start))
    return within(path, [&] { return readSafetensors(file); });

  const ShardIndex index = within(path, [&] { return ShardIndex::read(*file); });
  Safetensors all{.metadata = index.metadata, .paths = {path}};
  for (const std::string& name : index.shards) {
    const std::string shardPath = fs::path(path).parent_path() / name;
    Safetensors shard = within(shardPath, [&] { return readSafetensors(File::open(shardPath)); });
    std::erase_if(shard.tensors,
                  [&](const auto& entry) { return !index.takes(entry.first, name); });
    all.tensors.merge(shard.tensors);
    if (!shard.tensors.empty()) {
      throw inputError(
          fmt::format("{}: tensor '{}' is in two shards", path, shard.tensors.begin()->first));
    }
    all.metadata.merge(shard.metadata);
    all.paths.push_back(shardPath);
  }
  return all;
}

SafetensorsEntry SafetensorsEntry::of(std::string key, const Tensor& tensor) {
  return {std::move(key), tensor.dtype, tensor.geometry.sizes,
          [tensor](auto consume) { streamElements(tensor, consume); }};
}

std::string writeSafetensors(OutputFile& file, std::vector<SafetensorsEntry> entries,
                             TextMap metadata) {
  // The format allows no padding between tensors. Those whose size is a multiple of kAlignment go
  // first, so that they stay aligned and can be mapped. Wider items go before narrower ones, so
  // that every tensor is aligned at least to its item size.
  std::ranges::stable_sort(entries, {}, [](const SafetensorsEntry& entry) {
    return std::pair(entry.bytes() % static_cast<int64_t>(kAlignment) != 0, -itemSize(entry.dtype));
  });
  for (SafetensorsEntry& entry : entries) {
    if (entry.key == kMetadataKey)
      throw inputError("safetensors cannot hold a tensor named " + entry.key);
    if (safetensorsHolds(entry.dtype)) continue;
    entry.sizes.push_back(itemSize(entry.dtype));
    entry.dtype = DType::UInt8;
  }
  // The digest covers the data, but stands in the header. So the header is written with zeros in
  // its place, and again at the end.
  metadata["format"] = "pt";
  const auto id = metadata.find(kWeightsIdKey);
  if (id != metadata.end()) id->second.assign(16, '0');
  const std::string draft = headerFor(entries, metadata);
  const uint64_t start = file.position();
  file.append(draft);

  std::vector<uint64_t> offsets;
  for (const SafetensorsEntry& entry : entries) offsets.push_back(file.skip(entry.bytes()));
  // While one thread writes, the other transposes and computes CRCs. More threads would only wait
  // for the file.
  std::vector<uint32_t> crcs(entries.size());
  forEachInParallel(entries.size(), 2, [&](size_t i) {
    entries[i].stream([&](std::string_view bytes) {
      crcs[i] = crc32Of(bytes, crcs[i]);
      file.overwrite(std::exchange(offsets[i], offsets[i] + bytes.size()), bytes);
    });
  });
  uint32_t crc = 0;
  for (const uint32_t own : crcs) crc = crc32Of(bytesOf(own), crc);
  std::string digest = fmt::format("{:08x}{:08x}", crc32Of(draft), crc);
  if (id != metadata.end()) id->second = digest;
  file.overwrite(start, headerFor(entries, metadata));
  return digest;
}

}  // namespace pt2opt
