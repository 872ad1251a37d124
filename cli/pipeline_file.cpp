#include "cli/pipeline_file.h"

#include "io/encoding/json_reader.h"
#include "support/text.h"

namespace pt2opt::cli {
namespace {

using Kind = JsonValue::Kind;

void readOption(std::string_view key, JsonValue& json, Pipeline::Settings& settings) {
  const auto add = [&](JsonValue& value) {
    if (value.kind() == Kind::Object || value.kind() == Kind::Array || value.isNull())
      throw value.error("expected a string, a number, true or false");
    settings.emplace_back(
        key, value.kind() == Kind::String ? std::string(value.string()) : value.canonical());
  };
  json.kind() == Kind::Array ? json.items(add) : add(json);
}

void readEntry(JsonValue& json, Pipeline& pipeline) {
  if (json.kind() == Kind::String) {
    pipeline.append(json.string());
    return;
  }
  std::string name;
  Pipeline::Settings settings;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "name")
      name = member.string();
    else if (key == "options")
      member.members(
          [&](std::string_view option, JsonValue& value) { readOption(option, value, settings); });
    else
      throw member.error("is not a key of a pass", "a pass has a \"name\" and \"options\"");
  });
  json.require(!name.empty(), "name");
  pipeline.append(name, settings);
}

}  // namespace

void appendPipelineFile(Pipeline& pipeline, JsonText text) {
  const auto readEntries = [&](JsonValue& list) {
    list.items([&](JsonValue& entry) { readEntry(entry, pipeline); });
  };
  const auto readRoot = [&](JsonValue& root) {
    bool hasPasses = false;
    root.members([&](std::string_view key, JsonValue& member) {
      hasPasses |= key == "passes";
      if (key == "passes")
        readEntries(member);
      else if (!isOneOf(key, {"$schema", "description"}))
        throw member.error("is not a key of a pipeline file");
    });
    root.require(hasPasses, "passes");
  };
  try {
    JsonDocument(std::move(text)).read([&](JsonValue& root) {
      root.kind() == Kind::Array ? readEntries(root) : readRoot(root);
    });
  } catch (const Error& error) {
    throw usageError(error.what(),
                     error.hint().empty()
                         ? R"(a pipeline file looks like {"passes": ["default", "strip"]})"
                         : error.hint());
  }
}

}  // namespace pt2opt::cli
