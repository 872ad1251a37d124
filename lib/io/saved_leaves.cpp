#include "io/saved_leaves.h"

#include <fmt/format.h>

#include "io/pickled_tensor.h"
#include "support/limits.h"
#include "support/text.h"

namespace pt2opt {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kFakeTensor = "torch._export.serde.serialize _reconstruct_fake_tensor";
/// Strings are cut to this length, since a small pickle can refer to a long one a million times.
constexpr size_t kLongestText = 256;

/// From little-endian bytes in two's complement.
WideInteger toWideInteger(std::string bytes) {
  __extension__ using Wide = __int128;
  if (bytes.size() > sizeof(Wide)) throw inputError("holds an integer of more than 128 bits");
  bytes.resize(sizeof(Wide), (bytes.back() & 0x80) != 0 ? '\xFF' : '\0');
  return {fmt::format("{}", loadNumber<Wide>(bytes.data()))};
}

std::optional<Leaf> toLeaf(const Pickled& object) {
  if (std::optional<Stored> stored = toStored(object)) {
    if (!stored->tensor.fitsStorage()) throw inputError("a tensor in it does not fit its storage");
    return std::move(stored->tensor);
  }
  if (object.callOf(kFakeTensor) != nullptr) return Tensor();
  switch (object.kind) {
    case Kind::None: return Literal();
    case Kind::Bool: return Literal(object.integer != 0);
    case Kind::Integer: return Literal(object.integer);
    case Kind::BigInteger: return Literal(toWideInteger(object.text));
    case Kind::Real: return Literal(object.real);
    case Kind::String: return Literal(object.text.substr(0, kLongestText));
    default: return std::nullopt;
  }
}

Pickled* fromLeaf(const Leaf& leaf, PickleHeap& heap) {
  if (const auto* tensor = std::get_if<Tensor>(&leaf)) return fromStored({*tensor}, heap);
  return std::visit(Overloaded{
                        [&](bool flag) { return heap.boolean(flag); },
                        [&](int64_t integer) { return heap.integer(integer); },
                        [&](double real) { return heap.make({.kind = Kind::Real, .real = real}); },
                        [&](const std::string& text) { return heap.string(text); },
                        [&](const auto& /*none*/) { return heap.make({}); },
                    },
                    std::get<Literal>(leaf));
}

/// Goes through the leaves of a nest, and makes a copy of it with what `visit` gives for each. A
/// leaf for which it gives null is left out. The copy shares no container, since a pickle may have
/// one container in two places.
class NestWalker {
 public:
  using Visit = FunctionRef<Pickled*(const SavedLeaf&, Pickled&)>;

  NestWalker(PickleHeap& heap, Visit visit) : heap_(heap), visit_(visit) {}

  Pickled* walk(Pickled& object, int depth) {
    if (depth > limits::kNesting || ++visited_ > limits::kPickleObjects)
      throw inputError("the pickle nests too deeply");
    if (std::optional<Leaf> leaf = toLeaf(object))
      return visit_({keys_, std::move(*leaf), depth == 1 && !keys_.empty()}, object);
    Pickled copy = object;
    if (object.kind == Kind::NewObject && object.state == nullptr &&
        object.parts[1]->isSequence()) {
      copy.parts[1] = walk(*object.parts[1], depth + 1);  // A named tuple.
    } else if (object.isSequence()) {
      std::vector<Pickled*>& items = object.kind == Kind::Tuple ? copy.parts : copy.appended;
      for (Pickled*& item : items) item = walk(*item, depth + 1);
      std::erase(items, nullptr);
    } else if (object.kind == Kind::Dict || object.callOf(kOrderedDict) != nullptr) {
      copy.assigned = walkMembers(object, depth);
    } else if (object.kind == Kind::NewObject && object.state != nullptr &&
               object.state->kind == Kind::Dict) {
      // A dataclass.
      copy.state = heap_.make({.kind = Kind::Dict, .assigned = walkMembers(*object.state, depth)});
    } else {
      const std::string name =
          replaceAll((object.parts.empty() ? object : *object.parts[0]).text, " ", ".");
      throw inputError(fmt::format(
          "holds a {}, and only tensors and numbers in tuples, lists and dicts are read", name));
    }
    return heap_.make(std::move(copy));
  }

 private:
  std::vector<Pickled*> walkMembers(const Pickled& dict, int depth) {
    std::vector<Pickled*> members;
    for (size_t i = 0; i < dict.assigned.size(); i += 2) {
      Pickled* key = dict.assigned[i];
      keys_.push_back(key->kind == Kind::Integer ? std::to_string(key->integer)
                                                 : key->text.substr(0, kLongestText));
      visited_ += keys_.size();
      if (Pickled* value = walk(*dict.assigned[i + 1], depth + 1))
        members.insert(members.end(), {key, value});
      keys_.pop_back();
    }
    return members;
  }

  PickleHeap& heap_;
  Visit visit_;
  std::vector<std::string> keys_;
  size_t visited_ = 0;
};

}  // namespace

std::vector<SavedLeaf> readSavedLeaves(const Storage& saved) {
  PickleHeap heap;
  std::vector<SavedLeaf> leaves;
  const auto collect = [&](const SavedLeaf& leaf, Pickled& object) {
    leaves.push_back(leaf);
    return &object;
  };
  NestWalker(heap, collect).walk(loadPickle(saved, heap), 0);
  return leaves;
}

StoragePtr withLeaves(const Storage& saved, const std::vector<std::optional<Leaf>>& leaves) {
  PickleHeap heap;
  size_t count = 0;
  const auto replace = [&](const SavedLeaf& /*old*/, Pickled& object) -> Pickled* {
    if (count++ >= leaves.size()) return &object;
    const std::optional<Leaf>& leaf = leaves[count - 1];
    if (!leaf) return nullptr;
    return object.kind == Kind::BigInteger ? &object : fromLeaf(*leaf, heap);
  };
  const Pickled* root = NestWalker(heap, replace).walk(loadPickle(saved, heap), 0);
  if (count != leaves.size() || root == nullptr)
    throw inputError(fmt::format("it holds {}, not {}", counted(count, "input"), leaves.size()));
  return savePickle(*root, heap);
}

StoragePtr savePositional(const std::vector<Leaf>& leaves) {
  PickleHeap heap;
  std::vector<Pickled*> arguments;
  for (const Leaf& leaf : leaves) arguments.push_back(fromLeaf(leaf, heap));
  Pickled* keywords = heap.make({.kind = Kind::Dict});
  return savePickle(*heap.tuple({heap.tuple(std::move(arguments)), keywords}), heap);
}

}  // namespace pt2opt
