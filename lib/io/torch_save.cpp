#include "io/torch_save.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/encoding/pickle.h"
#include "io/encoding/zip.h"
#include "support/limits.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kTensor = "torch._utils _rebuild_tensor_v2";
constexpr std::string_view kTensorWithDType = "torch._utils _rebuild_tensor_v3";
constexpr std::string_view kMetaTensor = "torch._utils _rebuild_meta_tensor_no_storage";
constexpr std::string_view kParameter = "torch._utils _rebuild_parameter";
constexpr std::string_view kParameterWithState = "torch._utils _rebuild_parameter_with_state";
constexpr std::string_view kWithAttributes = "torch._tensor _rebuild_from_type_v2";
constexpr std::string_view kOrderedDict = "collections OrderedDict";

/// The dtypes that have a storage class. The others are saved as untyped bytes.
constexpr auto kStorageClasses = std::to_array<std::pair<std::string_view, DType>>({
    {"torch FloatStorage", DType::Float32},
    {"torch DoubleStorage", DType::Float64},
    {"torch HalfStorage", DType::Float16},
    {"torch BFloat16Storage", DType::BFloat16},
    {"torch LongStorage", DType::Int64},
    {"torch IntStorage", DType::Int32},
    {"torch ShortStorage", DType::Int16},
    {"torch CharStorage", DType::Int8},
    {"torch ByteStorage", DType::UInt8},
    {"torch BoolStorage", DType::Bool},
    {"torch ComplexFloatStorage", DType::Complex64},
    {"torch ComplexDoubleStorage", DType::Complex128},
});

/// The places in a persistent id: ("storage", class, key, device, length).
enum IdPart : uint8_t { kIdClass = 1, kIdKey, kIdDevice, kIdParts = 5 };

const std::vector<Pickled*>& idOf(const Pickled& persistent) { return persistent.parts[0]->parts; }

const Pickled& load(const Storage& saved, PickleHeap& heap) {
  const Entries entries = readZip(saved);
  const auto data = entries.find("data.pkl");
  if (data == entries.end()) throw inputError("is not a torch.save file: it has no data.pkl");
  if (std::cmp_greater(data->second->size(), limits::kPickleBytes)) {
    throw inputError("the pickle is larger than the limit of " + formatSize(limits::kPickleBytes));
  }
  if (const auto order = entries.find("byteorder");
      order != entries.end() && order->second->read().view() == "big") {
    throw inputError("was saved on a big-endian machine");
  }
  return readPickle(data->second->read().view(), heap, [&](Pickled& persistent) {
    const std::vector<Pickled*>& id = idOf(persistent);
    if (id.size() != kIdParts || id[0]->text != "storage")
      throw inputError("the pickle refers to something that is no storage");
    const auto found = entries.find("data/" + id[kIdKey]->text);
    if (found == entries.end())
      throw inputError(fmt::format("storage '{}' is missing", id[kIdKey]->text));
    persistent.storage = found->second;
  });
}

void save(OutputFile& file, const Pickled& root, PickleHeap& heap) {
  std::map<std::pair<const Storage*, std::string>, const Pickled*> ids;
  std::vector<const Storage*> storages;
  const std::string data = writePickle(root, [&](const Pickled& persistent) -> const Pickled& {
    std::vector<Pickled*> id = idOf(persistent);
    const Pickled*& known =
        ids[{persistent.storage.get(), id[kIdClass]->text + id[kIdDevice]->text}];
    if (known == nullptr) {
      id[kIdKey] = heap.string(std::to_string(storages.size()));
      known = heap.tuple(std::move(id));
      storages.push_back(persistent.storage.get());
    }
    return *known;
  });
  ZipWriter zip(file, "archive/");
  zip.add("data.pkl", data);
  zip.add("byteorder", "little");
  for (size_t key = 0; key < storages.size(); ++key)
    zip.add(fmt::format("data/{}", key), *storages[key]);
  zip.add("version", "3\n");
  zip.finish();
}

Dims toDims(const Pickled& tuple) {
  const auto isInteger = [](const Pickled* item) { return item->kind == Kind::Integer; };
  if (!tuple.isSequence() || tuple.items().size() > limits::kTensorRank ||
      !std::ranges::all_of(tuple.items(), isInteger)) {
    throw inputError("a pickled tensor has sizes or strides that are not a few integers");
  }
  Dims dims;
  for (const Pickled* item : tuple.items()) dims.push_back(item->integer);
  return dims;
}

std::optional<DType> toDType(const Pickled& global) {
  for (const auto& [name, dtype] : kStorageClasses) {
    if (global.is(name)) return dtype;
  }
  return global.text.starts_with("torch ") ? dtypeNamed(split(global.text, ' ').back())
                                           : std::nullopt;
}

Device toDevice(std::string_view location) {
  const std::vector<std::string_view> parts = split(location, ':');
  if (parts.empty()) return {};
  return {std::string(parts[0]), parts.size() > 1 ? parseInteger(parts[1]) : std::nullopt};
}

std::optional<Tensor> toPlainTensor(const Pickled& object) {
  if (const auto* meta = object.callOf(kMetaTensor); meta != nullptr && meta->size() == 4) {
    const std::optional<DType> dtype = toDType(*(*meta)[0]);
    if (!dtype) return std::nullopt;
    return Tensor{*dtype,
                  {toDims(*(*meta)[1]), toDims(*(*meta)[2])},
                  nullptr,
                  {"meta", {}},
                  (*meta)[3]->integer != 0};
  }
  // (storage, offset, sizes, strides, requires_grad, hooks[, dtype]). More is a conjugate flag.
  const bool hasDType = object.callOf(kTensorWithDType) != nullptr;
  const auto* call = object.callOf(hasDType ? kTensorWithDType : kTensor);
  if (call == nullptr || call->size() != (hasDType ? 7 : 6) || !call->front()->storage)
    return std::nullopt;
  const std::vector<Pickled*>& arguments = *call;
  const std::vector<Pickled*>& id = idOf(*arguments[0]);
  const std::optional<DType> dtype = toDType(hasDType ? *arguments.back() : *id[kIdClass]);
  if (!dtype) return std::nullopt;
  return Tensor{*dtype,
                {toDims(*arguments[2]), toDims(*arguments[3]), arguments[1]->integer},
                arguments[0]->storage,
                toDevice(id[kIdDevice]->text),
                arguments[4]->integer != 0};
}

/// Nothing for a subclass or any other object. Python attributes on a plain tensor are dropped,
/// as today's format drops them.
std::optional<Stored> toStored(const Pickled& object) {
  if (const auto* call = object.callOf(kWithAttributes);
      call != nullptr && call->size() == 4 && (*call)[1]->is("torch Tensor")) {
    const std::optional<Tensor> tensor =
        toPlainTensor({.kind = Kind::Call, .parts = {(*call)[0], (*call)[2]}});
    return tensor ? std::optional(Stored{*tensor}) : std::nullopt;
  }
  const auto* parameter =
      object.callOf(object.callOf(kParameter) != nullptr ? kParameter : kParameterWithState);
  const bool isParameter = parameter != nullptr && parameter->size() >= 2;
  std::optional<Tensor> tensor = toPlainTensor(isParameter ? *parameter->front() : object);
  if (!tensor) return std::nullopt;
  if (isParameter) tensor->requiresGrad = (*parameter)[1]->integer != 0;
  return Stored{.tensor = std::move(*tensor), .isParameter = isParameter};
}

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

Pickled* fromDims(const Dims& dims, PickleHeap& heap) {
  std::vector<Pickled*> items;
  for (const int64_t dim : dims) items.push_back(heap.integer(dim));
  return heap.tuple(std::move(items));
}

Pickled* fromTensor(const Tensor& tensor, bool requiresGrad, PickleHeap& heap) {
  Pickled* dtype = heap.global("torch " + nameOf(tensor.dtype));
  Pickled* sizes = fromDims(tensor.geometry.sizes, heap);
  Pickled* strides = fromDims(tensor.geometry.strides, heap);
  if (!tensor.hasValues())
    return heap.call(kMetaTensor, {dtype, sizes, strides, heap.boolean(requiresGrad)});

  const auto* typed = std::ranges::find(kStorageClasses, tensor.dtype,
                                        [](const auto& entry) { return entry.second; });
  const bool isTyped = typed != kStorageClasses.end();
  Pickled* id = heap.tuple(
      {heap.string("storage"), heap.global(isTyped ? typed->first : "torch.storage UntypedStorage"),
       heap.string(""), heap.string(toString(Literal(tensor.device))),
       heap.integer(tensor.storage->size() / (isTyped ? itemSize(tensor.dtype) : 1))});
  std::vector<Pickled*> arguments = {
      heap.make({.kind = Kind::Persistent, .parts = {id}, .storage = tensor.storage}),
      heap.integer(tensor.geometry.offset),
      sizes,
      strides,
      heap.boolean(requiresGrad),
      heap.call(kOrderedDict, {})};
  if (!isTyped) arguments.push_back(dtype);
  return heap.call(isTyped ? kTensor : kTensorWithDType, std::move(arguments));
}

Pickled* fromStored(const Stored& stored, PickleHeap& heap) {
  if (stored.pickled) return heap.make(load(*stored.pickled, heap));
  const Tensor& tensor = stored.tensor;
  if (!stored.isParameter) return fromTensor(tensor, tensor.requiresGrad, heap);
  return heap.call(kParameter, {fromTensor(tensor, false, heap), heap.boolean(tensor.requiresGrad),
                                heap.call(kOrderedDict, {})});
}

/// From little-endian bytes in two's complement.
WideInteger toWideInteger(std::string bytes) {
  __extension__ using Wide = __int128;
  if (bytes.size() > sizeof(Wide)) throw inputError("holds an integer of more than 128 bits");
  bytes.resize(sizeof(Wide), (bytes.back() & 0x80) != 0 ? '\xFF' : '\0');
  return {fmt::format("{}", loadNumber<Wide>(bytes.data()))};
}

class LeafCollector {
 public:
  void collect(const Pickled& object, int depth) {
    if (depth > limits::kNesting || ++visited_ > limits::kPickleObjects)
      throw inputError("the pickle nests too deeply");
    if (std::optional<Stored> stored = toStored(object)) {
      if (!stored->tensor.fitsStorage())
        throw inputError("a tensor in it does not fit its storage");
      leaves.push_back({keys_, std::move(stored->tensor), depth == 1 && !keys_.empty()});
    } else if (object.kind <= Kind::String) {
      leaves.push_back({keys_, toLiteral(object), depth == 1 && !keys_.empty()});
    } else if (object.kind == Kind::NewObject && object.state == nullptr) {
      collect(*object.parts[1], depth + 1);  // A named tuple.
    } else if (object.isSequence()) {
      for (const Pickled* item : object.items()) collect(*item, depth + 1);
    } else if (object.kind == Kind::Dict || object.callOf(kOrderedDict) != nullptr) {
      collectMembers(object, depth);
    } else if (object.kind == Kind::NewObject && object.state->kind == Kind::Dict) {
      collectMembers(*object.state, depth);  // A dataclass.
    } else {
      const std::string name =
          replaceAll((object.parts.empty() ? object : *object.parts[0]).text, " ", ".");
      throw inputError(fmt::format(
          "holds a {}, and only tensors and numbers in tuples, lists and dicts are read", name));
    }
  }

  std::vector<SavedLeaf> leaves;

 private:
  static Literal toLiteral(const Pickled& object) {
    switch (object.kind) {
      case Kind::Bool: return object.integer != 0;
      case Kind::Integer: return object.integer;
      case Kind::BigInteger: return toWideInteger(object.text);
      case Kind::Real: return object.real;
      case Kind::String: return object.text.substr(0, kLongestText);
      default: return None();
    }
  }

  void collectMembers(const Pickled& dict, int depth) {
    for (size_t i = 0; i < dict.assigned.size(); i += 2) {
      const Pickled& key = *dict.assigned[i];
      keys_.push_back(key.kind == Kind::Integer ? std::to_string(key.integer)
                                                : key.text.substr(0, kLongestText));
      visited_ += keys_.size();
      collect(*dict.assigned[i + 1], depth + 1);
      keys_.pop_back();
    }
  }

  /// One string can be referred to a million times.
  static constexpr size_t kLongestText = 256;

  std::vector<std::string> keys_;
  size_t visited_ = 0;
};

}  // namespace

void readPickledState(const Storage& saved, bool inStateDict, Program::State& state) {
  if (saved.size() == 0) return;
  PickleHeap heap;
  const Pickled& dict = load(saved, heap);
  if (dict.kind != Kind::Dict && dict.callOf(kOrderedDict) == nullptr)
    throw inputError("does not hold a dict of tensors");
  std::unique_ptr<OutputFile> others;
  for (size_t i = 0; i < dict.assigned.size(); i += 2) {
    const Pickled& value = *dict.assigned[i + 1];
    std::optional<Stored> stored = toStored(value);
    if (!stored) {
      if (!others) others = std::make_unique<OutputFile>(File::scratch());
      const uint64_t first = others->position();
      save(*others, value, heap);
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
  save(file, dict, heap);
}

void readSubclass(Stored& stored) {
  try {
    PickleHeap heap;
    const Pickled& object = load(*stored.pickled, heap);
    if (const auto* call = object.callOf(kWithAttributes); call != nullptr && call->size() == 4)
      stored.className = replaceAll((*call)[1]->text, " ", ".");
    stored.innerTensors = innerTensorsOf(object);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
  }
}

std::vector<SavedLeaf> readSavedLeaves(const Storage& saved) {
  PickleHeap heap;
  LeafCollector collector;
  collector.collect(load(saved, heap), 0);
  return std::move(collector.leaves);
}

}  // namespace pt2opt
