#include "io/pickled_tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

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
  // The arguments are (storage, offset, sizes, strides, requires_grad, hooks[, dtype]). A tensor
  // with one more has a flag such as the conjugate bit, and is not plain.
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

}  // namespace

Pickled& loadPickle(const Storage& saved, PickleHeap& heap) {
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

void savePickle(OutputFile& file, const Pickled& root, PickleHeap& heap) {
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

StoragePtr savePickle(const Pickled& root, PickleHeap& heap) {
  OutputFile file(File::scratch());
  savePickle(file, root, heap);
  return fileStorage(file.writtenSince(0));
}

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

Pickled* fromStored(const Stored& stored, PickleHeap& heap) {
  if (stored.pickled) return heap.make(loadPickle(*stored.pickled, heap));
  const Tensor& tensor = stored.tensor;
  if (!stored.isParameter) return fromTensor(tensor, tensor.requiresGrad, heap);
  return heap.call(kParameter, {fromTensor(tensor, false, heap), heap.boolean(tensor.requiresGrad),
                                heap.call(kOrderedDict, {})});
}

StoragePtr withDevice(const Storage& saved, const Device& device) {
  PickleHeap heap;
  const Pickled& root = loadPickle(saved, heap);
  Pickled* label = heap.string(toString(Literal(device)));
  Pickled* arguments = heap.tuple({label});
  for (Pickled& object : heap.objects()) {
    if (object.kind == Kind::Persistent) object.parts[0]->parts[kIdDevice] = label;
    if (object.callOf("torch device") != nullptr) object.parts[1] = arguments;
  }
  return savePickle(root, heap);
}

}  // namespace pt2opt
