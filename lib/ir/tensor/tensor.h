#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

#include "ir/literal.h"
#include "ir/tensor/dtype.h"
#include "ir/tensor/geometry.h"
#include "ir/tensor/storage.h"

namespace pt2opt {

/// A view of a storage: a weight in a file and an activation in the interpreter alike.
struct Tensor {
  DType dtype = DType::Float32;
  Geometry geometry;
  /// Null for a tensor without values: one on the meta device, or saved from a fake one.
  StoragePtr storage;
  Device device;
  /// Kept although nothing is differentiated, since `matmul` picks its kernel by it.
  bool requiresGrad = false;
  /// LibTorch's lazy flags. No format holds them, so a stored tensor never has them set.
  bool isConjugate = false;
  bool isNegated = false;
  /// Only a value of a run can be sparse. Its storage then has no bytes to read, and only the back
  /// end that made it can look inside.
  Layout layout = Layout::Strided;

  /// Reads as zeros, and costs no memory until it is read.
  static Tensor blank(DType dtype, Geometry geometry);
  /// A contiguous tensor with a copy of `content`.
  static Tensor fromBytes(DType dtype, Dims sizes, std::string_view content);

  bool hasValues() const { return storage != nullptr; }
  /// The size of its elements, wherever they lie.
  int64_t bytes() const;
  /// Whether the geometry is valid and stays inside the storage.
  bool fitsStorage() const;
  /// The part of the storage that holds the elements, as [first, last) in bytes. It starts on an
  /// aligned boundary, so that cutting it out does not change how kernels round.
  std::pair<int64_t, int64_t> extent() const;
  /// This tensor on another storage, `part`, which holds the bytes of its own from `firstByte` on.
  Tensor movedTo(StoragePtr part, int64_t firstByte) const;
  /// The size of extent() in bytes, or with `keepsSurroundings` that of the whole storage.
  int64_t footprint(bool keepsSurroundings = false) const;
  /// A copy with the same strides, on a storage of its own that holds just its footprint(). Pass
  /// `keepsSurroundings` if an operator such as `as_strided` may read the storage around it.
  Tensor isolated(bool keepsSurroundings = false) const;
};

/// One argument of a call, however deeply the caller has nested it.
using Leaf = std::variant<Literal, Tensor>;

/// All of a storage, as a tensor of bytes.
Tensor bytesIn(const StoragePtr& storage);

/// "float32[2, 3]".
std::string toString(const Tensor& tensor);

}  // namespace pt2opt
