#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "eval/datum.h"

namespace pt2opt::aten {

c10::ScalarType toScalarType(DType wanted);
DType toDType(c10::ScalarType wanted);

/// Converts the arguments and results of one call, and keeps track of which share a storage.
class Boxer {
 public:
  /// On the meta device, tensors are boxed without their bytes.
  explicit Boxer(c10::DeviceType device) : device_(device) {}

  /// Converts `datum` as Python's binding would for a parameter of this type. Where the type is a
  /// list of a fixed `listLength`, a single item is repeated.
  c10::IValue box(const Datum& datum, const c10::TypePtr& type,
                  std::optional<int32_t> listLength = {});
  Datum unbox(const c10::IValue& value);

  /// Whether an unboxed tensor had a storage that no argument had.
  bool sawNewStorage() const { return sawNewStorage_; }
  /// Whether a boxed tensor requires gradients.
  bool sawRequiresGrad() const { return sawRequiresGrad_; }

 private:
  at::Tensor box(const Tensor& tensor);
  c10::IValue box(const Literal& literal, const c10::Type& type) const;
  Tensor unbox(const at::Tensor& tensor);

  c10::DeviceType device_;
  /// Room for the two maps, so that a usual call allocates nothing for them.
  std::array<std::byte, 1024> room_;
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};
  std::pmr::unordered_map<const Storage*, c10::Storage> boxed_{&arena_};
  std::pmr::unordered_map<const c10::StorageImpl*, StoragePtr> unboxed_{&arena_};
  bool sawNewStorage_ = false;
  bool sawRequiresGrad_ = false;
};

}  // namespace pt2opt::aten
