#include "precision/weight_rows.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <mutex>
#include <numeric>

#include "edit/cast_storage.h"
#include "ir/tensor/relayout.h"
#include "support/threads.h"

namespace pt2opt::precision {
namespace {

/// The elements as row-major float32, in a storage of which any part is quick to peek at.
StoragePtr floatsOf(const Tensor& matrix, Backend& backend) {
  Tensor rows = withStrides(matrix, Geometry::contiguous(matrix.geometry.sizes).strides);
  if (rows.storage->fileRange() == nullptr) rows.storage = memoryStorage(rows.storage->read());
  return rows.dtype == DType::Float32 ? rows.storage
                                      : castOnDemand(rows, DType::Float32, backend).storage;
}

}  // namespace

int64_t columnsOf(const Tensor& matrix) {
  const Dims& sizes = matrix.geometry.sizes;
  return std::accumulate(sizes.begin() + 1, sizes.end(), int64_t{1}, std::multiplies());
}

void forEachBlockOfRows(const Tensor& matrix, Backend& backend, BlockReader read) {
  // Small enough to stay in the cache, and for LibTorch to cast a block on the calling thread.
  constexpr int64_t kBlockElements = 32'000;
  constexpr auto kFloatBytes = static_cast<int64_t>(sizeof(float));
  if (matrix.geometry.numel() == 0) return;
  const int64_t rows = matrix.geometry.sizes[0];
  const int64_t columns = columnsOf(matrix);
  const int64_t step = std::max<int64_t>(1, kBlockElements / columns);
  const int64_t blocks = (rows + step - 1) / step;
  const StoragePtr floats = floatsOf(matrix, backend);
  // peek() does not verify the checksum, so task 0 does that while the others read.
  forEachInParallel(blocks + 1, blocks > 1 ? INT_MAX : 1, [&](size_t task) {
    if (task == 0) return floats->check();
    const int64_t first = static_cast<int64_t>(task - 1) * step;
    const int64_t count = std::min(step, rows - first) * columns;
    const std::string bytes = floats->peek(first * columns * kFloatBytes, count * kFloatBytes);
    read(first, {reinterpret_cast<const float*>(bytes.data()), static_cast<size_t>(count)});
  });
}

void forEachSlabOfRows(const Tensor& matrix, FunctionRef<void(int64_t, const Tensor&)> read) {
  constexpr int64_t kSlabRows = 1024;
  const int64_t rows = matrix.geometry.sizes[0];
  for (int64_t first = 0; first < rows; first += kSlabRows) {
    Tensor slab = matrix;
    slab.geometry.sizes[0] = std::min(kSlabRows, rows - first);
    slab.geometry.offset += first * matrix.geometry.strides[0];
    if (matrix.storage->fileRange() != nullptr) {
      if (slab.geometry.isContiguous()) slab = withStrides(slab, slab.geometry.strides);
      // A storage that is read often stays mapped, and so in the end would all of the model.
      slab.storage = memoryStorage(slab.storage->readCopy());
    }
    read(first, slab);
  }
}

Tensor vectorOf(std::span<const float> numbers) {
  return Tensor::fromBytes(DType::Float32, {std::ssize(numbers)}, bytesOfAll(numbers));
}

Tensor matrixOf(std::span<const float> rows, int64_t columns) {
  return Tensor::fromBytes(DType::Float32, {std::ssize(rows) / columns, columns}, bytesOfAll(rows));
}

float largestMagnitude(std::span<const float> numbers) {
  // Without their signs, floats are ordered like their bits, and NaN comes after infinity.
  int32_t most = 0;
#pragma omp simd reduction(max : most)
  for (size_t i = 0; i < numbers.size(); ++i) {  // NOLINT(modernize-loop-convert)
    const int32_t bits = std::bit_cast<int32_t>(numbers[i]) & INT32_MAX;
    most = bits > most ? bits : most;
  }
  return std::bit_cast<float>(most);
}

Magnitude magnitudeOf(const Tensor& tensor, Backend& backend) {
  // Order does not matter here, so a transposed tensor need not be copied.
  Tensor column = tensor.geometry.isDense() ? tensor : asContiguous(tensor);
  column.geometry = {{tensor.geometry.numel(), 1}, {1, 1}, column.geometry.offset};
  Magnitude all;
  std::mutex mutex;
  forEachBlockOfRows(column, backend, [&](int64_t /*firstRow*/, std::span<const float> block) {
    float largest = largestMagnitude(block);
    const bool isFinite = std::isfinite(largest);
    if (!isFinite) {
      largest = 0;
      for (const float number : block)
        largest = std::max(largest, std::isfinite(number) ? std::abs(number) : 0);
    }
    const std::scoped_lock lock(mutex);
    all = {std::max(all.largest, largest), all.isFinite && isFinite};
  });
  return all;
}

Error nonFiniteWeight(const std::string& fqn) {
  return inputError("the weight '" + fqn + "' holds NaN or infinity",
                    "mend the checkpoint, or leave it as it is with keep=" + fqn);
}

}  // namespace pt2opt::precision
