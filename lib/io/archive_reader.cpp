#include <fmt/format.h>

#include <set>

#include "io/archive.h"
#include "io/schema/program_json.h"
#include "io/schema/type_json.h"
#include "io/torch_save.h"

namespace pt2opt {
namespace {

constexpr std::string_view kModels = "models/";
constexpr std::string_view kJson = ".json";

/// A pickle says nothing of what it holds, so the input that it is for has to.
void describePickledObjects(Program& program) {
  for (const auto& input : program.graph().inputs()) {
    const auto found = program.state.find(input->spec()->fqn);
    if (found == program.state.end() || !found->second.pickled) continue;
    Stored& stored = found->second;
    stored.isParameter = input->is(InputKind::Parameter);
    if (input->is(InputKind::Object)) stored.form = Stored::Form::ScriptObject;
    if (const TensorType* type = input->tensorType()) {
      stored.tensor = {type->dtype, type->geometry().value_or(Geometry()), nullptr, type->device,
                       type->requiresGrad};
    }
  }
}

class ArchiveReader {
 public:
  explicit ArchiveReader(Entries entries) : entries_(std::move(entries)) {}

  Package read() {
    if (entries_.contains(ProgramPaths::in(Package::Layout::FlatZip, {}).json)) {
      package_.layout = Package::Layout::FlatZip;
      taken_.insert("version");
      readProgram("model");
    } else {
      expect("archive_format", "pt2");
      expect("archive_version", "0");
      expect("byteorder", "little");
      taken_.insert(".data/version");
      for (const auto& [path, content] : entries_) {
        if (!path.starts_with(kModels) || !path.ends_with(kJson)) continue;
        readProgram(path.substr(kModels.size(), path.size() - kModels.size() - kJson.size()));
      }
    }
    for (auto& [path, content] : entries_) {
      if (!taken_.contains(path)) package_.files.emplace(path, std::move(content));
    }
    if (package_.programs.empty()) {
      throw inputError("holds no exported program, as happens with a package of AOTInductor's",
                       "run pt2opt before compiling, on what torch.export.save wrote");
    }
    return std::move(package_);
  }

 private:
  StoragePtr takeIfPresent(const std::string& path) {
    const auto found = entries_.find(path);
    if (found == entries_.end()) return nullptr;
    taken_.insert(path);
    return found->second;
  }

  StoragePtr take(const std::string& path) {
    StoragePtr entry = takeIfPresent(path);
    if (!entry) throw inputError(fmt::format("the entry '{}' is missing", path));
    return entry;
  }

  void expect(const std::string& path, std::string_view wanted) {
    const StoragePtr entry = takeIfPresent(path);
    if (!entry) return;
    constexpr int64_t kLongest = 64;
    std::string found(entry->size() <= kLongest ? entry->read().view() : "...");
    found.erase(found.find_last_not_of(" \r\n") + 1);
    if (found != wanted)
      throw inputError(fmt::format("its {} is '{}', and pt2opt reads '{}'", path, found, wanted));
  }

  void readProgram(const std::string& name) {
    const ProgramPaths paths = ProgramPaths::in(package_.layout, name);
    JsonText text = JsonText::of(*take(paths.json));
    Program& program = package_.programs.emplace_back(within(paths.json, [&] {
      JsonDocument document(std::move(text));
      return readProgramJson(document);
    }));
    program.name = name;
    program.sampleInputs = takeIfPresent(paths.sampleInputs);
    if (program.sampleInputs && program.sampleInputs->size() == 0) program.sampleInputs = nullptr;

    for (const bool inStateDict : {true, false}) {
      const ProgramPaths::Tensors& tensors = paths.tensors(inStateDict);
      if (package_.layout != Package::Layout::FlatZip && !entries_.contains(tensors.pickled)) {
        readConfig(program, tensors, inStateDict);
        continue;
      }
      if (package_.layout == Package::Layout::Archive)
        package_.layout = Package::Layout::PickledArchive;
      const StoragePtr saved = take(tensors.pickled);
      within(tensors.pickled, [&] { readPickledState(*saved, inStateDict, program.state); });
    }
    if (package_.layout != Package::Layout::Archive) describePickledObjects(program);
  }

  void readConfig(Program& program, const ProgramPaths::Tensors& paths, bool inStateDict) {
    JsonText text = JsonText::of(*take(paths.config));
    Passthrough& passthrough =
        inStateDict ? program.passthrough.weightsConfig : program.passthrough.constantsConfig;
    const auto readEntries = [&](std::string_view key, JsonValue& config) {
      if (key != "config") return false;
      config.members([&](std::string_view fqn, JsonValue& entry) {
        program.state.try_emplace(std::string(fqn),
                                  readStored(entry, program.origin, paths.folder, inStateDict));
      });
      return true;
    };
    within(paths.config, [&] {
      JsonDocument(std::move(text)).read([&](JsonValue& root) {
        passthrough = root.knownMembers(readEntries);
      });
    });
  }

  Stored readStored(JsonValue& json, const Origin& origin, const std::string& folder,
                    bool inStateDict) {
    Stored stored{.inStateDict = inStateDict};
    std::string name;
    bool isPickled = false;
    bool hasMeta = false;
    stored.passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
      hasMeta |= key == "tensor_meta" && !member.isNull();
      if (key == "path_name")
        name = member.string();
      else if (key == "is_param")
        stored.isParameter = member.boolean();
      else if (key == "use_pickle")
        isPickled = member.boolean();
      else if (key == "tensor_meta" && hasMeta)
        stored.tensor = readTensorMeta(member, origin);
      else
        return key == "tensor_meta";
      return true;
    });
    json.require(!name.empty(), "path_name");
    const StoragePtr payload = take(folder + name);
    for (const Stored::Form form : {Stored::Form::ScriptObject, Stored::Form::PythonObject}) {
      if (!inStateDict && name.starts_with(payloadPrefix(form))) stored.form = form;
    }
    if (isPickled && stored.form == Stored::Form::Tensor) stored.form = Stored::Form::Subclass;
    if (stored.form != Stored::Form::Tensor) {
      stored.pickled = payload;
      return stored;
    }

    json.require(hasMeta, "tensor_meta");
    Tensor& tensor = stored.tensor;
    if (payload->size() % itemSize(tensor.dtype) != 0) {
      throw json.error(fmt::format("the {} bytes of '{}' are no whole number of {}",
                                   payload->size(), name, nameOf(tensor.dtype)));
    }
    // Fake and meta tensors are saved without bytes. PyTorch loads the former as zeros.
    const bool hasValues =
        !tensor.device.isMeta() && (payload->size() > 0 || tensor.geometry.numel() == 0);
    if (hasValues) tensor.storage = payload;
    return stored;
  }

  Entries entries_;
  std::set<std::string> taken_;
  Package package_;
};

}  // namespace

bool isProgramArchive(const Entries& entries) {
  return entries.contains("archive_format") || entries.contains("models/model.json") ||
         entries.contains(ProgramPaths::in(Package::Layout::FlatZip, {}).json);
}

Package readArchive(Entries entries) { return ArchiveReader(std::move(entries)).read(); }

}  // namespace pt2opt
