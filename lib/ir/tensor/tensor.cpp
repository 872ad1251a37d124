#include "ir/tensor/tensor.h"

#include "support/sizes.h"

namespace pt2opt {

Tensor Tensor::blank(DType dtype, Geometry geometry) {
  const int64_t size =
      saturatingMultiply(saturatingAdd(geometry.offset, geometry.span()), itemSize(dtype));
  return {dtype, std::move(geometry), lazyStorage(size, [size] { return Bytes::zeros(size); })};
}

Tensor Tensor::fromBytes(DType dtype, Dims sizes, std::string_view content) {
  return {dtype, Geometry::contiguous(std::move(sizes)), memoryStorage(Bytes::copyOf(content))};
}

int64_t Tensor::bytes() const { return saturatingMultiply(geometry.numel(), itemSize(dtype)); }

bool Tensor::fitsStorage() const {
  return geometry.isValid() && (!hasValues() || extent().second <= storage->size());
}

std::pair<int64_t, int64_t> Tensor::extent() const {
  if (geometry.numel() == 0) return {0, 0};
  const int64_t first = saturatingMultiply(geometry.offset, itemSize(dtype));
  const int64_t last = saturatingAdd(first, saturatingMultiply(geometry.span(), itemSize(dtype)));
  return {first - (first % static_cast<int64_t>(kAlignment)), last};
}

Tensor Tensor::movedTo(StoragePtr part, int64_t firstByte) const {
  Tensor moved = *this;
  moved.storage = std::move(part);
  moved.geometry.offset =
      geometry.numel() == 0 ? 0 : geometry.offset - (firstByte / itemSize(dtype));
  return moved;
}

int64_t Tensor::footprint(bool keepsSurroundings) const {
  if (!hasValues()) return 0;
  const auto [first, last] = extent();
  return keepsSurroundings ? storage->size() : last - first;
}

Tensor Tensor::isolated(bool keepsSurroundings) const {
  const int64_t first = keepsSurroundings ? 0 : extent().first;
  return movedTo(sliceOf(storage, first, footprint(keepsSurroundings)), first);
}

Tensor bytesIn(const StoragePtr& storage) {
  return {DType::UInt8, Geometry::contiguous({storage->size()}), storage};
}

std::string toString(const Tensor& tensor) {
  return nameOf(tensor.dtype) + toString(tensor.geometry.sizes);
}

}  // namespace pt2opt
