#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "ir/tensor/dtype.h"

namespace pt2opt {

/// Both are numbered as in PyTorch's export schema.
enum class MemoryFormat : int {
  Contiguous = 1,
  ChannelsLast = 2,
  ChannelsLast3d = 3,
  Preserve = 4
};
enum class Layout : int { Strided = 7 };

/// A device is only a label: whichever it names, pt2opt computes on the CPU.
struct Device {
  std::string type = "cpu";
  std::optional<int64_t> index;

  bool isMeta() const { return type == "meta"; }
  friend auto operator<=>(const Device&, const Device&) = default;
};

struct Complex {
  double real = 0;
  double imag = 0;

  friend bool operator==(const Complex&, const Complex&) = default;
};

/// An integer past int64, such as the constant of a hash. Python's have no bound.
struct WideInteger {
  /// Decimal, with the sign if it is negative.
  std::string digits;

  friend bool operator==(const WideInteger&, const WideInteger&) = default;
};

using None = std::monostate;

/// A Python value written into a call. `1`, `1.0` and `True` differ: they promote differently.
using Literal = std::variant<None, bool, int64_t, double, Complex, std::string, DType, MemoryFormat,
                             Layout, Device, WideInteger>;

/// As Python would write it. Literals that behave differently (0.0 and -0.0) read differently.
std::string toString(const Literal& literal);

/// The value of a bool, an int or a float.
std::optional<double> toReal(const Literal& literal);

inline bool isNone(const Literal& literal) { return std::holds_alternative<None>(literal); }
/// False for null, which is what the `literal()` of anything but a literal gives.
inline bool isNone(const Literal* literal) { return literal != nullptr && isNone(*literal); }

/// Whether it is an int, of any size.
bool isInteger(const Literal& literal);

}  // namespace pt2opt
