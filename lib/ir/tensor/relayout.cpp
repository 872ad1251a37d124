#include "ir/tensor/relayout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "support/sizes.h"

namespace pt2opt {
namespace {

/// One dimension of a copy, with its steps in bytes.
struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// Transposes a square of 16 bytes a side in registers: interleaving row i with row i + n/2, done
/// log2(n) times, is a transpose.
template <class Item, size_t... Lane>
void transposeSquare(const char* from, int64_t fromStep, char* to, int64_t toStep,
                     std::index_sequence<Lane...> /*lanes*/) {
  using Row [[gnu::vector_size(16)]] = Item;
  constexpr size_t kCount = sizeof...(Lane);
  constexpr int kRounds = std::countr_zero(kCount);
  Row rows[kCount];
#pragma GCC unroll 16
  for (size_t i = 0; i < kCount; ++i)
    std::memcpy(&rows[i], from + (static_cast<int64_t>(i) * fromStep), sizeof(Row));
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    Row mixed[kCount];
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount / 2; ++i) {
      const Row a = rows[i];
      const Row b = rows[i + (kCount / 2)];
      mixed[2 * i] = __builtin_shufflevector(a, b, ((Lane / 2) + (Lane % 2 * kCount))...);
      mixed[(2 * i) + 1] =
          __builtin_shufflevector(a, b, ((kCount / 2) + (Lane / 2) + (Lane % 2 * kCount))...);
    }
    std::memcpy(rows, mixed, sizeof rows);
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kCount; ++i)
    std::memcpy(to + (static_cast<int64_t>(i) * toStep), &rows[i], sizeof(Row));
}

/// Transposes a square of one cache line a side. The strides of weights are often powers of two, so
/// their rows evict each other from the cache. Going through two buffers touches each line once.
template <class Item>
void transposeTile(const char* from, int64_t fromStep, char* to, int64_t toStep) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kSide = kLine / sizeof(Item);
  constexpr int64_t kSquare = 16 / sizeof(Item);
  alignas(kLine) char read[kSide][kLine];
  alignas(kLine) char turned[kSide][kLine];
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(read[i], from + (i * fromStep), kLine);
  for (int64_t i = 0; i < kSide; i += kSquare) {
    for (int64_t j = 0; j < kSide; j += kSquare) {
      transposeSquare<Item>(&read[i][j * sizeof(Item)], kLine, &turned[j][i * sizeof(Item)], kLine,
                            std::make_index_sequence<kSquare>());
    }
  }
  for (int64_t i = 0; i < kSide; ++i) std::memcpy(to + (i * toStep), turned[i], kLine);
}

/// Copies a matrix in strips of columns: by tiles where it is a transpose of small items, and else
/// element by element.
template <class Item>
void copyPlane(const char* from, char* to, Axis rows, Axis columns) {
  constexpr int64_t kItem = sizeof(Item);
  constexpr int64_t kTile = 64 / kItem;
  for (int64_t left = 0; left < columns.size; left += kTile) {
    const int64_t right = std::min(left + kTile, columns.size);
    int64_t row = 0;
    if constexpr (kItem <= 4) {
      const bool isTranspose = rows.from == kItem && columns.to == kItem && right - left == kTile;
      for (; isTranspose && row + kTile <= rows.size; row += kTile) {
        transposeTile<Item>(from + (row * kItem) + (left * columns.from), columns.from,
                            to + (row * rows.to) + (left * kItem), rows.to);
      }
    }
    for (; row < rows.size; ++row) {
      for (int64_t column = left; column < right; ++column) {
        std::memcpy(to + (row * rows.to) + (column * columns.to),
                    from + (row * rows.from) + (column * columns.from), kItem);
      }
    }
  }
}

/// Loops over all axes but the last two, which it leaves to copyPlane().
void copyAxes(const char* from, char* to, std::span<const Axis> axes, int64_t itemSize) {
  if (axes.size() > 2) {
    for (int64_t i = 0; i < axes[0].size; ++i) {
      copyAxes(from + (i * axes[0].from), to + (i * axes[0].to), axes.subspan(1), itemSize);
    }
    return;
  }
  const auto copy = itemSize == 1   ? copyPlane<uint8_t>
                    : itemSize == 2 ? copyPlane<uint16_t>
                    : itemSize == 4 ? copyPlane<uint32_t>
                    : itemSize == 8 ? copyPlane<uint64_t>
                                    : copyPlane<std::array<uint64_t, 2>>;
  copy(from, to, axes[0], axes[1]);
}

/// Copies between two layouts of the same sizes, in the order in which the target lies in memory.
void copyElements(const char* from, const Geometry& source, char* to, const Geometry& target,
                  int64_t itemSize) {
  if (source.numel() == 0) return;
  // Two axes of size 1 come first, so that there is a plane even at a rank below 2.
  std::vector<Axis> axes(2);
  for (const size_t dim : target.dimensionsByStride()) {
    if (source.sizes[dim] == 1) continue;
    axes.push_back(
        {source.sizes[dim], source.strides[dim] * itemSize, target.strides[dim] * itemSize});
  }
  // The last axis has the smallest stride in the target. Put the one with the smallest stride in
  // the source next to it, so that the innermost plane is close together on both sides.
  if (axes.size() > 3) {
    const auto tightest =
        std::ranges::min_element(axes.begin() + 2, axes.end() - 1, {}, &Axis::from);
    std::iter_swap(tightest, axes.end() - 2);
  }
  copyAxes(from + (source.offset * itemSize), to + (target.offset * itemSize), axes, itemSize);
}

/// The storage of just the elements of a contiguous tensor.
StoragePtr elementsOf(const Tensor& tensor) {
  if (tensor.bytes() == tensor.storage->size()) return tensor.storage;
  const int64_t first = tensor.bytes() == 0 ? 0 : tensor.geometry.offset * itemSize(tensor.dtype);
  return sliceOf(tensor.storage, first, tensor.bytes());
}

}  // namespace

void streamElements(const Tensor& tensor, FunctionRef<void(std::string_view)> consume) {
  if (tensor.geometry.isContiguous()) {
    elementsOf(tensor)->stream(consume);
    return;
  }
  constexpr int64_t kPieceBytes = int64_t{1} << 20;
  constexpr int64_t kLeastRows = 256;
  const int64_t rows = tensor.geometry.sizes[0];
  const int64_t rowBytes = tensor.bytes() / rows;
  const int64_t step = std::min(rows, std::max(kLeastRows, kPieceBytes / rowBytes));
  const Bytes source = tensor.storage->read();
  const Bytes piece = Bytes::zeros(step * rowBytes);
  for (int64_t row = 0; row < rows; row += step) {
    Geometry part = tensor.geometry;
    part.sizes[0] = std::min(step, rows - row);
    part.offset += row * part.strides[0];
    copyElements(source.data(), part, piece.data(), Geometry::contiguous(part.sizes),
                 itemSize(tensor.dtype));
    consume(piece.view().substr(0, part.sizes[0] * rowBytes));
  }
}

Tensor withStrides(const Tensor& tensor, Dims strides) {
  Tensor relaid = tensor;
  relaid.geometry = {tensor.geometry.sizes, std::move(strides), 0};
  if (tensor.geometry.isContiguous() && relaid.geometry.isContiguous()) {
    relaid.storage = elementsOf(tensor);
    return relaid;
  }
  const int64_t size = saturatingMultiply(relaid.geometry.span(), itemSize(tensor.dtype));
  relaid.storage = lazyStorage(size, [tensor, size, target = relaid.geometry] {
    Bytes bytes = Bytes::zeros(size);
    copyElements(tensor.storage->read().data(), tensor.geometry, bytes.data(), target,
                 itemSize(tensor.dtype));
    return bytes;
  });
  return relaid;
}

void copyInto(const Tensor& target, const Tensor& source) {
  copyElements(source.storage->read().data(), source.geometry, target.storage->read().data(),
               target.geometry, itemSize(source.dtype));
}

Tensor asContiguous(const Tensor& tensor) {
  if (tensor.geometry.isContiguous()) return tensor;
  return withStrides(tensor, Geometry::contiguous(tensor.geometry.sizes).strides);
}

bool coversStorage(const Tensor& tensor) {
  return tensor.geometry.offset == 0 && tensor.geometry.isDense() &&
         tensor.bytes() == tensor.storage->size();
}

bool trimStorage(std::vector<Tensor*> tensors) {
  struct Part {
    int64_t first;
    int64_t last;
    std::vector<Tensor*> tensors;
  };
  if (!std::ranges::all_of(tensors, [](const Tensor* tensor) { return isKnown(tensor->dtype); }))
    return false;
  // Each dtype gets a payload of its own anyway.
  std::ranges::sort(
      tensors, {}, [](const Tensor* tensor) { return std::pair(tensor->dtype, tensor->extent()); });
  const StoragePtr whole = tensors.front()->storage;
  std::vector<Part> parts;
  for (Tensor* tensor : tensors) {
    const auto [first, last] = tensor->extent();
    if (parts.empty() || first > parts.back().last ||
        tensor->dtype != parts.back().tensors.back()->dtype) {
      parts.push_back({first, last, {}});
    }
    parts.back().last = std::max(parts.back().last, last);
    parts.back().tensors.push_back(tensor);
  }
  int64_t needed = 0;
  for (const Part& part : parts) needed += part.last - part.first;
  if (needed == whole->size() && parts.size() == 1) return false;
  for (const Part& part : parts) {
    const StoragePtr slice = sliceOf(whole, part.first, part.last - part.first);
    for (Tensor* tensor : part.tensors) *tensor = tensor->movedTo(slice, part.first);
  }
  return true;
}

bool haveSameElements(const Tensor& a, const Tensor& b) {
  if (a.dtype != b.dtype || a.geometry.sizes != b.geometry.sizes) return false;
  if (!a.hasValues() || !b.hasValues()) return a.hasValues() == b.hasValues();
  if (a.bytes() == 0 || (a.storage == b.storage && a.geometry == b.geometry)) return true;
  if (a.geometry.strides == b.geometry.strides && !a.geometry.isContiguous()) {
    // With equal strides, compare the memory as it lies, which needs no transpose and does not
    // expand a broadcast. A difference there proves nothing if the tensors have gaps.
    const auto spanOf = [](Tensor tensor) {
      tensor.geometry = {{tensor.geometry.span()}, {1}, tensor.geometry.offset};
      return tensor;
    };
    if (haveSameElements(spanOf(a), spanOf(b))) return true;
    if (a.geometry.isDense()) return false;
  }
  const Bytes bytes = elementsOf(asContiguous(b))->read();
  std::string_view rest = bytes.view();
  bool same = true;
  streamElements(a, [&](std::string_view piece) {
    same = same && rest.starts_with(piece);
    rest.remove_prefix(piece.size());
  });
  return same;
}

}  // namespace pt2opt
