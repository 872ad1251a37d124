#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "io/archive.h"
#include "io/schema/program_json.h"
#include "io/schema/type_json.h"
#include "io/torch_save.h"

namespace pt2opt {
namespace {

const StoragePtr& contentOf(const Stored& stored) {
  return stored.pickled ? stored.pickled : stored.tensor.storage;
}

void writeConfigEntry(JsonWriter& json, const Stored& stored, const std::string& payload,
                      const Origin& origin) {
  json.key("path_name").string(payload);
  json.key("is_param").boolean(stored.isParameter);
  json.key("use_pickle").boolean(stored.pickled != nullptr);
  json.key("tensor_meta");
  stored.form > Stored::Form::Subclass
      ? json.null()
      : TypeWriter(json, origin).write(TensorType::of(stored.tensor));
}

}  // namespace

void ArchiveWriter::copyAhead(const Package& package, FunctionRef<bool()> hasTime) {
  constexpr int64_t kWorthIt = int64_t{1} << 20;
  if (package.layout != Package::Layout::Archive) return;
  Counts counts;
  for (const Payloads payloads = payloadsOf(package, package.programs.front(), true, counts);
       const Payload& payload : payloads.inOrder) {
    if (!payload.content || payload.content->size() < kWorthIt || !payload.content->recordedCrc() ||
        !hasTime()) {
      return;
    }
    add(payload);
    copiedAhead_.push_back(payload);
  }
}

void ArchiveWriter::write(const Package& package) {
  for (const Program& program : package.programs) writeProgram(package, program);
  if (package.layout == Package::Layout::FlatZip) {
    const Origin& origin = package.programs.front().origin;
    zip_.add("version", fmt::format("{}.{}", origin.schemaMajor, origin.schemaMinor));
  } else {
    zip_.add("archive_format", "pt2");
    zip_.add("archive_version", "0");
    zip_.add(".data/version", "6\n");
    zip_.add("byteorder", "little");
  }
  for (const auto& [path, content] : package.files) zip_.add(path, *content);
  zip_.finish();
}

ArchiveWriter::Payloads ArchiveWriter::payloadsOf(const Package& package, const Program& program,
                                                  bool inStateDict, Counts& counts) {
  std::vector<const Program::State::value_type*> entries;
  for (const std::string& fqn : program.stateOrder()) {
    if (const auto& entry = *program.state.find(fqn); entry.second.inStateDict == inStateDict)
      entries.push_back(&entry);
  }
  std::ranges::stable_sort(entries, std::greater(), [](const auto* entry) {
    return contentOf(entry->second) ? contentOf(entry->second)->size() : 0;
  });

  const std::string folder =
      ProgramPaths::in(package.layout, program.name).tensors(inStateDict).folder;
  std::map<PayloadKey, std::string> shared;
  Payloads payloads;
  for (const auto* entry : entries) {
    const auto& [fqn, stored] = *entry;
    // Tensors without values share no payload: PyTorch would size it by the first of them.
    std::string unshared;
    std::string& name =
        stored.tensor.hasValues() ? shared[payloadKey(stored.tensor, inStateDict)] : unshared;
    if (name.empty()) {
      const std::string_view prefix = inStateDict ? "weight_" : payloadPrefix(stored.form);
      while (name.empty() || package.files.contains(folder + name))
        name = fmt::format("{}{}", prefix, counts[prefix]++);
      payloads.inOrder.push_back({folder + name, contentOf(stored)});
    }
    payloads.names[fqn] = name;
  }
  return payloads;
}

void ArchiveWriter::add(const Payload& payload) {
  payload.content ? zip_.add(payload.path, *payload.content) : zip_.add(payload.path, "");
}

void ArchiveWriter::writeProgram(const Package& package, const Program& program) {
  if (const std::vector<Value*> inlines = program.inputsOfKind(InputKind::Inline);
      !inlines.empty()) {
    throw inputError(
        fmt::format("a .pt2 cannot hold the inline constant '{}'", inlines.front()->name()),
        "let the lift pass have it, or write JSON");
  }
  const ProgramPaths paths = ProgramPaths::in(package.layout, program.name);
  for (const bool inStateDict : {true, false}) {
    if (package.layout == Package::Layout::Archive) {
      writeRawState(package, program, inStateDict);
    } else {
      zip_.addWritten(paths.tensors(inStateDict).pickled,
                      [&](OutputFile& file) { writePickledState(file, program, inStateDict); });
    }
  }
  zip_.addWritten(paths.json, [&](OutputFile& file) {
    JsonWriter json(&file);
    json.object([&] { writeProgramMembers(json, program); });
    json.finish();
  });
  add({paths.sampleInputs, program.sampleInputs});
}

void ArchiveWriter::writeRawState(const Package& package, const Program& program,
                                  bool inStateDict) {
  const Payloads payloads = payloadsOf(package, program, inStateDict, counts_);
  auto next = payloads.inOrder.begin();
  if (const std::vector<Payload> ahead = std::exchange(copiedAhead_, {}); !ahead.empty()) {
    next = std::ranges::mismatch(payloads.inOrder, ahead).in1;
    zip_.keepFirst(next - payloads.inOrder.begin());
  }
  for (; next != payloads.inOrder.end(); ++next) add(*next);

  JsonWriter json;
  const auto writeEntries = [&] {
    for (const std::string& fqn : program.stateOrder()) {
      const Stored& stored = program.state.at(fqn);
      if (stored.inStateDict != inStateDict) continue;
      json.key(fqn).object(
          [&] { writeConfigEntry(json, stored, payloads.names.at(fqn), program.origin); },
          stored.passthrough);
    }
  };
  json.object(
      [&] { json.key("config").object(writeEntries); },
      inStateDict ? program.passthrough.weightsConfig : program.passthrough.constantsConfig);
  zip_.add(ProgramPaths::in(package.layout, program.name).tensors(inStateDict).config,
           json.finish());
}

}  // namespace pt2opt
