#include "io/schema/weight_notes.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "io/encoding/json_reader.h"
#include "io/encoding/json_writer.h"
#include "io/schema/passthrough.h"
#include "io/schema/program_json.h"
#include "ir/names.h"
#include "ir/tensor/relayout.h"
#include "support/text.h"

namespace pt2opt {
namespace {

struct NameList {
  std::string_view key;
  std::set<std::string> WeightNotes::* names;
};

constexpr auto kNameLists = std::to_array<NameList>({
    {"folded", &WeightNotes::folded},
    {"modules_with_other_inputs", &WeightNotes::modulesWithOtherInputs},
    {"modules_with_other_results", &WeightNotes::modulesWithOtherResults},
});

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

WeightNotes::Checksum readChecksum(JsonValue& json) {
  std::optional<DType> dtype;
  int64_t crc = 0;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "dtype") dtype = dtypeNamed(member.string());
    if (key == "crc32") crc = member.integer();
  });
  json.require(dtype.has_value(), "dtype");
  return {dtype.value(), static_cast<uint32_t>(crc)};
}

/// Whether all elements of the tensor's storage are equal, as those of any two new biases are.
bool fillsStorageEvenly(const Tensor& tensor) {
  const Bytes bytes = tensor.storage->read();
  return bytes.view().starts_with(bytes.view().substr(itemSize(tensor.dtype)));
}

}  // namespace

WeightNotes::Checksum WeightNotes::Checksum::of(const Tensor& tensor) {
  uint32_t crc = 0;
  streamElements(tensor, [&](std::string_view piece) { crc = crc32Of(piece, crc); });
  return {tensor.dtype, crc};
}

WeightNotes WeightNotes::of(const Program& program) {
  WeightNotes notes;
  const auto readMember = [&](std::string_view key, JsonValue& member) {
    if (const auto* list = std::ranges::find(kNameLists, key, &NameList::key);
        list != kNameLists.end()) {
      for (std::string& name : readNames(member)) (notes.*list->names).insert(std::move(name));
    } else if (key == "assumed") {
      member.members([&](std::string_view fqn, JsonValue& checksum) {
        notes.assumed.emplace(fqn, readChecksum(checksum));
      });
    } else if (key == "float16_threshold") {
      notes.float16Threshold = member.real();
    } else if (key == "possible_views") {
      member.members([&](std::string_view fqn, JsonValue& weight) {
        notes.possibleViews.emplace(fqn, weight.string());
      });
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
  std::erase_if(left.possibleViews, [&](const auto& view) {
    return !isThere(view.first) || !isThere(view.second) || hasValues(view.second);
  });

  JsonWriter json;
  const auto writeNames = [&](const auto& names) {
    json.array(names, [&](const std::string& name) { json.string(name); });
  };
  const auto writeByFqn = [&](std::string_view key, const auto& entries, const auto& write) {
    if (entries.empty()) return;
    json.key(key).object([&] {
      for (const auto& [fqn, entry] : entries) {
        json.key(fqn);
        write(entry);
      }
    });
  };
  json.object([&] {
    writeByFqn("assumed", assumed, [&](const Checksum& checksum) {
      json.object([&] {
        json.key("crc32").integer(checksum.crc);
        json.key("dtype").string(nameOf(checksum.dtype));
      });
    });
    if (float16Threshold) json.key("float16_threshold").real(*float16Threshold);
    for (const auto& [key, names] : kNameLists) {
      if ((this->*names).empty()) continue;
      json.key(key);
      writeNames(this->*names);
    }
    writeByFqn("possible_views", left.possibleViews,
               [&](const std::string& weight) { json.string(weight); });
    if (!left.ties.empty()) json.key("ties").array(left.ties, writeNames);
    writeByFqn("views", left.views,
               [&](const View& view) { json.object([&] { writeView(json, view); }); });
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

void WeightNotes::addPossibleViewsOf(const Program& program) {
  // A few bytes from the middle tell nearly all storages apart.
  const auto keyOf = [](const Tensor& tensor) {
    const int64_t size = tensor.storage->size();
    return std::tuple(tensor.dtype, size,
                      tensor.storage->peek(size / 2, std::min<int64_t>(size / 2, 64)));
  };
  std::multimap<decltype(keyOf(Tensor())), std::string> others;
  std::set<int64_t> sizes;
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored() || !input->isUsed()) continue;
    const Stored& stored = program.storedFor(*input);
    if (stored.inStateDict || stored.sources || stored.tensor.footprint() == 0) continue;
    others.emplace(keyOf(stored.tensor), input->spec()->fqn);
    sizes.insert(stored.tensor.storage->size());
  }
  for (const auto& [fqn, stored] : program.state) {
    const Tensor& weight = stored.tensor;
    if (!isInCheckpoints(fqn, stored) || !weight.hasValues() ||
        !sizes.contains(weight.storage->size()))
      continue;
    const auto [first, end] = others.equal_range(keyOf(weight));
    if (first == end || fillsStorageEvenly(weight)) continue;
    for (const auto& [key, other] : std::ranges::subrange(first, end)) {
      if (haveSameElements(bytesIn(weight.storage),
                           bytesIn(program.state.at(other).tensor.storage)))
        possibleViews.emplace(other, fqn);
    }
  }
}

bool isInCheckpoints(const std::string& fqn, const Stored& stored) {
  const bool isPreComputed = !contains(fqn, ".") && contains(fqn, "_pre_computed");
  return stored.inStateDict && !stored.sources && !isPreComputed && !namesFoldedTensor(fqn);
}

bool namesFoldedTensor(const std::string& fqn) {
  return !contains(fqn, ".") && contains(fqn, kFoldedSuffix);
}

}  // namespace pt2opt
