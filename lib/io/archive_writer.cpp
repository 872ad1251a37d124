#include <fmt/format.h>

#include "io/archive.h"
#include "io/program_json.h"
#include "io/torch_save.h"
#include "io/type_json.h"

namespace pt2opt {
namespace {

class ArchiveWriter {
 public:
  // PyTorch names the root after the file. A fixed name gives the same bytes wherever they go.
  ArchiveWriter(OutputFile& file, const Package& package)
      : package_(package), zip_(file, package.layout == Package::Layout::FlatZip ? "" : "archive/") {}

  void write() {
    for (const Program& program : package_.programs) writeProgram(program);
    if (package_.layout == Package::Layout::FlatZip) {
      const Origin& origin = package_.programs.front().origin;
      zip_.add("version", fmt::format("{}.{}", origin.schemaMajor, origin.schemaMinor));
    } else {
      zip_.add("archive_format", "pt2");
      zip_.add("archive_version", "0");
      zip_.add(".data/version", "6\n");
      zip_.add("byteorder", "little");
    }
    for (const auto& [path, content] : package_.files) zip_.add(path, *content);
    zip_.finish();
  }

 private:
  void writeProgram(const Program& program) {
    if (const std::vector<Value*> inlines = program.inputsOfKind(InputKind::Inline); !inlines.empty()) {
      throw inputError(fmt::format("a .pt2 cannot hold the inline constant '{}'", inlines.front()->name),
                       "let the lift pass have it, or write JSON");
    }
    const ProgramPaths paths = ProgramPaths::in(package_.layout, program.name);
    for (const bool inStateDict : {true, false}) {
      if (package_.layout == Package::Layout::Archive) {
        writeRawState(program, paths.tensors(inStateDict), inStateDict);
      } else {
        zip_.addWritten(paths.tensors(inStateDict).pickled, [&](OutputFile& file) { writePickledState(file, program, inStateDict); });
      }
    }
    zip_.addWritten(paths.json, [&](OutputFile& file) {
      JsonWriter json(&file);
      json.object([&] { writeProgramMembers(json, program); });
      json.finish();
    });
    program.sampleInputs ? zip_.add(paths.sampleInputs, *program.sampleInputs) : zip_.add(paths.sampleInputs, "");
  }

  void writeRawState(const Program& program, const ProgramPaths::Tensors& paths, bool inStateDict) {
    std::map<PayloadKey, std::string> payloads;
    JsonWriter json;
    const auto writeEntries = [&] {
      for (const std::string& fqn : program.stateOrder()) {
        const Stored& stored = program.state.at(fqn);
        if (stored.inStateDict != inStateDict) continue;
        // Tensors without values share no payload: PyTorch would size it by the first of them.
        std::string unshared;
        std::string& name = stored.tensor.hasValues() ? payloads[payloadKey(stored.tensor, inStateDict)] : unshared;
        if (name.empty()) name = addPayload(stored, paths.folder);
        json.key(fqn).object([&] { writeEntry(json, stored, name, program.origin); }, stored.passthrough);
      }
    };
    json.object([&] { json.key("config").object(writeEntries); },
                inStateDict ? program.passthrough.weightsConfig : program.passthrough.constantsConfig);
    zip_.add(paths.config, json.finish());
  }

  std::string addPayload(const Stored& stored, const std::string& folder) {
    const std::string_view prefix = stored.inStateDict ? "weight_" : payloadPrefix(stored.form);
    std::string name;
    while (name.empty() || package_.files.contains(folder + name)) name = fmt::format("{}{}", prefix, counts_[prefix]++);
    const StoragePtr& content = stored.pickled ? stored.pickled : stored.tensor.storage;
    content ? zip_.add(folder + name, *content) : zip_.add(folder + name, "");
    return name;
  }

  static void writeEntry(JsonWriter& json, const Stored& stored, const std::string& payload, const Origin& origin) {
    json.key("path_name").string(payload);
    json.key("is_param").boolean(stored.isParameter);
    json.key("use_pickle").boolean(stored.pickled != nullptr);
    json.key("tensor_meta");
    stored.form > Stored::Form::Subclass ? json.null() : TypeWriter(json, origin).write(TensorType::of(stored.tensor));
  }

  const Package& package_;
  ZipWriter zip_;
  std::map<std::string_view, int> counts_;
};

}  // namespace

void writeArchive(OutputFile& file, const Package& package) { ArchiveWriter(file, package).write(); }

}  // namespace pt2opt
