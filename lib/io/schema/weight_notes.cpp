#include "io/schema/weight_notes.h"

#include <algorithm>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "io/schema/passthrough.h"
#include "io/schema/program_json.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::vector<std::string> readNames(JsonValue& json) {
  std::vector<std::string> names;
  json.items([&](JsonValue& name) { names.emplace_back(name.string()); });
  return names;
}

WeightNotes::View readView(JsonValue& json) {
  WeightNotes::View view;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "storage") view.storage = member.string();
    if (key == "sizes") view.geometry.sizes = member.integers();
    if (key == "strides") view.geometry.strides = member.integers();
    if (key == "offset") view.geometry.offset = member.integer();
  });
  if (!view.geometry.isValid()) throw json.error("is no valid view");
  return view;
}

void writeView(JsonWriter& json, const WeightNotes::View& view) {
  const auto writeNumber = [&](int64_t number) { json.integer(number); };
  json.key("storage").string(view.storage);
  json.key("sizes").array(view.geometry.sizes, writeNumber);
  json.key("strides").array(view.geometry.strides, writeNumber);
  json.key("offset").integer(view.geometry.offset);
}

}  // namespace

WeightNotes WeightNotes::of(const Program& program) {
  WeightNotes notes;
  const auto readMember = [&](std::string_view key, JsonValue& member) {
    if (key == "folded") {
      std::ranges::move(readNames(member), std::inserter(notes.folded, notes.folded.end()));
    } else if (key == "ties") {
      member.items([&](JsonValue& tie) { notes.ties.insert(readNames(tie)); });
    } else if (key == "views") {
      member.members(
          [&](std::string_view fqn, JsonValue& view) { notes.views.emplace(fqn, readView(view)); });
    } else {
      throw member.error("is not a key that pt2opt knows", "use a newer pt2opt");
    }
  };
  within("the weights config", [&] {
    visitMember(program.passthrough.weightsConfig, kExtensionKey,
                [&](JsonValue& json) { json.members(readMember); });
  });
  return notes;
}

void WeightNotes::writeTo(Program& program) const {
  const auto isThere = [&](const std::string& fqn) { return program.state.contains(fqn); };
  const auto hasValues = [&](const std::string& fqn) {
    return isThere(fqn) && program.state.at(fqn).tensor.hasValues();
  };
  WeightNotes left = *this;
  std::erase_if(left.ties, [&](const std::vector<std::string>& tie) {
    return std::ranges::none_of(tie, isThere) || std::ranges::all_of(tie, hasValues);
  });
  std::erase_if(left.views,
                [&](const auto& view) { return !isThere(view.first) || hasValues(view.first); });

  JsonWriter json;
  const auto writeNames = [&](const auto& names) {
    json.array(names, [&](const std::string& name) { json.string(name); });
  };
  json.object([&] {
    if (!folded.empty()) {
      json.key("folded");
      writeNames(folded);
    }
    if (!left.ties.empty()) json.key("ties").array(left.ties, writeNames);
    if (left.views.empty()) return;
    json.key("views").object([&] {
      for (const auto& [fqn, view] : left.views)
        json.key(fqn).object([&] { writeView(json, view); });
    });
  });
  const std::string text = json.finish();
  setMember(program.passthrough.weightsConfig, kExtensionKey, text == "{}" ? "" : text);
}

void WeightNotes::addTiesOf(const Program& program) {
  std::map<std::tuple<PayloadKey, Dims, Dims, int64_t>, std::vector<std::string>> names;
  for (const auto& [fqn, stored] : program.state) {
    const auto& [sizes, strides, offset] = stored.tensor.geometry;
    if (isInCheckpoints(fqn, stored) && stored.tensor.hasValues() && stored.tensor.bytes() > 0)
      names[{payloadKey(stored.tensor, true), sizes, strides, offset}].push_back(fqn);
  }
  for (auto& [view, fqns] : names) {
    if (fqns.size() > 1) ties.insert(std::move(fqns));
  }
}

bool isInCheckpoints(const std::string& fqn, const Stored& stored) {
  const bool isPreComputed = !contains(fqn, ".") && contains(fqn, "_pre_computed");
  return stored.inStateDict && !stored.sources && !isPreComputed && !namesFoldedTensor(fqn);
}

bool namesFoldedTensor(const std::string& fqn) {
  return !contains(fqn, ".") && contains(fqn, "_fused_const");
}

}  // namespace pt2opt
