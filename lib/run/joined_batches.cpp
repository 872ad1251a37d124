#include "run/joined_batches.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "io/encoding/safetensors.h"
#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

using Piece = JoinedBatches::Piece;

/// Nothing if the pieces do not fit together.
std::optional<Dims> joinedSizes(const std::vector<Piece>& pieces) {
  const Piece& first = pieces.front();
  Dims joined = first.sizes.empty() ? Dims{0} : first.sizes;
  joined[0] = 0;
  for (const auto& [dtype, sizes, batch, offset] : pieces) {
    if (dtype != first.dtype || sizes.size() != first.sizes.size()) return std::nullopt;
    if (!sizes.empty() && !std::equal(sizes.begin() + 1, sizes.end(), joined.begin() + 1))
      return std::nullopt;
    joined[0] += sizes.empty() ? 1 : sizes[0];
  }
  return joined;
}

SafetensorsEntry entryOf(std::string key, Dims sizes, std::span<const Piece> pieces,
                         const FileRange& scratch) {
  return {
      std::move(key), pieces.front().dtype, std::move(sizes), [pieces, &scratch](auto consume) {
        for (const Piece& piece : pieces) {
          const int64_t size = Tensor{piece.dtype, Geometry::contiguous(piece.sizes)}.bytes();
          fileStorage({scratch.file, piece.offset, static_cast<uint64_t>(size)})->stream(consume);
        }
      }};
}

}  // namespace

void JoinedBatches::add(const std::string& name, const Tensor& tensor, size_t batch) {
  const auto [place, isNew] = places_.try_emplace(name, series_.size());
  if (isNew) series_.emplace_back().first = name;
  series_[place->second].second.push_back(
      {tensor.dtype, tensor.geometry.sizes, batch, scratch_.position()});
  streamElements(tensor, [&](std::string_view bytes) { scratch_.append(bytes); });
}

std::vector<std::pair<std::string, std::string>> JoinedBatches::writeTo(OutputFile& file) {
  const FileRange scratch = scratch_.writtenSince(0);
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, pieces] : series_) {
    if (const std::optional<Dims> sizes = joinedSizes(pieces)) {
      entries.push_back(entryOf(name, *sizes, pieces, scratch));
      continue;
    }
    // A loop produces a value several times in one batch.
    std::map<size_t, int> occurrences;
    for (const Piece& piece : pieces) {
      const int earlier = occurrences[piece.batch]++;
      std::string key = fmt::format("{}/{}", name, piece.batch);
      if (earlier > 0) key += fmt::format(".{}", earlier);
      while (places_.contains(key)) key += '\'';
      entries.push_back(entryOf(std::move(key), piece.sizes, {&piece, 1}, scratch));
    }
  }
  std::vector<std::pair<std::string, std::string>> written;
  for (const SafetensorsEntry& entry : entries)
    written.emplace_back(entry.key, nameOf(entry.dtype) + toString(entry.sizes));
  writeSafetensors(file, std::move(entries), {});
  return written;
}

}  // namespace pt2opt
