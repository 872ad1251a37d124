#include "support/sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::optional<double> bytesPerUnit(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  unit.remove_prefix(1);
  if (prefix == std::string_view::npos || !isOneOf(unit, {"", "b", "i", "ib"})) return std::nullopt;
  return std::pow(unit == "b" ? 1000 : 1024, prefix + 1);
}

}  // namespace

int64_t parseSize(std::string_view text) {
  const std::string compact = lowercase(replaceAll(text, " ", ""));
  const size_t digits = std::min(compact.find_first_not_of("0123456789."), compact.size());
  const std::optional<double> number = parseReal(compact.substr(0, digits));
  const std::optional<double> unit = bytesPerUnit(compact.substr(digits));
  if (!number || !unit) {
    throw usageError(fmt::format("'{}' is not a size; write it like 4096, 64MiB or 1.5GB", text));
  }
  return static_cast<int64_t>(std::min(*number * *unit, static_cast<double>(kHuge)));
}

std::string formatSize(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; std::abs(amount) >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, kUnits[unit]);
}

}  // namespace pt2opt
