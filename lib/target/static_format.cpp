#include "target/static_format.h"

#include <fmt/format.h>

#include "support/text.h"

namespace pt2opt {
namespace {

/// As Python's `json.dumps` writes it.
std::string markFor(std::string_view key) {
  return fmt::format(R"("{}": {{"quantized": true)", key);
}

}  // namespace

const StaticFormat& StaticFormat::of(const Node& call) {
  return ofTosa().isMarked(call) ? ofTosa() : ofXnnpack();
}

bool StaticFormat::isMarked(const Node& call) const {
  return markKey.empty() || contains(call.metadata().get("custom"), markFor(markKey));
}

std::string StaticFormat::withMark(const Node& call) const {
  const std::string_view custom = call.metadata().get("custom");
  if (isMarked(call)) return std::string(custom);
  // It goes last, since of two equal keys Python keeps the later one.
  const bool hasEntries = contains(custom, "\"");
  return fmt::format("{}{}{}}}}}", hasEntries ? custom.substr(0, custom.rfind('}')) : "{",
                     hasEntries ? ", " : "", markFor(markKey));
}

}  // namespace pt2opt
