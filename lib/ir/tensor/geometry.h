#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace pt2opt {

using Dims = std::vector<int64_t>;

/// Where a tensor's elements lie in its storage. Everything counts elements, not bytes.
struct Geometry {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;

  static Geometry contiguous(Dims sizes);

  /// No negative numbers, as many strides as sizes, and nothing that overflows.
  bool isValid() const;
  int64_t numel() const;
  /// The distance from the first element to just past the last.
  int64_t span() const;
  bool isContiguous() const;
  /// Some permutation of it is contiguous: no gaps and no overlaps.
  bool isDense() const;
  /// A stride of 0 repeats elements.
  bool isBroadcast() const;
  /// LibTorch's guess at the memory format, by which convolutions and pools choose theirs. Unlike
  /// the tests above, it goes by the strides of dimensions of size 1 too.
  bool looksChannelsLast() const;
  /// The strides that `view(newSizes)` gives; nothing where it fails and `reshape` copies.
  std::optional<Dims> stridesAsView(const Dims& newSizes) const;
  /// The dimensions, from the largest stride to the smallest.
  std::vector<size_t> dimensionsByStride() const;

  friend bool operator==(const Geometry&, const Geometry&) = default;
};

/// Whether both have the same sizes and strides, but for the strides of dimensions of size 1.
bool addressAlike(const Geometry& a, const Geometry& b);

/// "[2, 3]".
std::string toString(const Dims& dims);

}  // namespace pt2opt
