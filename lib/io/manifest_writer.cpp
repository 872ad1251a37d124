#include <algorithm>
#include <unordered_map>

#include "io/encoding/safetensors.h"
#include "io/manifest.h"
#include "io/schema/type_json.h"
#include "ir/tensor/relayout.h"
#include "support/encoding.h"

namespace pt2opt {
namespace {

Tensor flatView(const StoragePtr& storage, DType dtype) {
  return {dtype, Geometry::contiguous({storage->size() / itemSize(dtype)}), storage};
}

class ManifestWriter {
 public:
  ManifestWriter(const Package& package, const text::EmbeddedTensors* inlined)
      : package_(package), program_(package.programs.front()), inlined_(inlined) {}

  Manifest write(OutputFile& weights) {
    listEntries();
    TextMap metadata = std::move(ties_);
    metadata.emplace(kWeightsIdKey, "");
    const std::string id =
        entries_.empty() && inlined_ != nullptr
            ? ""
            : writeSafetensors(weights, std::move(entries_), std::move(metadata));
    json_.object([&] { writeMembers(id); });
    return {json_.finish(), id};
  }

 private:
  void listEntries() {
    const std::vector<std::string> order = program_.stateOrder();
    std::map<std::pair<const Storage*, DType>, std::vector<const std::string*>> sharers;
    for (const std::string& fqn : order) {
      const Tensor& tensor = tensorOf(fqn);
      sharers[{tensor.storage.get(), tensor.dtype}].push_back(&fqn);
    }
    for (const std::string& fqn : order) {
      if (inlined_ != nullptr && inlined_->contains(fqn)) continue;
      const Stored& stored = program_.state.at(fqn);
      const std::vector<const std::string*>& group =
          sharers[{stored.tensor.storage.get(), stored.tensor.dtype}];
      if (stored.pickled) {
        entries_.push_back(SafetensorsEntry::of(fqn, bytesIn(stored.pickled)));
      } else if (stored.tensor.hasValues() && stored.tensor.storage->size() == 0) {
        entries_.push_back(SafetensorsEntry::of(fqn, stored.tensor));
      } else if (stored.tensor.hasValues() && group.front() == &fqn) {
        addStorage(group);
      }
    }
  }

  /// Adds one entry for all tensors on a storage: a tensor that covers the storage if there is one,
  /// and else the flat storage under a key of its own. The other tensors become views of that
  /// entry.
  void addStorage(const std::vector<const std::string*>& fqns) {
    const std::string& first = **std::ranges::min_element(fqns, {}, [&](const std::string* fqn) {
      return std::pair(!coversStorage(tensorOf(*fqn)), !tensorOf(*fqn).geometry.isContiguous());
    });
    const Tensor& base = tensorOf(first);
    std::string key = first;
    if (coversStorage(base)) {
      entries_.push_back(SafetensorsEntry::of(key, base));
    } else {
      while (program_.state.contains(key)) key += ":storage";
      entries_.push_back(SafetensorsEntry::of(key, flatView(base.storage, base.dtype)));
    }
    for (const std::string* fqn : fqns) {
      if (*fqn == key) continue;
      viewOf_[*fqn] = key;
      // As `save_model` notes a tie, so that `load_model` finds it.
      if (key == first && tensorOf(*fqn).geometry == base.geometry) ties_[*fqn] = key;
    }
  }

  void writeMembers(const std::string& weightsId) {
    json_.key("version").integer(kJsonFormVersion);
    if (!weightsId.empty()) json_.key("weights_id").string(weightsId);
    json_.key("name").string(program_.name);
    json_.key("layout").string(nameOf(package_.layout));
    json_.key("inline_constants").object([&] {
      for (const Value* input : program_.inputsOfKind(InputKind::Inline)) {
        json_.key(input->name()).variant("tensor", [&] { json_.string(input->spec()->fqn); });
      }
    });
    json_.key("tensors").object([&] { writeTensors(); });
    if (program_.sampleInputs)
      json_.key("sample_inputs").string(toBase64(program_.sampleInputs->read().view()));
    json_.key("files").object([&] {
      for (const auto& [path, content] : package_.files)
        json_.key(path).string(toBase64(content->read().view()));
    });
    writePassthrough("weights_config", program_.passthrough.weightsConfig);
    writePassthrough("constants_config", program_.passthrough.constantsConfig);
  }

  void writeTensors() {
    std::unordered_map<std::string_view, std::optional<Stored>> implied;
    for (const auto& input : program_.graph().inputs()) {
      if (input->isStored()) implied.try_emplace(input->spec()->fqn, impliedBy(*input));
    }
    for (const std::string& fqn : program_.stateOrder()) {
      const Stored& stored = program_.state.at(fqn);
      if (isImplied(stored, implied[fqn]) && !viewOf_.contains(fqn)) continue;
      json_.key(fqn).object([&] { writeTensor(fqn, stored); });
    }
  }

  void writeTensor(const std::string& fqn, const Stored& stored) {
    if (stored.form <= Stored::Form::Subclass) {
      json_.key("tensor_meta");
      TypeWriter(json_, program_.origin).write(TensorType::of(stored.tensor));
    }
    json_.key("in_state_dict").boolean(stored.inStateDict);
    json_.key("is_param").boolean(stored.isParameter);
    if (const auto base = viewOf_.find(fqn); base != viewOf_.end())
      json_.key("storage").string(base->second);
    if (stored.pickled) {
      json_.key("form").string(kStoredForms.at(static_cast<size_t>(stored.form)));
    } else {
      json_.key("has_values").boolean(stored.tensor.hasValues());
    }
    writePassthrough("config", stored.passthrough);
  }

  void writePassthrough(std::string_view key, const Passthrough& members) {
    if (!members.empty()) json_.key(key).object([] {}, members);
  }

  const Tensor& tensorOf(const std::string& fqn) const { return program_.state.at(fqn).tensor; }

  JsonWriter json_;
  const Package& package_;
  const Program& program_;
  const text::EmbeddedTensors* inlined_;
  std::vector<SafetensorsEntry> entries_;
  TextMap ties_;
  TextMap viewOf_;
};

}  // namespace

bool isImplied(const Stored& stored, const std::optional<Stored>& implied) {
  const auto fieldsOf = [](const Stored& one) {
    return std::tie(one.inStateDict, one.isParameter, one.form, one.passthrough,
                    one.tensor.geometry, one.tensor.device, one.tensor.requiresGrad);
  };
  return implied && fieldsOf(stored) == fieldsOf(*implied) &&
         stored.tensor.hasValues() != stored.tensor.device.isMeta();
}

Manifest writeWeights(OutputFile& weights, const Package& package,
                      const text::EmbeddedTensors* inlined) {
  return ManifestWriter(package, inlined).write(weights);
}

}  // namespace pt2opt
