#pragma once

#include <optional>
#include <string_view>

#include "io/encoding/pickle.h"
#include "ir/program.h"

/// The files that `torch.save` writes, and how tensors are spelt in their pickles.
namespace pt2opt {

class OutputFile;

inline constexpr std::string_view kWithAttributes = "torch._tensor _rebuild_from_type_v2";
inline constexpr std::string_view kOrderedDict = "collections OrderedDict";

/// The root object. Its storages stay in the file.
Pickled& loadPickle(const Storage& saved, PickleHeap& heap);
void savePickle(OutputFile& file, const Pickled& root, PickleHeap& heap);
/// The same into a scratch file.
StoragePtr savePickle(const Pickled& root, PickleHeap& heap);

/// Nothing for a subclass or any other object. Python attributes on a plain tensor are dropped,
/// as today's format drops them.
std::optional<Stored> toStored(const Pickled& object);
Pickled* fromStored(const Stored& stored, PickleHeap& heap);

/// The same file, with every storage and every `torch.device` in it labelled as `device`.
StoragePtr withDevice(const Storage& saved, const Device& device);

}  // namespace pt2opt
