#include "io/schema/qparams_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "io/encoding/json_reader.h"
#include "support/text.h"

namespace pt2opt {
namespace {

void forOneOrEach(JsonValue& json, FunctionRef<void(JsonValue&)> visit) {
  json.kind() == JsonValue::Kind::Array ? json.items(visit) : visit(json);
}

DType readIntegerDType(JsonValue& json) {
  const std::string name = replaceAll(json.string(), "torch.", "");
  const std::optional<DType> dtype = dtypeNamed(name);
  if (!dtype || numberKind(*dtype) != NumberKind::Integer) {
    throw json.error(fmt::format("'{}' is not an integer dtype such as \"int8\"", name));
  }
  return *dtype;
}

QuantParams readParams(JsonValue& json) {
  QuantParams params;
  std::vector<std::string_view> missing = {"scale", "zp", "qmin", "qmax", "dtype"};
  json.members([&](std::string_view key, JsonValue& member) {
    std::erase(missing, key);
    if (key == "scale")
      forOneOrEach(member, [&](JsonValue& one) { params.scales.push_back(one.real()); });
    if (key == "zp")
      forOneOrEach(member, [&](JsonValue& one) { params.zeroPoints.push_back(one.integer()); });
    if (key == "qmin") params.min = member.integer();
    if (key == "qmax") params.max = member.integer();
    if (key == "dtype") params.dtype = readIntegerDType(member);
    if (key == "axis" && !member.isNull()) params.axis = member.integer();
    if (key == "per_channel") params.perChannel = member.boolean();
  });
  for (const std::string_view key : missing) json.require(false, key);

  const auto isUsable = [](double scale) { return std::isfinite(scale) && scale > 0; };
  if (!std::ranges::all_of(params.scales, isUsable))
    throw json.error("a scale must be positive and finite");
  if (params.min > params.max) throw json.error("qmin is greater than qmax");
  if (params.zeroPoints.size() == 1)
    params.zeroPoints.resize(params.scales.size(), params.zeroPoints[0]);
  if (params.scales.empty() || params.scales.size() != params.zeroPoints.size() ||
      (!params.perChannel && params.scales.size() != 1)) {
    throw json.error("needs one scale and zp, or with per_channel as many of one as of the other");
  }
  return params;
}

std::map<size_t, QuantParams> readByIndex(JsonValue& json) {
  std::map<size_t, QuantParams> byIndex;
  if (json.isNull()) return byIndex;
  json.members([&](std::string_view key, JsonValue& member) {
    const std::optional<int64_t> index = parseInteger(key);
    if (!index || *index < 0) throw member.error("the key is not an index");
    byIndex[*index] = readParams(member);
  });
  return byIndex;
}

}  // namespace

std::shared_ptr<const QuantAnnotation> readQuantAnnotation(const Node& node) {
  const std::string_view custom = node.metadata().get("custom");
  if (!contains(custom, "put_qparams")) return nullptr;
  QuantAnnotation annotation;
  within(fmt::format("node '{}': custom metadata", node.name()), [&] {
    JsonDocument document{std::string(custom)};
    document.readMember("input_qparams",
                        [&](JsonValue& json) { annotation.inputs = readByIndex(json); });
    document.readMember("output_qparams",
                        [&](JsonValue& json) { annotation.outputs = readByIndex(json); });
  });
  if (annotation.inputs.empty() && annotation.outputs.empty()) return nullptr;
  return std::make_shared<QuantAnnotation>(std::move(annotation));
}

}  // namespace pt2opt
