#include "eval/series.h"

#include <fmt/format.h>

#include "eval/backend.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// "2.14" of "2.14.1+cpu"; empty for what is no version.
std::string seriesOf(std::string_view version) {
  const std::vector<std::string_view> parts = split(version, '.');
  const bool isVersion = parts.size() >= 2 && parseInteger(parts[0]) && parseInteger(parts[1]);
  return isVersion ? fmt::format("{}.{}", parts[0], parts[1]) : "";
}

}  // namespace

std::string seriesGap(const Origin& origin) {
  const std::string series = seriesOf(origin.torchVersion);
  if (series.empty() || series == seriesOf(libTorchVersion())) return "";
  return fmt::format("the file is from PyTorch {}, and this is LibTorch {}", origin.torchVersion,
                     libTorchVersion());
}

}  // namespace pt2opt
