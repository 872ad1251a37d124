#include "ir/literal.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

#include "support/functional.h"

namespace pt2opt {
namespace {

std::string realToString(double number) {
  std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string nameOf(MemoryFormat format) {
  switch (format) {
    case MemoryFormat::Contiguous: return "contiguous_format";
    case MemoryFormat::ChannelsLast: return "channels_last";
    case MemoryFormat::ChannelsLast3d: return "channels_last_3d";
    case MemoryFormat::Preserve: return "preserve_format";
  }
  return fmt::format("memory_format{}", static_cast<int>(format));
}

std::string nameOf(Layout layout) {
  constexpr std::array kNames = {"sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr",
                                 "sparse_bsc", "_mkldnn",    "strided"};
  const auto index = static_cast<size_t>(layout) - 1;
  return index < kNames.size() ? kNames.at(index)
                               : fmt::format("layout{}", static_cast<int>(layout));
}

}  // namespace

std::string toString(const Literal& literal) {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [](None) -> Text { return "None"; },
          [](bool flag) -> Text { return flag ? "True" : "False"; },
          [](int64_t number) { return std::to_string(number); },
          [](const WideInteger& number) { return number.digits; },
          [](double number) { return realToString(number); },
          [](Complex number) { return fmt::format("({}{:+}j)", number.real, number.imag); },
          [](const Text& text) { return fmt::format("{:?}", text); },
          [](DType dtype) { return nameOf(dtype); },
          [](MemoryFormat format) { return nameOf(format); },
          [](Layout layout) { return nameOf(layout); },
          [](const Device& device) {
            return device.index ? fmt::format("{}:{}", device.type, *device.index) : device.type;
          },
      },
      literal);
}

std::optional<double> toReal(const Literal& literal) {
  if (const auto* real = std::get_if<double>(&literal)) return *real;
  if (const auto* integer = std::get_if<int64_t>(&literal)) return static_cast<double>(*integer);
  if (const auto* flag = std::get_if<bool>(&literal)) return *flag ? 1 : 0;
  if (const auto* wide = std::get_if<WideInteger>(&literal))
    return std::strtod(wide->digits.c_str(), nullptr);
  return std::nullopt;
}

bool isInteger(const Literal& literal) {
  return std::holds_alternative<int64_t>(literal) || std::holds_alternative<WideInteger>(literal);
}

}  // namespace pt2opt
