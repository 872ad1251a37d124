#include "io/torch_save.h"

#include "io/pickled_tensor.h"
#include "support/output_file.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = Pickled::Kind;

/// The attributes of a pickled subclass; none for any other object.
std::vector<std::pair<std::string_view, const Pickled*>> attributesOf(const Pickled& object) {
  // (how to make the tensor, its class, the arguments for that, its state)
  const auto* call = object.callOf(kWithAttributes);
  if (call == nullptr || call->size() != 4) return {};
  Pickled* state = call->back();
  std::vector<std::pair<std::string_view, const Pickled*>> attributes;
  // A class with slots has a pair of dicts.
  for (const Pickled* dict : state->kind == Kind::Tuple ? state->parts : std::vector{state}) {
    for (size_t i = 0; i < dict->assigned.size(); i += 2)
      attributes.emplace_back(dict->assigned[i]->text, dict->assigned[i + 1]);
  }
  return attributes;
}

InnerTensors innerTensorsOf(const Pickled& subclass) {
  InnerTensors tensors;
  std::vector<std::pair<std::string, const Pickled*>> pending = {{"", &subclass}};
  size_t pathBytes = 0;
  while (!pending.empty()) {
    const auto [prefix, object] = std::move(pending.back());
    pending.pop_back();
    for (const auto& [name, value] : attributesOf(*object)) {
      // An object may hold itself.
      constexpr size_t kMostPathBytes = size_t{1} << 16;
      if ((pathBytes += prefix.size() + name.size() + 1) > kMostPathBytes) return {};
      const std::string path = prefix + std::string(name);
      const std::optional<Stored> plain = toStored(*value);
      if (!plain) {
        pending.emplace_back(path + ".", value);
      } else if (const Tensor& tensor = plain->tensor;
                 tensor.fitsStorage() &&
                 (!tensor.hasValues() || tensor.storage->size() % itemSize(tensor.dtype) == 0)) {
        tensors.emplace(path, tensor);
      }
    }
  }
  return tensors;
}

}  // namespace

void readPickledState(const Storage& saved, bool inStateDict, Program::State& state) {
  if (saved.size() == 0) return;
  PickleHeap heap;
  const Pickled& dict = loadPickle(saved, heap);
  if (dict.kind != Kind::Dict && dict.callOf(kOrderedDict) == nullptr)
    throw inputError("does not hold a dict of tensors");
  std::unique_ptr<OutputFile> others;
  for (size_t i = 0; i < dict.assigned.size(); i += 2) {
    const Pickled& value = *dict.assigned[i + 1];
    std::optional<Stored> stored = toStored(value);
    if (!stored) {
      if (!others) others = std::make_unique<OutputFile>(File::scratch());
      const uint64_t first = others->position();
      savePickle(*others, value, heap);
      stored = Stored{.form = Stored::Form::Subclass,
                      .pickled = fileStorage(others->writtenSince(first))};
    }
    stored->inStateDict = inStateDict;
    state.try_emplace(dict.assigned[i]->text, std::move(*stored));
  }
}

void writePickledState(OutputFile& file, const Program& program, bool inStateDict) {
  PickleHeap heap;
  Pickled dict{.kind = Kind::Dict};
  for (const std::string& fqn : program.stateOrder()) {
    const Stored& stored = program.state.at(fqn);
    if (stored.inStateDict != inStateDict) continue;
    dict.assigned.push_back(heap.string(fqn));
    dict.assigned.push_back(fromStored(stored, heap));
  }
  savePickle(file, dict, heap);
}

void readSubclass(Stored& stored) {
  try {
    PickleHeap heap;
    const Pickled& object = loadPickle(*stored.pickled, heap);
    if (const auto* call = object.callOf(kWithAttributes); call != nullptr && call->size() == 4)
      stored.className = replaceAll((*call)[1]->text, " ", ".");
    stored.innerTensors = innerTensorsOf(object);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
  }
}

}  // namespace pt2opt
