#include "ir/tensor/dtype.h"

#include <algorithm>
#include <array>

namespace pt2opt {
namespace {

struct Description {
  DType dtype;
  std::string_view name;
  int64_t itemSize;
  NumberKind kind;
};

using enum NumberKind;

constexpr auto kDescriptions = std::to_array<Description>({
    {DType::Float32, "float32", 4, Real},
    {DType::BFloat16, "bfloat16", 2, Real},
    {DType::Float16, "float16", 2, Real},
    {DType::Float64, "float64", 8, Real},
    {DType::Bool, "bool", 1, Bool},
    {DType::Int8, "int8", 1, Integer},
    {DType::Int16, "int16", 2, Integer},
    {DType::Int32, "int32", 4, Integer},
    {DType::Int64, "int64", 8, Integer},
    {DType::UInt8, "uint8", 1, Integer},
    {DType::UInt16, "uint16", 2, Integer},
    {DType::UInt32, "uint32", 4, Integer},
    {DType::UInt64, "uint64", 8, Integer},
    {DType::Complex32, "complex32", 4, Complex},
    {DType::Complex64, "complex64", 8, Complex},
    {DType::Complex128, "complex128", 16, Complex},
    {DType::Float8E4M3FN, "float8_e4m3fn", 1, Real},
    {DType::Float8E5M2, "float8_e5m2", 1, Real},
    {DType::Float8E4M3FNUZ, "float8_e4m3fnuz", 1, Real},
    {DType::Float8E5M2FNUZ, "float8_e5m2fnuz", 1, Real},
    {DType::Float8E8M0FNU, "float8_e8m0fnu", 1, Real},
});

Description describe(DType dtype) {
  const auto* found = std::ranges::find(kDescriptions, dtype, &Description::dtype);
  return found != kDescriptions.end() ? *found : Description{dtype, "", 1, Unknown};
}

}  // namespace

NumberKind numberKind(DType dtype) { return describe(dtype).kind; }

int64_t itemSize(DType dtype) { return describe(dtype).itemSize; }

std::string nameOf(DType dtype) {
  return isKnown(dtype) ? std::string(describe(dtype).name)
                        : "dtype" + std::to_string(static_cast<int>(dtype));
}

std::optional<DType> dtypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kDescriptions, name, &Description::name);
  return found != kDescriptions.end() ? std::optional(found->dtype) : std::nullopt;
}

}  // namespace pt2opt
