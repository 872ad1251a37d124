#pragma once

#include <optional>
#include <string_view>

#include "io/encoding/pickle.h"
#include "ir/program.h"

/// The files that `torch.save` writes, and how tensors are spelt in their pickles.
namespace pt2opt {

class OutputFile;

/// The function that rebuilds a tensor subclass, or a plain tensor that has Python attributes.
inline constexpr std::string_view kWithAttributes = "torch._tensor _rebuild_from_type_v2";
inline constexpr std::string_view kOrderedDict = "collections OrderedDict";

/// Reads a `torch.save` file, and returns its root object. The storages stay in the file.
Pickled& loadPickle(const Storage& saved, PickleHeap& heap);
/// Writes `root` and its storages as a `torch.save` file.
void savePickle(OutputFile& file, const Pickled& root, PickleHeap& heap);
/// The same into a scratch file.
StoragePtr savePickle(const Pickled& root, PickleHeap& heap);

/// The plain tensor or parameter that `object` rebuilds; nothing for a subclass or any other
/// object. Python attributes on a plain tensor are dropped, as today's `.pt2` drops them.
std::optional<Stored> toStored(const Pickled& object);
Pickled* fromStored(const Stored& stored, PickleHeap& heap);

/// The same file, with every storage and every `torch.device` in it labelled as `device`.
StoragePtr withDevice(const Storage& saved, const Device& device);

}  // namespace pt2opt
