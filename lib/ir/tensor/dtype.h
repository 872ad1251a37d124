#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pt2opt {

/// Numbered as in PyTorch's export schema. Any other number is a dtype that we only pass through.
enum class DType : int {
  UInt8 = 1,
  Int8 = 2,
  Int16 = 3,
  Int32 = 4,
  Int64 = 5,
  Float16 = 6,
  Float32 = 7,
  Float64 = 8,
  Complex32 = 9,
  Complex64 = 10,
  Complex128 = 11,
  Bool = 12,
  BFloat16 = 13,
  UInt16 = 28,
  Float8E4M3FN = 29,
  Float8E5M2 = 30,
  Float8E4M3FNUZ = 31,
  Float8E5M2FNUZ = 32,
  Float8E8M0FNU = 33,
  UInt32 = 34,
  UInt64 = 35,
};

enum class NumberKind { Unknown, Bool, Integer, Real, Complex };

NumberKind numberKind(DType dtype);
inline bool isKnown(DType dtype) { return numberKind(dtype) != NumberKind::Unknown; }
inline bool isInexact(DType dtype) { return numberKind(dtype) >= NumberKind::Real; }

/// Bytes per element; 1, the least that it can be, for an unknown dtype.
int64_t itemSize(DType dtype);

/// PyTorch's name, such as "float32"; "dtype99" for an unknown one.
std::string nameOf(DType dtype);
std::optional<DType> dtypeNamed(std::string_view name);

}  // namespace pt2opt
