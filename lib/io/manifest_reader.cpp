#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "io/manifest.h"
#include "io/schema/passthrough.h"
#include "io/schema/program_json.h"
#include "io/schema/type_json.h"
#include "io/weight_finder.h"
#include "support/encoding.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

/// A stored tensor, and where its bytes are.
struct Wanted {
  Stored stored;
  /// Whether its bytes have to be looked up in the weights file.
  bool hasValues = true;
  /// If set, the tensor is a view of the storage of this FQN or key.
  std::string storage;
};

StoragePtr readBase64(JsonValue& json) {
  try {
    return memoryStorage(Bytes::copyOf(fromBase64(json.string())));
  } catch (const Error& error) {
    throw json.error(error.what());
  }
}

/// The weights file or index beside a program. If there is none, the name that it would usually
/// have.
std::string weightsBeside(const std::string& path) {
  std::string single = fs::path(path).replace_extension(".safetensors");
  std::error_code ignored;
  for (const char* extension : {".safetensors", ".SAFETENSORS", ".safetensors.index.json"}) {
    if (std::string other = fs::path(path).replace_extension(extension); fs::exists(other, ignored))
      return other;
  }
  return single;
}

void checkVersion(JsonValue& json) {
  const int64_t version = json.integer();
  if (version == kJsonFormVersion) return;
  throw json.error(fmt::format("is {}, and this pt2opt reads {}", version, kJsonFormVersion),
                   "use a newer pt2opt");
}

void forEachMember(JsonDocument& document, FunctionRef<void(std::string_view, JsonValue&)> visit) {
  document.readMember(kExtensionKey, [&](JsonValue& json) { json.members(visit); });
}

class ManifestReader {
 public:
  ManifestReader(const std::string& path, const LoadOptions& options, Package& package)
      : path_(path), options_(options), package_(package) {}

  void read(JsonDocument& document, const text::EmbeddedTensors& given) {
    Program& program = package_.programs.front();
    if (program.origin.hasOldSchema()) package_.layout = Package::Layout::FlatZip;
    for (const auto& input : program.graph().inputs()) {
      const std::optional<Stored> implied = input->isStored() ? impliedBy(*input) : std::nullopt;
      if (implied)
        wanted_.try_emplace(input->spec()->fqn, Wanted{*implied, !implied->tensor.device.isMeta()});
    }
    forEachMember(document, [&](std::string_view key, JsonValue& member) {
      readMember(key, member, program);
    });
    for (const auto& input : program.graph().inputs()) {
      if (const auto tensor = given.find(input->spec()->fqn); tensor != given.end()) {
        wanted_[tensor->first] = {impliedBy(*input).value_or(Stored()), false};
        wanted_[tensor->first].stored.tensor = tensor->second;
      }
      if (!input->isStored() || wanted_.contains(input->spec()->fqn)) continue;
      throw inputError(
          fmt::format("{} '{}' has no static entry in tensor_values, so safetensors cannot hold it",
                      nameOf(input->spec()->kind), input->spec()->fqn));
    }
    attachWeights();
    for (auto& [fqn, wanted] : wanted_) program.state.emplace(fqn, std::move(wanted.stored));
  }

 private:
  void readMember(std::string_view key, JsonValue& member, Program& program) {
    if (key == "version")
      checkVersion(member);
    else if (key == "weights_id")
      weightsId_ = member.string();
    else if (key == "name")
      program.name = member.string();
    else if (key == "layout")
      package_.layout = readLayout(member);
    else if (key == "sample_inputs")
      program.sampleInputs = readBase64(member);
    else if (key == "weights_config")
      program.passthrough.weightsConfig = readPassthrough(member);
    else if (key == "constants_config")
      program.passthrough.constantsConfig = readPassthrough(member);
    else if (key == "files")
      member.members([&](std::string_view path, JsonValue& content) {
        package_.files.emplace(path, readBase64(content));
      });
    else if (key == "tensors")
      member.members([&](std::string_view fqn, JsonValue& entry) {
        readTensor(entry, wanted_[std::string(fqn)], program.origin);
      });
    else if (key != "inline_constants")
      throw member.error("is not a key that pt2opt knows");
  }

  static Package::Layout readLayout(JsonValue& json) {
    const std::string_view name = json.string();
    for (const auto layout :
         {Package::Layout::Archive, Package::Layout::PickledArchive, Package::Layout::FlatZip}) {
      if (nameOf(layout) == name) return layout;
    }
    throw json.error(fmt::format("'{}' is no layout", name));
  }

  static Stored::Form readForm(JsonValue& json) {
    const auto* found = std::ranges::find(kStoredForms, json.string());
    if (found == kStoredForms.end()) throw json.error("is no form of stored value");
    return static_cast<Stored::Form>(found - kStoredForms.begin());
  }

  static void readTensor(JsonValue& json, Wanted& wanted, const Origin& origin) {
    json.members([&](std::string_view key, JsonValue& member) {
      if (key == "tensor_meta")
        wanted.stored.tensor = readTensorMeta(member, origin);
      else if (key == "storage")
        wanted.storage = member.string();
      else if (key == "has_values")
        wanted.hasValues = member.boolean();
      else if (key == "in_state_dict")
        wanted.stored.inStateDict = member.boolean();
      else if (key == "is_param")
        wanted.stored.isParameter = member.boolean();
      else if (key == "form")
        wanted.stored.form = readForm(member);
      else if (key == "config")
        wanted.stored.passthrough = readPassthrough(member);
      else
        throw member.error("is not a key that pt2opt knows");
    });
  }

  void checkId(const Safetensors& file) const {
    const auto id = file.metadata.find(kWeightsIdKey);
    if (weightsId_.empty() || (id != file.metadata.end() && id->second == weightsId_)) return;
    throw inputError(
        fmt::format("was not written together with {}: their ids differ", file.paths.front()),
        std::string("write both again; to pair them on purpose, delete ") +
            (package_.isText ? "weights_id from the `package` line"
                             : "pt2opt.weights_id from the JSON"));
  }

  /// `save_model` notes each name that it dropped for sharing its memory with another. Where the
  /// graph lays the two out differently they are not equal: one is a view of the other's storage.
  void findDroppedViews(const Safetensors& file) {
    for (const auto& input : package_.programs.front().graph().inputs()) {
      const auto note = file.metadata.find(input->spec()->fqn);
      if (!input->isStored() || note == file.metadata.end() || file.tensors.contains(note->first) ||
          !wanted_.contains(note->second) || !impliedBy(*input))
        continue;
      Wanted& dropped = wanted_.at(note->first);
      const Geometry recorded = input->tensorType()->geometry().value();
      if (!dropped.storage.empty() ||
          addressAlike(recorded, wanted_.at(note->second).stored.tensor.geometry))
        continue;
      dropped.storage = note->second;
      dropped.stored.tensor.geometry = recorded;
    }
  }

  /// Gives each tensor its storage: first those that the file holds under their own FQN, and then
  /// the views of other storages.
  void attachWeights() {
    std::set<std::string> keys;
    for (const auto& [fqn, wanted] : wanted_) {
      if (wanted.hasValues) keys.insert(fqn);
    }
    if (keys.empty() && package_.isText && options_.weights.empty()) return;
    const std::string path = options_.weights.empty() ? weightsBeside(path_) : options_.weights;
    if (std::error_code ignored; options_.weights.empty() && !fs::exists(path, ignored)) {
      if (keys.empty()) return;
      throw Error(ErrorKind::Io, fmt::format("its weights are missing: there is no {}", path),
                  package_.isText
                      ? fmt::format("name the file with --weights, or give '{}' its `values`",
                                    *keys.begin())
                      : "name the file with --weights");
    }
    Safetensors file = readSafetensors(path);
    checkId(file);
    package_.paths = file.paths;
    findDroppedViews(file);
    WeightFinder finder(std::move(file), options_, keys);
    for (const std::string& fqn : keys) {
      Wanted& wanted = wanted_.at(fqn);
      if (wanted.stored.form != Stored::Form::Tensor) {
        wanted.stored.pickled = finder.findBytes(fqn);
      } else if (wanted.storage.empty()) {
        wanted.stored.tensor = finder.find(fqn, wanted.stored.tensor);
      }
    }
    for (auto& [fqn, wanted] : wanted_) {
      if (wanted.storage.empty() || !wanted.hasValues || wanted.stored.pickled) continue;
      const auto base = wanted_.find(wanted.storage);
      const bool isTensor = base != wanted_.end() && base->second.storage.empty() &&
                            base->second.stored.tensor.hasValues();
      wanted.stored.tensor.storage =
          isTensor ? base->second.stored.tensor.storage : finder.findBytes(wanted.storage);
    }
    if (std::string extras = finder.describeExtras(); !extras.empty())
      package_.warnings.push_back(std::move(extras));
  }

  std::string path_;
  const LoadOptions& options_;
  Package& package_;
  std::string weightsId_;
  std::map<std::string, Wanted> wanted_;
};

}  // namespace

std::optional<Stored> impliedBy(const Value& input) {
  const TensorType* type = input.tensorType();
  std::optional<Geometry> geometry = type != nullptr ? type->geometry() : std::nullopt;
  if (!geometry) return std::nullopt;
  geometry->offset = 0;
  return Stored{
      .tensor = {type->dtype, std::move(*geometry), nullptr, type->device, type->requiresGrad},
      .inStateDict = input.spec()->inStateDict(),
      .isParameter = input.is(InputKind::Parameter)};
}

std::vector<std::pair<std::string, std::string>> readInlineConstants(JsonDocument& document) {
  std::vector<std::pair<std::string, std::string>> constants;
  forEachMember(document, [&](std::string_view key, JsonValue& json) {
    if (key == "version") checkVersion(json);
    if (key != "inline_constants") return;
    json.members([&](std::string_view name, JsonValue& constant) {
      std::string fqn(name);
      constant.members([&](std::string_view inner, JsonValue& member) {
        if (inner == "tensor") fqn = member.string();
      });
      constant.require(!fqn.empty(), "tensor");
      constants.emplace_back(name, fqn);
    });
  });
  std::ranges::sort(constants);
  return constants;
}

void readManifest(JsonDocument& document, const std::string& path, const LoadOptions& options,
                  const text::EmbeddedTensors& given, Package& package) {
  ManifestReader(path, options, package).read(document, given);
}

}  // namespace pt2opt
