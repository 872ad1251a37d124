#include "ir/tensor/geometry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "support/limits.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

/// Whether the dimensions, taken in this order from the innermost, lie back to back.
template <class Order>
bool isPacked(const Geometry& geometry, const Order& innermostFirst) {
  int64_t expected = 1;
  for (const size_t dim : innermostFirst) {
    if (geometry.sizes[dim] != 1 && geometry.strides[dim] != expected) return geometry.numel() == 0;
    expected = saturatingMultiply(expected, geometry.sizes[dim]);
  }
  return true;
}

}  // namespace

Geometry Geometry::contiguous(Dims sizes) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = stride;
    stride = saturatingMultiply(stride, std::max<int64_t>(sizes[dim], 1));
  }
  return {std::move(sizes), std::move(strides), 0};
}

bool Geometry::isValid() const {
  const auto isNegative = [](int64_t number) { return number < 0; };
  return sizes.size() == strides.size() && sizes.size() <= limits::kTensorRank && offset >= 0 &&
         std::ranges::none_of(sizes, isNegative) && std::ranges::none_of(strides, isNegative) &&
         numel() < kHuge && saturatingAdd(offset, span()) < kHuge;
}

int64_t Geometry::numel() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, saturatingMultiply);
}

int64_t Geometry::span() const {
  if (numel() == 0) return 0;
  int64_t span = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    span = saturatingAdd(span, saturatingMultiply(sizes[dim] - 1, strides[dim]));
  }
  return span;
}

bool Geometry::isContiguous() const {
  return isPacked(*this, std::views::iota(size_t{0}, sizes.size()) | std::views::reverse);
}

bool Geometry::isDense() const {
  std::vector<size_t> order = dimensionsByStride();
  std::ranges::reverse(order);
  return isPacked(*this, order);
}

bool Geometry::isBroadcast() const {
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return numel() > 0;
  }
  return false;
}

bool Geometry::looksChannelsLast() const {
  const size_t rank = sizes.size();
  if ((rank != 4 && rank != 5) || strides[1] == 0) return false;
  int64_t least = 0;
  // From the channels on, through the last dimension, out to the batch.
  for (size_t step = 0; step < rank; ++step) {
    const size_t dim = step == 0 ? 1 : step == rank - 1 ? 0 : rank - step;
    if (strides[dim] < least || (dim == 0 && least == strides[1])) return false;
    least = saturatingMultiply(strides[dim], sizes[dim]);
  }
  return true;
}

std::optional<Dims> Geometry::stridesAsView(const Dims& newSizes) const {
  if (numel() == 0 && newSizes == sizes) return strides;
  if (numel() == 0 || sizes.empty()) return contiguous(newSizes).strides;
  // From the innermost on, each run of old dimensions that lie back to back has to be covered by
  // whole new ones. A new dimension of size 1 goes with the run inside it.
  Dims result(newSizes.size());
  size_t next = newSizes.size();
  for (size_t dim = sizes.size(); dim > 0;) {
    const int64_t step = strides[dim - 1];
    int64_t run = sizes[--dim];
    while (dim > 0 && (sizes[dim - 1] == 1 || strides[dim - 1] == saturatingMultiply(run, step)))
      run *= sizes[--dim];
    int64_t covered = 1;
    while (next > 0 && (covered < run || newSizes[next - 1] == 1)) {
      result[--next] = saturatingMultiply(covered, step);
      covered = saturatingMultiply(covered, newSizes[next]);
    }
    if (covered != run) return std::nullopt;
  }
  return next == 0 ? std::optional(result) : std::nullopt;
}

std::vector<size_t> Geometry::dimensionsByStride() const {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::sort(order, {}, [&](size_t dim) { return std::pair(-strides[dim], dim); });
  return order;
}

bool addressAlike(const Geometry& a, const Geometry& b) {
  if (a.sizes != b.sizes) return false;
  for (size_t dim = 0; dim < a.sizes.size(); ++dim) {
    if (a.sizes[dim] != 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

std::string toString(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

}  // namespace pt2opt
