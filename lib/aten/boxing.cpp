#include "aten/boxing.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "support/error.h"

namespace pt2opt::aten {
namespace {

using c10::ScalarType;

constexpr auto kDTypes = std::to_array<std::pair<DType, ScalarType>>({
    {DType::Float32, ScalarType::Float},
    {DType::BFloat16, ScalarType::BFloat16},
    {DType::Float16, ScalarType::Half},
    {DType::Float64, ScalarType::Double},
    {DType::Bool, ScalarType::Bool},
    {DType::Int64, ScalarType::Long},
    {DType::Int32, ScalarType::Int},
    {DType::Int16, ScalarType::Short},
    {DType::Int8, ScalarType::Char},
    {DType::UInt8, ScalarType::Byte},
    {DType::UInt16, ScalarType::UInt16},
    {DType::UInt32, ScalarType::UInt32},
    {DType::UInt64, ScalarType::UInt64},
    {DType::Complex32, ScalarType::ComplexHalf},
    {DType::Complex64, ScalarType::ComplexFloat},
    {DType::Complex128, ScalarType::ComplexDouble},
    {DType::Float8E4M3FN, ScalarType::Float8_e4m3fn},
    {DType::Float8E5M2, ScalarType::Float8_e5m2},
    {DType::Float8E4M3FNUZ, ScalarType::Float8_e4m3fnuz},
    {DType::Float8E5M2FNUZ, ScalarType::Float8_e5m2fnuz},
    {DType::Float8E8M0FNU, ScalarType::Float8_e8m0fnu},
});

/// In the order of their numbers in PyTorch's export schema, which start at 1.
constexpr std::array kLayouts = {c10::kSparse,    c10::kSparseCsr, c10::kSparseCsc, c10::kSparseBsr,
                                 c10::kSparseBsc, c10::kMkldnn,    c10::kStrided};

c10::Layout toTorchLayout(Layout layout) {
  const auto index = static_cast<size_t>(layout) - 1;
  if (index >= kLayouts.size()) throw inputError("unknown layout");
  return kLayouts.at(index);
}

Layout toLayout(c10::Layout layout) {
  return static_cast<Layout>(std::ranges::find(kLayouts, layout) - kLayouts.begin() + 1);
}

c10::MemoryFormat toMemoryFormat(MemoryFormat format) {
  switch (format) {
    case MemoryFormat::Contiguous: return c10::MemoryFormat::Contiguous;
    case MemoryFormat::ChannelsLast: return c10::MemoryFormat::ChannelsLast;
    case MemoryFormat::ChannelsLast3d: return c10::MemoryFormat::ChannelsLast3d;
    case MemoryFormat::Preserve: return c10::MemoryFormat::Preserve;
  }
  throw inputError("unknown memory format");
}

/// Operators take integers up to 2^64 - 1.
uint64_t toUnsigned(const WideInteger& number) {
  const std::string& digits = number.digits;
  uint64_t value = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
    throw inputError(digits + " is past the integers that operators take");
  return value;
}

/// Memory that LibTorch allocated.
class TorchStorage final : public Storage {
 public:
  explicit TorchStorage(c10::Storage storage) : storage_(std::move(storage)) {}

  const c10::Storage& get() const { return storage_; }
  int64_t size() const override { return static_cast<int64_t>(storage_.nbytes()); }
  bool isInMemory() const override { return true; }
  Bytes read() const override {
    return {static_cast<char*>(storage_.mutable_data()), storage_.nbytes(),
            std::make_shared<c10::Storage>(storage_)};
  }

 private:
  c10::Storage storage_;
};

/// Carries a sparse tensor, whole, from one call to the next.
class SparseStorage final : public Storage {
 public:
  explicit SparseStorage(at::Tensor tensor) : tensor_(std::move(tensor)) {}

  const at::Tensor& get() const { return tensor_; }
  int64_t size() const override { return 0; }
  bool isInMemory() const override { return true; }
  Bytes read() const override { throw inputError("a sparse tensor has no bytes to read"); }

 private:
  at::Tensor tensor_;
};

/// A LibTorch storage on the same bytes, which keeps them alive. On the meta device it has only
/// their size.
c10::Storage borrow(const Storage& storage, c10::DeviceType device) {
  const c10::Storage::use_byte_size_t inBytes;
  const auto size = static_cast<size_t>(storage.size());
  if (device == c10::kMeta) return {inBytes, size, c10::DataPtr(nullptr, c10::kMeta)};
  if (const auto* own = dynamic_cast<const TorchStorage*>(&storage)) return own->get();
  auto* bytes = new Bytes(storage.read());
  return {
      inBytes, size,
      c10::DataPtr(
          bytes->data(), bytes, [](void* held) { delete static_cast<Bytes*>(held); }, c10::kCPU)};
}

Error mismatch(const Datum& datum, const c10::Type& type) {
  return inputError("expected " + type.str() + ", found " + toString(datum));
}

}  // namespace

DType toDType(ScalarType wanted) {
  for (const auto& [dtype, scalarType] : kDTypes) {
    if (scalarType == wanted) return dtype;
  }
  throw inputError(std::string(c10::toString(wanted)) +
                   " is not a dtype that pt2opt computes with");
}

ScalarType toScalarType(DType wanted) {
  for (const auto& [dtype, scalarType] : kDTypes) {
    if (dtype == wanted) return scalarType;
  }
  throw inputError(nameOf(wanted) + " is not a dtype that pt2opt computes with");
}

c10::IValue Boxer::box(const Datum& datum, const c10::TypePtr& type,
                       std::optional<int32_t> listLength) {
  if (const auto* optional = type->castRaw<c10::OptionalType>()) {
    return isNone(datum.literal()) ? c10::IValue()
                                   : box(datum, optional->getElementType(), listLength);
  }
  if (const auto* list = type->castRaw<c10::ListType>()) {
    if (datum.list() == nullptr && !listLength) throw mismatch(datum, *type);
    const std::vector<Datum> repeated(datum.list() == nullptr ? listLength.value_or(0) : 0, datum);
    c10::impl::GenericList items(list->getElementType());
    items.reserve(datum.list() != nullptr ? datum.list()->size() : repeated.size());
    for (const Datum& item : datum.list() != nullptr ? *datum.list() : repeated)
      items.push_back(box(item, list->getElementType()));
    return items;
  }
  if (datum.literal() != nullptr) return box(*datum.literal(), *type);
  if (datum.tensor() == nullptr) throw mismatch(datum, *type);
  at::Tensor tensor = box(*datum.tensor());
  return type->kind() == c10::TypeKind::TensorType ? c10::IValue(std::move(tensor))
                                                   : box(unbox(c10::IValue(tensor.item())), type);
}

c10::IValue Boxer::box(const Literal& literal, const c10::Type& type) const {
  c10::IValue value =
      std::visit(Overloaded{
                     [](None) { return c10::IValue(); },
                     [](Complex number) {
                       return c10::IValue(c10::complex<double>(number.real, number.imag));
                     },
                     [](const WideInteger& number) { return c10::IValue(toUnsigned(number)); },
                     [](DType dtype) { return c10::IValue(toScalarType(dtype)); },
                     [](MemoryFormat format) { return c10::IValue(toMemoryFormat(format)); },
                     [&](const Device&) { return c10::IValue(c10::Device(device_)); },
                     [](Layout layout) { return c10::IValue(toTorchLayout(layout)); },
                     [](const auto& plain) { return c10::IValue(plain); },
                 },
                 literal);
  using c10::TypeKind;
  const TypeKind kind = type.kind();
  if (kind == TypeKind::TensorType && value.isNone()) return at::Tensor();
  if (kind == TypeKind::DeviceObjType && value.isString()) return c10::Device(device_);
  const bool isWide = std::holds_alternative<WideInteger>(literal);
  if (isWide && kind == TypeKind::IntType) throw mismatch({literal}, type);
  if (value.isScalar() || isWide) {
    const c10::Scalar number = value.toScalar();
    if (kind == TypeKind::TensorType) return at::native::wrapped_scalar_tensor(number);
    if (kind == TypeKind::FloatType) return number.toDouble();
    if (kind == TypeKind::BoolType) return number.toBool();
    if (kind == TypeKind::IntType && value.isBool()) return number.toLong();
    if (kind == TypeKind::NumberType) return value;
  }
  if (kind == TypeKind::IntType && value.isInt()) return value;
  // Kernels take their arguments unchecked.
  if (!value.type()->isSubtypeOf(type)) throw mismatch({literal}, type);
  return value;
}

at::Tensor Boxer::box(const Tensor& tensor) {
  if (!tensor.hasValues()) throw inputError("an argument has no values");
  sawRequiresGrad_ |= tensor.requiresGrad;
  if (tensor.layout != Layout::Strided)
    return dynamic_cast<const SparseStorage&>(*tensor.storage).get();
  c10::Storage& storage = boxed_[tensor.storage.get()];
  if (!storage) {
    storage = borrow(*tensor.storage, device_);
    unboxed_[storage.unsafeGetStorageImpl()] = tensor.storage;
  }
  const c10::DispatchKeySet keys(device_ == c10::kMeta ? c10::DispatchKey::Meta
                                                       : c10::DispatchKey::CPU);
  auto boxed = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), keys, c10::scalarTypeToTypeMeta(toScalarType(tensor.dtype)));
  const Geometry& geometry = tensor.geometry;
  boxed.unsafeGetTensorImpl()->set_sizes_and_strides(geometry.sizes, geometry.strides,
                                                     std::optional(geometry.offset));
  if (tensor.isConjugate) boxed._set_conj(true);
  if (tensor.isNegated) boxed._set_neg(true);
  if (tensor.requiresGrad && isInexact(tensor.dtype)) boxed.set_requires_grad(true);
  return boxed;
}

Datum Boxer::unbox(const c10::IValue& value) {
  if (value.isTensor())
    return value.toTensor().defined() ? Datum{unbox(value.toTensor())} : Datum{};
  if (value.isNone()) return {};
  if (value.isBool()) return {value.toBool()};
  if (value.isInt()) return {value.toInt()};
  if (value.isUnsigned()) return {WideInteger{std::to_string(value.toUInt())}};
  if (value.isDouble()) return {value.toDouble()};
  if (value.isComplexDouble())
    return {Complex{value.toComplexDouble().real(), value.toComplexDouble().imag()}};
  if (!value.isList())
    throw inputError("it returns a " + value.tagKind() + ", which a graph cannot hold");
  std::vector<Datum> items;
  for (const c10::IValue& item : value.toListRef()) items.push_back(unbox(item));
  return {std::move(items)};
}

Tensor Boxer::unbox(const at::Tensor& tensor) {
  const bool isSparse = tensor.layout() != c10::kStrided;
  if (tensor.is_nested() || tensor._is_zerotensor() || (!isSparse && !tensor.has_storage()))
    throw inputError("it returns a tensor that is not strided");
  if (isSparse) {
    sawNewStorage_ = true;
    return {.dtype = toDType(tensor.scalar_type()),
            .geometry = {tensor.sizes().vec(), Dims(tensor.dim())},
            .storage = std::make_shared<SparseStorage>(tensor),
            .layout = toLayout(tensor.layout())};
  }
  StoragePtr& storage = unboxed_[tensor.storage().unsafeGetStorageImpl()];
  if (!storage) {
    storage = std::make_shared<TorchStorage>(tensor.storage());
    sawNewStorage_ = true;
  }
  Tensor result{toDType(tensor.scalar_type()),
                {tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset()},
                storage,
                Device(),
                tensor.requires_grad(),
                tensor.is_conj(),
                tensor.is_neg()};
  // A few view operators do not check that the view lies inside its storage.
  if (!result.fitsStorage()) throw inputError("its result reaches outside its storage");
  return result;
}

}  // namespace pt2opt::aten
